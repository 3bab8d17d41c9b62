#include "server/access/rules.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "server/base/glob.h"
#include "server/base/memory.h"
#include "server/config/text.h"

#define NO_MEMORY "Out of memory"
#define BAD_SYNTAX "Syntax error"

static void reset_commands(struct acl_rules *rules, bool allowed) {
    rules->from_all_commands = allowed;
    memset(rules->allowed, allowed, sizeof rules->allowed);
    word_list_release(&rules->commands);
}

struct acl_rules acl_rules_open(void) {
    struct acl_rules rules = {
        .enabled = true, .nopass = true, .all_keys = true, .all_channels = true};
    reset_commands(&rules, true);
    return rules;
}

static bool copy_words(const struct word_list *list, struct word_list *out) {
    for (size_t i = 0; i < list->count; i++)
        if (!word_list_add(out, slice_of(list->words[i]))) return false;
    return true;
}

bool acl_rules_copy(const struct acl_rules *rules, struct acl_rules *out) {
    *out = *rules;
    out->commands = out->keys = out->channels = (struct word_list){0};
    return copy_words(&rules->commands, &out->commands) && copy_words(&rules->keys, &out->keys) &&
           copy_words(&rules->channels, &out->channels);
}

void acl_rules_release(struct acl_rules *rules) {
    word_list_release(&rules->commands);
    word_list_release(&rules->keys);
    word_list_release(&rules->channels);
    *rules = (struct acl_rules){0};
}

static struct slice after(struct slice text, size_t skipped) {
    return (struct slice){text.data + skipped, text.len - skipped};
}

static bool hash_password(struct slice password, uint8_t *out) {
    return SHA256((const unsigned char *)password.data, password.len, out) != NULL;
}

static bool parse_hash(struct slice text, uint8_t *out) {
    static const char digits[] = "0123456789abcdef";
    if (text.len != (size_t)2 * ACL_HASH_SIZE) return false;
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit) return false;
        out[i / 2] = (uint8_t)(out[i / 2] << 4 | (digit - digits));
    }
    return true;
}

/* >password, <password, #hash or !hash. */
static const char *apply_password(struct acl_rules *rules, struct slice rule) {
    char sign = rule.data[0];
    uint8_t hash[ACL_HASH_SIZE] = {0};
    if (sign == '>' || sign == '<') {
        if (!hash_password(after(rule, 1), hash)) return NO_MEMORY;
    } else if (!parse_hash(after(rule, 1), hash)) {
        return "The password hash must be exactly 64 characters and contain only lowercase "
               "hexadecimal characters";
    }
    size_t at = 0;
    while (at < rules->password_count && memcmp(rules->passwords[at], hash, sizeof hash) != 0) at++;
    if (sign == '<' || sign == '!') {
        if (at == rules->password_count)
            return "The password you are trying to remove from the user does not exist";
        memmove(rules->passwords[at], rules->passwords[--rules->password_count], sizeof hash);
        return NULL;
    }
    if (at == ACL_MAX_PASSWORDS) return "A user can have at most 16 passwords";
    memcpy(rules->passwords[at], hash, sizeof hash);
    rules->password_count += at == rules->password_count;
    rules->nopass = false;
    return NULL;
}

bool acl_rules_require(struct acl_rules *rules, struct slice password) {
    rules->nopass = password.len == 0;
    rules->password_count = !rules->nopass && hash_password(password, rules->passwords[0]);
    return rules->nopass || rules->password_count == 1;
}

bool acl_rules_accept(const struct acl_rules *rules, struct slice password) {
    if (rules->nopass) return rules->enabled;
    uint8_t hash[ACL_HASH_SIZE];
    if (!hash_password(password, hash)) return false;
    bool found = false;
    for (size_t i = 0; i < rules->password_count; i++)
        found |= CRYPTO_memcmp(rules->passwords[i], hash, sizeof hash) == 0;
    return found && rules->enabled;
}

/* A rule that comes again moves to the end, since later ones win. */
static const char *remember(struct word_list *list, struct slice rule) {
    for (size_t i = 0; i < list->count; i++) {
        char *word = list->words[i];
        if (!slice_equals(slice_of(word), rule)) continue;
        memmove(list->words + i, list->words + i + 1, (list->count - i - 1) * sizeof word);
        list->words[list->count - 1] = word;
        return NULL;
    }
    if (list->count == ACL_MAX_PATTERNS) return "A user can have at most 1024 rules of one kind";
    return word_list_add(list, rule) ? NULL : NO_MEMORY;
}

