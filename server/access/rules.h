/* server/access/rules.h: what one user may do, in the language of ACL SETUSER. */
#pragma once

#include "protocol/reply.h"
#include "server/base/error.h"
#include "server/config/settings.h"

enum { ACL_MAX_PASSWORDS = 16, ACL_MAX_PATTERNS = 1024, ACL_HASH_SIZE = 32 };
enum { ACL_MAX_COMMANDS = 384, ACL_MAX_WORD = 48 };

enum key_access { KEY_READ = 1, KEY_WRITE = 2 };

/* How a rule learns which commands its word stands for. */
struct acl_vocabulary {
    /* `word` is "get", "client|list" or "@read", in any letter case. Sets allowed[id] to `value`
     * for each command that it covers. False if the word is unknown. */
    bool (*mark)(void *context, struct slice word, bool *allowed, bool value);
    void *context;
};

/* Zeroed, it is a user who is off and may do nothing. */
struct acl_rules {
    bool enabled, nopass;
    bool all_keys, all_channels;
    bool from_all_commands; /* Whether `commands` starts from +@all. */
    bool allowed[ACL_MAX_COMMANDS];
    struct word_list commands, keys, channels; /* As rules: "-get", "%R~a*", "&b*". */
    uint8_t passwords[ACL_MAX_PASSWORDS][ACL_HASH_SIZE];
    size_t password_count;
};

static inline bool acl_rules_allow_everything(const struct acl_rules *rules) {
    return rules->all_keys && rules->all_channels && rules->from_all_commands &&
           rules->commands.count == 0;
}

/* Those of the default user: on, nopass and everything. Needs no release. */
struct acl_rules acl_rules_open(void);
/* False without memory. The caller releases `out` either way. */
bool acl_rules_copy(const struct acl_rules *rules, struct acl_rules *out);
void acl_rules_release(struct acl_rules *rules);

/* NULL, or why not, in words that never repeat the rule. A failure may leave it half applied. */
const char *acl_rules_apply(struct acl_rules *rules, const struct acl_vocabulary *vocabulary,
                            struct slice rule);
/* False if it may be a password, mistyped or not, which must stay out of errors and the log. */
bool acl_rule_is_safe_to_show(struct slice rule);
/* Makes this the only password; an empty one means nopass. A failure leaves none that works. */
bool acl_rules_require(struct acl_rules *rules, struct slice password);

/* Takes the same time whichever password matches, and however nearly. */
bool acl_rules_accept(const struct acl_rules *rules, struct slice password);
bool acl_rules_allow_key(const struct acl_rules *rules, struct slice key, unsigned access);
/* A client's own pattern must be the very text of a rule's. */
bool acl_rules_allow_channel(const struct acl_rules *rules, struct slice channel, bool is_pattern);

/* Appends a line, quoted as in a settings file, that gives these rules to a new user. */
void acl_rules_write(const struct acl_rules *rules, struct buffer *out);
/* As ACL GETUSER. */
void acl_rules_reply(const struct acl_rules *rules, struct reply *reply);
