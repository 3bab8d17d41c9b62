/* What all types of setting share, and the types that take one word. */
#include "server/config/setting.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/base/machine.h"
#include "server/base/memory.h"
#include "server/config/text.h"

const struct setting *setting_find(struct slice name) {
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (slice_is(name, row->name) || (row->alias && slice_is(name, row->alias))) return row;
    return NULL;
}

bool setting_check_one_word(const struct slice *words, size_t count, struct error *error) {
    if (count == 0) return error_set(error, "a value is missing");
    if (count == 1) return true;
    if (words[1].len > 0 && words[1].data[0] == '#')
        return error_set(error, "a comment needs a line of its own");
    if (slice_is(words[0], "=")) return error_set(error, "write the value without '='");
    return error_set(error, "expected one value, not %zu; quote a value that has spaces", count);
}

bool setting_parse(struct setting_input in, union setting_value *out, struct error *error) {
    const struct setting_type *type = in.setting->type;
    memset(out, 0, sizeof *out);
    struct words split = {0};
    bool parsed = type->many_words || setting_check_one_word(in.words, in.count, error);
    if (type->many_words && in.count == 1) {
        parsed = text_split(in.words[0], &split, error);
        in.words = split.at;
        in.count = split.count;
    }
    parsed = parsed && type->parse(&in, out, error);
    memory_free(split.at);
    if (!parsed) setting_release(in.setting, out);
    return parsed;
}

void setting_release(const struct setting *setting, void *value) {
    if (setting->type->release) setting->type->release(value);
}

void setting_write(const struct setting *setting, const void *value, struct buffer *out) {
    if (setting->type->write) {
        setting->type->write(setting, value, out);
        return;
    }
    buffer_printf(out, "%s ", setting->name);
    size_t start = out->len;
    setting->type->show(setting, value, out);
    buffer_printf(out, "%s\n", out->len == start ? "\"\"" : "");
}

bool setting_equals(const struct setting *setting, const void *a, const void *b) {
    struct buffer first = EMPTY_BUFFER, second = EMPTY_BUFFER;
    setting_write(setting, a, &first);
    setting_write(setting, b, &second);
    bool equal = !first.failed && !second.failed &&
                 slice_equals(buffer_slice(&first), buffer_slice(&second));
    buffer_release(&first);
    buffer_release(&second);
    return equal;
}

bool setting_has_value(const struct setting *setting, const struct settings *settings,
                       struct slice text) {
    const void *field = setting_field(setting, settings);
    union setting_value value;
    struct error ignored;
    if (!setting_parse((struct setting_input){setting, &text, 1, field}, &value, &ignored))
        return false;
    bool equal = setting_equals(setting, &value, field);
    setting_release(setting, &value);
    return equal;
}

static bool check_range(const struct setting *setting, int64_t value, struct error *error) {
    return (value >= setting->min && value <= setting->max) ||
           error_set(error, "argument must be between %" PRId64 " and %" PRId64 " inclusive",
                     setting->min, setting->max);
}

static bool parse_integer(const struct setting_input *in, union setting_value *out,
                          struct error *error) {
    if (!slice_to_integer(in->words[0], &out->integer))
        return error_set(error, "argument couldn't be parsed into an integer");
    return check_range(in->setting, out->integer, error);
}

static void show_integer(const struct setting *setting, const void *field, struct buffer *out) {
    buffer_printf(out, setting->type == &setting_octal ? "%" PRIo64 : "%" PRId64,
                  *(const int64_t *)field);
}

static bool parse_octal(const struct setting_input *in, union setting_value *out,
                        struct error *error) {
    struct slice word = in->words[0];
    size_t i = 0;
    for (; i < word.len && word.data[i] >= '0' && word.data[i] <= '7' && out->integer <= 0777; i++)
        out->integer = out->integer * 8 + (word.data[i] - '0');
    return (i > 0 && i == word.len && out->integer <= 0777) ||
           error_set(error, "argument must be an octal mode from 0 to 777");
}

bool setting_parse_bytes(struct slice word, int64_t *out) {
    static const struct {
        const char *name;
        int64_t bytes;
    } units[] = {{"", 1},        {"b", 1},        {"k", 1000},       {"kb", 1 << 10},
                 {"m", 1000000}, {"mb", 1 << 20}, {"g", 1000000000}, {"gb", 1 << 30}};
    size_t digits = 0;
    while (digits < word.len && isdigit((unsigned char)word.data[digits])) digits++;
    if (!slice_to_integer((struct slice){word.data, digits}, out)) return false;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (slice_is((struct slice){word.data + digits, word.len - digits}, units[i].name))
            return !__builtin_mul_overflow(*out, units[i].bytes, out);
    return false;
}