/* +command, -command, +@category or -@category. */
static const char *apply_command(struct acl_rules *rules, const struct acl_vocabulary *vocabulary,
                                 struct slice rule) {
    bool allowed = rule.data[0] == '+';
    if (slice_is(after(rule, 1), "@all")) {
        reset_commands(rules, allowed);
        return NULL;
    }
    if (rule.len > ACL_MAX_WORD ||
        !vocabulary->mark(vocabulary->context, after(rule, 1), rules->allowed, allowed))
        return "Unknown command or category name in ACL";
    char text[ACL_MAX_WORD];
    for (size_t i = 0; i < rule.len; i++) text[i] = (char)tolower((unsigned char)rule.data[i]);
    return remember(&rules->commands, (struct slice){text, rule.len});
}

/* Of "~pattern" or "%RW~pattern". 0 if it is neither. */
static unsigned split_key_rule(struct slice rule, struct slice *pattern) {
    unsigned access = rule.data[0] == '~' ? KEY_READ | KEY_WRITE : 0;
    size_t at = rule.data[0] == '%';
    for (; at < rule.len && rule.data[at] != '~'; at++) {
        int letter = toupper((unsigned char)rule.data[at]);
        unsigned granted = letter == 'R' ? KEY_READ : letter == 'W' ? KEY_WRITE : 0;
        if (!(granted & ~access)) return 0;
        access |= granted;
    }
    if (at == rule.len) return 0;
    *pattern = after(rule, at + 1);
    return access;
}

static const char *add_pattern(struct word_list *list, struct slice rule, struct slice pattern) {
    if (pattern.len > GLOB_MAX_PATTERN) return "A pattern can have at most 1024 bytes";
    for (size_t i = 0; i < pattern.len; i++)
        if (pattern.data[i] == '\0' || isspace((unsigned char)pattern.data[i])) return BAD_SYNTAX;
    return remember(list, rule);
}

static const char *reset_patterns(struct word_list *list, bool *all, bool allowed) {
    word_list_release(list);
    *all = allowed;
    return NULL;
}

static const char *apply_key(struct acl_rules *rules, struct slice rule) {
    struct slice pattern;
    unsigned access = split_key_rule(rule, &pattern);
    if (access == 0) return BAD_SYNTAX;
    if (access == (KEY_READ | KEY_WRITE) && slice_is(pattern, "*"))
        return reset_patterns(&rules->keys, &rules->all_keys, true);
    if (rules->all_keys)
        return "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does "
               "not have any effect. Try 'resetkeys' to start with an empty list of patterns";
    return add_pattern(&rules->keys, rule, pattern);
}

static const char *apply_channel(struct acl_rules *rules, struct slice rule) {
    if (slice_is(rule, "&*")) return reset_patterns(&rules->channels, &rules->all_channels, true);
    if (rules->all_channels)
        return "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and "
               "does not have any effect. Try 'resetchannels' to start with an empty list of "
               "channels";
    return add_pattern(&rules->channels, rule, after(rule, 1));
}

static const char *apply_word(struct acl_rules *rules, struct slice word) {
    if (slice_is(word, "on") || slice_is(word, "off")) {
        rules->enabled = slice_is(word, "on");
    } else if (slice_is(word, "nopass") || slice_is(word, "resetpass")) {
        rules->nopass = slice_is(word, "nopass");
        rules->password_count = 0;
    } else if (slice_is(word, "allkeys") || slice_is(word, "resetkeys")) {
        reset_patterns(&rules->keys, &rules->all_keys, slice_is(word, "allkeys"));
    } else if (slice_is(word, "allchannels") || slice_is(word, "resetchannels")) {
        reset_patterns(&rules->channels, &rules->all_channels, slice_is(word, "allchannels"));
    } else if (slice_is(word, "allcommands") || slice_is(word, "nocommands")) {
        reset_commands(rules, slice_is(word, "allcommands"));
    } else if (slice_is(word, "reset")) {
        acl_rules_release(rules);
    } else if (!slice_is(word, "sanitize-payload") && !slice_is(word, "skip-sanitize-payload") &&
               !slice_is(word, "clearselectors")) { /* Redis's files have these. */
        return BAD_SYNTAX ": unknown word; a password starts with >, and a key pattern with ~";
    }
    return NULL;
}

