#include "server/replication/redis/answers.h"

#include <inttypes.h>
#include <stdio.h>

/* "bf*" also finds valkey-bloom's settings, which start with "bf.". Redis 6 takes one pattern. */
#define SETTINGS_QUESTIONS                                                                         \
    "*3\r\n$6\r\nCONFIG\r\n$3\r\nGET\r\n$3\r\nbf*\r\n"                                             \
    "*3\r\n$6\r\nCONFIG\r\n$3\r\nGET\r\n$4\r\ncf-*\r\n"
#define MODULE_QUESTIONS                                                                           \
    "*2\r\n$6\r\nMODULE\r\n$4\r\nLIST\r\n"                                                         \
    "*2\r\n$4\r\nINFO\r\n$7\r\nmodules\r\n"

enum question { BLOOM_SETTINGS, CUCKOO_SETTINGS, MODULE_LIST, MODULE_INFO, QUESTIONS };
enum { LONGEST_ANSWER = 1 << 20 };
/* RedisBloom's versions, as MODULE LIST gives them. Up to 2.2.4 it sized filters in another way. */
enum {
    OLDEST_VERSION = 20205,
    FIRST_VERSION_WITH_SETTINGS = 79900,
    LAST_VERSION_DROPPING_CHUNKS = 80800
};

struct slice questions_about_traits(void) {
    return SLICE(SETTINGS_QUESTIONS MODULE_QUESTIONS);
}

struct slice questions_about_settings(void) {
    return SLICE(SETTINGS_QUESTIONS);
}

static struct slice after(struct slice text, size_t size) {
    return (struct slice){text.data + size, text.len - size};
}