static bool parse_bytes(const struct setting_input *in, union setting_value *out,
                        struct error *error) {
    if (!setting_parse_bytes(in->words[0], &out->integer))
        return error_set(error, "argument must be a memory value");
    return check_range(in->setting, out->integer, error);
}

static bool parse_memory_share(const struct setting_input *in, union setting_value *out,
                               struct error *error) {
    struct slice word = in->words[0];
    if (word.len == 0 || word.data[word.len - 1] != '%') return parse_bytes(in, out, error);
    int64_t percent;
    if (!slice_to_integer((struct slice){word.data, word.len - 1}, &percent) || percent < 1 ||
        percent > 100)
        return error_set(error, "a share of memory must be from 1%% to 100%%");
    out->integer = (int64_t)machine_usable_memory() * percent / 100;
    return true;
}

static bool parse_rate(const struct setting_input *in, union setting_value *out,
                       struct error *error) {
    return (slice_to_double(in->words[0], &out->rate) && out->rate > 0 && out->rate < 1) ||
           error_set(error, "argument must be a number between 0 and 1 exclusive");
}

static void show_rate(const struct setting *setting, const void *field, struct buffer *out) {
    (void)setting;
    double rate = *(const double *)field;
    char text[32];
    snprintf(text, sizeof text, "%.15g", rate);
    buffer_printf(out, "%.*g", strtod(text, NULL) == rate ? 15 : 17, rate);
}

static bool parse_switch(const struct setting_input *in, union setting_value *out,
                         struct error *error) {
    out->on = slice_is(in->words[0], "yes");
    return out->on || slice_is(in->words[0], "no") ||
           error_set(error, "argument must be 'yes' or 'no'");
}

static void show_switch(const struct setting *setting, const void *field, struct buffer *out) {
    (void)setting;
    buffer_printf(out, "%s", *(const bool *)field ? "yes" : "no");
}

static bool parse_choice(const struct setting_input *in, union setting_value *out,
                         struct error *error) {
    const char *const *choices = in->setting->choices;
    for (out->choice = 0; choices[out->choice]; out->choice++)
        if (slice_is(in->words[0], choices[out->choice])) return true;
    error_set(error, "argument(s) must be one of the following: %s", choices[0]);
    while (*++choices) {
        size_t used = strlen(error->text);
        snprintf(error->text + used, sizeof error->text - used, ", %s", *choices);
    }
    return false;
}

static void show_choice(const struct setting *setting, const void *field, struct buffer *out) {
    buffer_printf(out, "%s", setting->choices[*(const int *)field]);
}

bool setting_copy_text(struct slice word, char **out, struct error *error) {
    enum { LONGEST = 4096 };
    if (word.len > LONGEST) return error_set(error, "argument is longer than %d bytes", LONGEST);
    if (memchr(word.data, '\0', word.len)) return error_set(error, "argument has a NUL byte");
    *out = memory_copy_text(word);
    return *out || error_set(error, "out of memory");
}

static bool parse_text(const struct setting_input *in, union setting_value *out,
                       struct error *error) {
    return setting_copy_text(in->words[0], &out->text, error);
}

static void show_text(const struct setting *setting, const void *field, struct buffer *out) {
    (void)setting;
    buffer_printf(out, "%s", *(char *const *)field);
}

static void write_text(const struct setting *setting, const void *field, struct buffer *out) {
    buffer_printf(out, "%s ", setting->name);
    text_quote(out, slice_of(*(char *const *)field));
    buffer_printf(out, "\n");
}

static void release_text(void *field) {
    memory_free(*(char **)field);
}

#define ONE_WORD(form_, c_type, parse_, show_)                                                     \
    .form = (form_), .size = sizeof(c_type), .parse = (parse_), .show = (show_)

const struct setting_type setting_integer = {ONE_WORD("N", int64_t, parse_integer, show_integer)};
const struct setting_type setting_octal = {ONE_WORD("MODE", int64_t, parse_octal, show_integer)};
const struct setting_type setting_bytes = {ONE_WORD("BYTES", int64_t, parse_bytes, show_integer)};
const struct setting_type setting_memory_share = {
    ONE_WORD("BYTES|N%", int64_t, parse_memory_share, show_integer)};
const struct setting_type setting_rate = {ONE_WORD("RATE", double, parse_rate, show_rate)};
const struct setting_type setting_switch = {ONE_WORD("yes|no", bool, parse_switch, show_switch)};
const struct setting_type setting_choice = {ONE_WORD("", int, parse_choice, show_choice)};
const struct setting_type setting_text = {ONE_WORD("TEXT", char *, parse_text, show_text),
                                          .write = write_text, .release = release_text};