const char *acl_rules_apply(struct acl_rules *rules, const struct acl_vocabulary *vocabulary,
                            struct slice rule) {
    if (rule.len == 0) return NULL;
    switch (rule.data[0]) {
    case '>':
    case '<':
    case '#':
    case '!': return apply_password(rules, rule);
    case '+':
    case '-': return apply_command(rules, vocabulary, rule);
    case '~':
    case '%': return apply_key(rules, rule);
    case '&': return apply_channel(rules, rule);
    case '(': return "Selectors are not supported";
    default: return apply_word(rules, rule);
    }
}

bool acl_rule_is_safe_to_show(struct slice rule) {
    return rule.len > 0 && rule.data[0] && strchr("+-~%&", rule.data[0]);
}

bool acl_rules_allow_key(const struct acl_rules *rules, struct slice key, unsigned access) {
    for (size_t i = 0; i < rules->keys.count && access; i++) {
        struct slice pattern;
        unsigned granted = split_key_rule(slice_of(rules->keys.words[i]), &pattern);
        if ((granted & access) && glob_match(pattern, key, false)) access &= ~granted;
    }
    return rules->all_keys || access == 0;
}

bool acl_rules_allow_channel(const struct acl_rules *rules, struct slice channel, bool is_pattern) {
    for (size_t i = 0; i < rules->channels.count; i++) {
        struct slice pattern = slice_of(rules->channels.words[i] + 1);
        if (is_pattern ? slice_equals(pattern, channel) : glob_match(pattern, channel, false))
            return true;
    }
    return rules->all_channels;
}

enum { HASH_TEXT_SIZE = 2 * ACL_HASH_SIZE + 1 };

static const char *hash_text(const uint8_t *hash, char *out) {
    for (size_t i = 0; i < ACL_HASH_SIZE; i++) snprintf(out + 2 * i, 3, "%02x", hash[i]);
    return out;
}

static void write_words(const char *first, const struct word_list *list, struct buffer *out) {
    buffer_printf(out, "%s", first);
    for (size_t i = 0; i < list->count; i++) {
        buffer_append(out, " ", 1);
        text_quote(out, slice_of(list->words[i]));
    }
}

void acl_rules_write(const struct acl_rules *rules, struct buffer *out) {
    char text[HASH_TEXT_SIZE];
    buffer_printf(out, "%s%s", rules->enabled ? "on" : "off", rules->nopass ? " nopass" : "");
    for (size_t i = 0; i < rules->password_count; i++)
        buffer_printf(out, " #%s", hash_text(rules->passwords[i], text));
    write_words(rules->all_keys ? " ~*" : "", &rules->keys, out);
    write_words(rules->all_channels ? " &*" : " resetchannels", &rules->channels, out);
    write_words(rules->from_all_commands ? " +@all" : " -@all", &rules->commands, out);
}

static void reply_words(struct reply *reply, const char *label, const char *first,
                        const struct word_list *list) {
    struct buffer text = EMPTY_BUFFER;
    buffer_printf(&text, "%s", first);
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&text, "%s%s", text.len > 0 ? " " : "", list->words[i]);
    reply_string(reply, label);
    reply_bulk(reply, buffer_slice(&text));
    reply->out.failed |= text.failed;
    buffer_release(&text);
}

void acl_rules_reply(const struct acl_rules *rules, struct reply *reply) {
    char text[HASH_TEXT_SIZE];
    reply_map(reply, 6);
    reply_string(reply, "flags");
    reply_set(reply, 1 + rules->nopass);
    reply_string(reply, rules->enabled ? "on" : "off");
    if (rules->nopass) reply_string(reply, "nopass");
    reply_string(reply, "passwords");
    reply_array(reply, rules->password_count);
    for (size_t i = 0; i < rules->password_count; i++)
        reply_string(reply, hash_text(rules->passwords[i], text));
    reply_words(reply, "commands", rules->from_all_commands ? "+@all" : "-@all", &rules->commands);
    reply_words(reply, "keys", rules->all_keys ? "~*" : "", &rules->keys);
    reply_words(reply, "channels", rules->all_channels ? "&*" : "", &rules->channels);
    reply_string(reply, "selectors");
    reply_array(reply, 0);
}
