/* The types of setting that take several words. */
#include <inttypes.h>

#include "server/base/memory.h"
#include "server/config/setting.h"
#include "server/config/text.h"

static bool parse_count(struct slice word, int64_t least, int64_t most, int64_t *out) {
    return slice_to_integer(word, out) && *out >= least && *out <= most;
}

static bool parse_words(const struct setting_input *in, union setting_value *out,
                        struct error *error) {
    if (in->count > (size_t)in->setting->max)
        return error_set(error, "expected at most %" PRId64 " values", in->setting->max);
    for (size_t i = 0; i < in->count; i++) {
        struct slice word = in->words[i];
        if (word.len == 0 || memchr(word.data, '\0', word.len) || memchr(word.data, ' ', word.len))
            return error_set(error, "value %zu is empty, or has a space or a NUL byte", i + 1);
        if (word.data[0] == '#') return error_set(error, "a comment needs a line of its own");
        if (!word_list_add(&out->list, word)) return error_set(error, "out of memory");
    }
    return true;
}

static void show_words(const struct setting *setting, const void *field, struct buffer *out) {
    (void)setting;
    const struct word_list *list = field;
    for (size_t i = 0; i < list->count; i++) {
        if (i > 0) buffer_append(out, " ", 1);
        text_quote(out, slice_of(list->words[i]));
    }
}

/* setting_parse splits a lone word once more, so that one is quoted twice. */
static void write_words(const struct setting *setting, const void *field, struct buffer *out) {
    struct buffer shown = EMPTY_BUFFER;
    show_words(setting, field, &shown);
    buffer_printf(out, "%s ", setting->name);
    if (((const struct word_list *)field)->count > 1)
        buffer_append(out, shown.data, shown.len);
    else
        text_quote(out, buffer_slice(&shown));
    buffer_append(out, "\n", 1);
    out->failed |= shown.failed;
    buffer_release(&shown);
}

static void release_words(void *field) {
    word_list_release(field);
}

/* Gives a list of this one line, or of none; config.c joins the lines. */
static bool parse_line(const struct setting_input *in, union setting_value *out,
                       struct error *error) {
    struct buffer line = EMPTY_BUFFER;
    for (size_t i = 0; i < in->count; i++) {
        if (i > 0) buffer_append(&line, " ", 1);
        text_quote(&line, in->words[i]);
    }
    bool kept = in->count == 0 || (!line.failed && word_list_add(&out->list, buffer_slice(&line)));
    buffer_release(&line);
    return kept || error_set(error, "out of memory");
}

static void write_lines(const struct setting *setting, const void *field, struct buffer *out) {
    const struct word_list *list = field;
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s %s\n", setting->name, list->words[i]);
}

/* Each appearance adds one path to those before it. */
static bool parse_path(const struct setting_input *in, union setting_value *out,
                       struct error *error) {
    const struct word_list *earlier = in->current;
    bool kept = true;
    for (size_t i = 0; in->adds && i < earlier->count; i++)
        kept = kept && word_list_add(&out->list, slice_of(earlier->words[i]));
    if (in->words[0].len > 0) kept = kept && word_list_add(&out->list, in->words[0]);
    return kept || error_set(error, "out of memory");
}

static bool parse_save_rules(const struct setting_input *in, union setting_value *out,
                             struct error *error) {
    struct save_rules *save = &out->save;
    /* The quotes of `--save ""` arrive unremoved when no shell has read them. */
    if (in->count == 1 && in->words[0].len == 0) return true;
    if (in->adds && in->count > 0) *save = *(const struct save_rules *)in->current;
    for (size_t i = 0; i < in->count; i += 2, save->count++) {
        if (save->count == SAVE_RULES_MAX)
            return error_set(error, "there can be at most %d rules", SAVE_RULES_MAX);
        if (i + 1 == in->count ||
            !parse_count(in->words[i], 1, INT32_MAX, &save->rules[save->count].seconds) ||
            !parse_count(in->words[i + 1], 0, INT64_MAX, &save->rules[save->count].changes))
            return error_set(error, "Invalid save parameters: expected seconds and changes");
    }
    return true;
}