static bool starts_with(struct slice text, const char *prefix) {
    return text.len >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* A reply, or the head of an array, whose elements then follow it. */
struct element {
    char kind;
    struct slice text;
    size_t count; /* Of an array's elements. */
};

static enum wire_status take_element(struct slice *input, struct element *out) {
    const char *end = input->len > 0 ? memmem(input->data, input->len, "\r\n", 2) : NULL;
    *out = (struct element){.text = SLICE("")};
    if (!end) return WIRE_INCOMPLETE;
    if (end == input->data) return WIRE_BAD;
    out->kind = input->data[0];
    out->text = (struct slice){input->data + 1, (size_t)(end - input->data) - 1};
    *input = after(*input, out->text.len + 3);
    if (out->kind == '+' || out->kind == '-' || out->kind == ':') return WIRE_DONE;
    int64_t size;
    if ((out->kind != '$' && out->kind != '*') || !slice_to_integer(out->text, &size) ||
        size > LONGEST_ANSWER)
        return WIRE_BAD;
    out->text = SLICE("");
    if (size < 0) return WIRE_DONE;
    if (out->kind == '*') {
        out->count = (size_t)size;
        return WIRE_DONE;
    }
    if (input->len < (size_t)size + 2) return WIRE_INCOMPLETE;
    out->text = (struct slice){input->data, (size_t)size};
    *input = after(*input, (size_t)size + 2);
    return WIRE_DONE;
}

enum wire_status answer_take(struct slice *input, struct slice *answer) {
    struct slice rest = *input;
    *answer = SLICE("");
    for (size_t awaited = 1; awaited > 0; awaited--) {
        struct element element;
        enum wire_status status = take_element(&rest, &element);
        if (status == WIRE_INCOMPLETE && input->len > LONGEST_ANSWER) return WIRE_BAD;
        if (status != WIRE_DONE) return status;
        awaited += element.count;
    }
    *answer = (struct slice){input->data, input->len - rest.len};
    *input = rest;
    return WIRE_DONE;
}

/* The rest work on answers that are known to be whole. This one leaves an array's elements. */
static struct element open_answer(struct slice *answer) {
    struct element element;
    take_element(answer, &element);
    return element;
}

/* Takes the next two elements of an array. False at its end. */
static bool take_pair(struct slice *elements, struct slice *name, struct slice *value) {
    if (answer_take(elements, name) != WIRE_DONE) return false;
    *name = open_answer(name).text;
    return answer_take(elements, value) == WIRE_DONE;
}

/* What a source has let us know. */
struct findings {
    struct filter_defaults defaults;
    bool hides_settings, told_settings, has_valkey_bloom;
    bool told_modules, told_arguments;
    int64_t version; /* Of the module named "bf", or 0. */
};

static bool read_settings(struct slice answer, struct findings *found, struct error *error) {
    found->hides_settings |= open_answer(&answer).kind != '*';
    for (struct slice name, value; take_pair(&answer, &name, &value);) {
        enum default_outcome outcome =
            filter_defaults_set(&found->defaults, name, open_answer(&value).text, error);
        if (outcome == DEFAULT_IMPOSSIBLE) return false;
        found->told_settings |= outcome == DEFAULT_SET;
        found->has_valkey_bloom |= starts_with(name, "bf.bloom-");
    }
    return true;
}

static bool read_arguments(struct slice arguments, struct findings *found, struct error *error) {
    found->told_arguments = open_answer(&arguments).kind == '*';
    for (struct slice name, value; take_pair(&arguments, &name, &value);) {
        const char *setting = slice_is(name, "error_rate")     ? "bf-error-rate"
                              : slice_is(name, "initial_size") ? "bf-initial-size"
                                                               : NULL;
        if (setting && filter_defaults_set(&found->defaults, slice_of(setting),
                                           open_answer(&value).text, error) != DEFAULT_SET)
            return false;
    }
    return true;
}

/* Returns the answer that lists the filter module's arguments, which is empty if there is none. */
static struct slice read_module_list(struct slice answer, struct findings *found) {
    found->told_modules = open_answer(&answer).kind == '*';
    for (struct slice module; answer_take(&answer, &module) == WIRE_DONE;) {
        struct slice module_name = SLICE(""), version = SLICE(""), arguments = SLICE("");
        open_answer(&module);
        for (struct slice name, value; take_pair(&module, &name, &value);) {
            if (slice_is(name, "name")) module_name = open_answer(&value).text;
            if (slice_is(name, "ver")) version = open_answer(&value).text;
            if (slice_is(name, "args")) arguments = value;
        }
        if (slice_is(module_name, "bf") && slice_to_integer(version, &found->version))
            return arguments;
    }
    return SLICE("");
}

static void read_module_info(struct slice answer, struct findings *found) {
    static const char mark[] = "\nmodule:name=bf,ver=";
    struct slice text = open_answer(&answer).text;
    found->told_modules = starts_with(text, "# Modules");
    const char *at = memmem(text.data, text.len, mark, strlen(mark));
    if (!at) return;
    text = after(text, (size_t)(at - text.data) + strlen(mark));
    const char *comma = memchr(text.data, ',', text.len);
    if (comma) text.len = (size_t)(comma - text.data);
    if (!slice_to_integer(text, &found->version)) found->told_modules = false;
}

static enum answers_status take_answers(struct slice *input, struct slice *answers, size_t count,
                                        struct error *error) {
    struct slice rest = *input;
    for (size_t i = 0; i < count; i++) {
        enum wire_status status = answer_take(&rest, &answers[i]);
        if (status == WIRE_INCOMPLETE) return ANSWERS_INCOMPLETE;
        if (status == WIRE_BAD) {
            error_set(error, "the primary does not speak the Redis protocol");
            return ANSWERS_UNFIT;
        }
        /* These two say that the question may not be asked. Others, such as LOADING, will pass. */
        struct slice copy = answers[i];
        struct element head = open_answer(&copy);
        if (head.kind == '-' && !starts_with(head.text, "ERR") &&
            !starts_with(head.text, "NOPERM")) {
            error_set(error, "the primary answered with '%.*s'", SLICE_PRINTF(head.text));
            return ANSWERS_UNFIT;
        }
    }
    *input = rest;
    return ANSWERS_READ;
}

static bool describe_untold(struct findings *found, struct slice arguments,
                            const struct settings *settings, struct redis_traits *out,
                            struct error *error) {
    int64_t version = found->version;
    if (version > 0 && version < OLDEST_VERSION)
        return error_set(error,
                         "the source's filter module has version %" PRId64 ".%" PRId64 ".%" PRId64
                         ", and only RedisBloom 2.2.5 and later can be followed. Import a "
                         "snapshot of it, or upgrade it",
                         version / 10000, version / 100 % 100, version % 100);
    bool takes_arguments = version > 0 && version < FIRST_VERSION_WITH_SETTINGS;
    if (takes_arguments && !read_arguments(arguments, found, error)) return false;
    if (!takes_arguments && settings->migration_source_defaults.count == 0)
        return error_set(error, "the source does not tell how it makes filters. Let it answer "
                                "CONFIG GET and MODULE LIST, or give its bf-* and cf-* settings in "
                                "migration-source-defaults");
    if (!found->told_arguments && !filter_defaults_supply(&found->defaults, settings, error))
        return false;
    *out =
        (struct redis_traits){.module = MODULE_REDISBLOOM,
                              .rate_cap = takes_arguments ? RATE_UNCAPPED
                                          : version > 0   ? RATE_CAPPED
                                                          : RATE_CAP_UNKNOWN,
                              .defaults = found->defaults,
                              .guesses_bloom_defaults = !found->told_arguments,
                              .guesses_cuckoo_defaults =
                                  !takes_arguments || !has_stock_cuckoo_defaults(&found->defaults)};
    return true;
}

enum answers_status answers_read_traits(struct slice *input, const struct settings *settings,
                                        struct redis_traits *out, bool *can_change,
                                        struct error *error) {
    struct slice answers[QUESTIONS];
    enum answers_status status = take_answers(input, answers, QUESTIONS, error);
    if (status != ANSWERS_READ) return status;
    struct findings found = {.defaults = stock_filter_defaults};
    if (!read_settings(answers[BLOOM_SETTINGS], &found, error) ||
        !read_settings(answers[CUCKOO_SETTINGS], &found, error))
        return ANSWERS_HOPELESS;
    struct slice arguments = read_module_list(answers[MODULE_LIST], &found);
    if (!found.told_modules) read_module_info(answers[MODULE_INFO], &found);

    *can_change = found.told_settings;
    *out = (struct redis_traits){.rate_cap = RATE_CAPPED, .defaults = found.defaults};
    if (found.has_valkey_bloom)
        out->module = MODULE_VALKEY_BLOOM;
    else if (found.told_settings)
        out->module = MODULE_REDISBLOOM;
    else if (found.told_modules && found.version == 0)
        out->module = MODULE_NONE;
    else if (!describe_untold(&found, arguments, settings, out, error))
        return ANSWERS_HOPELESS;
    out->drops_cuckoo_chunks = found.version > 0 && found.version <= LAST_VERSION_DROPPING_CHUNKS;
    return ANSWERS_READ;
}

enum answers_status answers_read_settings(struct slice *input, struct filter_defaults *defaults,
                                          struct error *error) {
    struct slice answers[MODULE_LIST];
    enum answers_status status = take_answers(input, answers, MODULE_LIST, error);
    if (status != ANSWERS_READ) return status;
    struct findings found = {.defaults = stock_filter_defaults};
    if (!read_settings(answers[BLOOM_SETTINGS], &found, error) ||
        !read_settings(answers[CUCKOO_SETTINGS], &found, error))
        return ANSWERS_HOPELESS;
    if (found.hides_settings) {
        error_set(error, "the source no longer tells its filter settings");
        return ANSWERS_UNFIT;
    }
    *defaults = found.defaults;
    return ANSWERS_READ;
}