static void show_save_rules(const struct setting *setting, const void *field, struct buffer *out) {
    (void)setting;
    const struct save_rules *save = field;
    for (size_t i = 0; i < save->count; i++)
        buffer_printf(out, "%s%" PRId64 " %" PRId64, i > 0 ? " " : "", save->rules[i].seconds,
                      save->rules[i].changes);
}

static const char *const class_names[CLIENT_CLASSES] = {"normal", "slave", "pubsub"};

static bool parse_output_limits(const struct setting_input *in, union setting_value *out,
                                struct error *error) {
    if (in->count == 0 || in->count % 4 != 0)
        return error_set(error, "expected a class, a hard limit, a soft limit and seconds");
    memcpy(out->limits, in->current, sizeof out->limits);
    for (const struct slice *word = in->words; word < in->words + in->count; word += 4) {
        enum client_class class;
        if (!client_class_named(word[0], &class))
            return error_set(error, "the class must be normal, replica or pubsub");
        struct output_limit *limit = &out->limits[class];
        if (!setting_parse_bytes(word[1], &limit->hard) ||
            !setting_parse_bytes(word[2], &limit->soft) ||
            !parse_count(word[3], 0, INT32_MAX, &limit->soft_seconds))
            return error_set(error, "expected two memory values and seconds after the class");
    }
    return true;
}

bool client_class_named(struct slice name, enum client_class *out) {
    if (slice_is(name, "replica")) name = slice_of(class_names[CLIENT_REPLICA]);
    for (*out = 0; *out < CLIENT_CLASSES; ++*out)
        if (slice_is(name, class_names[*out])) return true;
    return false;
}

static void show_output_limits(const struct setting *setting, const void *field,
                               struct buffer *out) {
    (void)setting;
    const struct output_limit *limits = field;
    for (size_t i = 0; i < CLIENT_CLASSES; i++)
        buffer_printf(out, "%s%s %" PRId64 " %" PRId64 " %" PRId64, i > 0 ? " " : "",
                      class_names[i], limits[i].hard, limits[i].soft, limits[i].soft_seconds);
}

static bool parse_address(const struct setting_input *in, union setting_value *out,
                          struct error *error) {
    bool is_pair = in->count == 2;
    if (in->count == 0 ||
        (is_pair && slice_is(in->words[0], "no") && slice_is(in->words[1], "one")))
        return setting_copy_text(SLICE(""), &out->address.host, error);
    if (!is_pair || in->words[0].len == 0 ||
        !parse_count(in->words[1], 1, UINT16_MAX, &out->address.port))
        return error_set(error, "expected a host and a port from 1 to 65535, or 'no one'");
    return setting_copy_text(in->words[0], &out->address.host, error);
}

static void show_address(const struct setting *setting, const void *field, struct buffer *out) {
    (void)setting;
    const struct primary_address *address = field;
    if (!*address->host) return;
    text_quote(out, slice_of(address->host));
    buffer_printf(out, " %" PRId64, address->port);
}

static void release_address(void *field) {
    memory_free(((struct primary_address *)field)->host);
}

#define MANY_WORDS(form_, c_type, parse_, show_)                                                   \
    .form = (form_), .size = sizeof(c_type), .many_words = true, .parse = (parse_), .show = (show_)

const struct setting_type setting_words = {
    MANY_WORDS("WORD...", struct word_list, parse_words, show_words), .write = write_words,
    .release = release_words};
const struct setting_type setting_lines = {
    MANY_WORDS("NAME RULE...", struct word_list, parse_line, show_words), .write = write_lines,
    .release = release_words};
const struct setting_type setting_paths = {.form = "PATH",
                                           .size = sizeof(struct word_list),
                                           .parse = parse_path,
                                           .show = show_words,
                                           .release = release_words};
const struct setting_type setting_save_rules = {
    MANY_WORDS("[SECONDS CHANGES]...", struct save_rules, parse_save_rules, show_save_rules)};
const struct setting_type setting_output_limits = {
    MANY_WORDS("CLASS HARD SOFT SECONDS", struct output_limit[CLIENT_CLASSES], parse_output_limits,
               show_output_limits)};
const struct setting_type setting_address = {
    MANY_WORDS("HOST PORT", struct primary_address, parse_address, show_address),
    .release = release_address};
