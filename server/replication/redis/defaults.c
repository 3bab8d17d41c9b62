#include "server/replication/redis/defaults.h"

#include "filters/redisbloom/module.h"

#define RATE_NAME "bf-error-rate"
#define FIELD(field) offsetof(struct filter_defaults, field)

static const struct integer_setting {
    const char *name;
    size_t offset;
    int64_t least, most;
} integers[] = {
    {"bf-initial-size", FIELD(bf_initial_size), 1, REDISBLOOM_MAX_CAPACITY},
    {"bf-expansion-factor", FIELD(bf_expansion_factor), 0, FILTER_MAX_EXPANSION},
    {"cf-initial-size", FIELD(cf_initial_size), 1, REDISBLOOM_MAX_CAPACITY},
    {"cf-bucket-size", FIELD(cf_bucket_size), 1, UINT8_MAX},
    {"cf-max-iterations", FIELD(cf_max_iterations), 1, UINT16_MAX},
    {"cf-expansion-factor", FIELD(cf_expansion_factor), 0, FILTER_MAX_EXPANSION},
    {"cf-max-expansions", FIELD(cf_max_expansions), 1, INT64_MAX},
    {0},
};

struct answers {
    const struct slice *told;
    size_t count;
    const struct word_list *supplied;
};

static bool find_value(const struct answers *answers, const char *name, struct slice *value,
                       struct error *error) {
    for (size_t i = 0; i + 1 < answers->count; i += 2) {
        *value = answers->told[i + 1];
        if (slice_is(answers->told[i], name)) return true;
    }
    for (size_t i = 0; i + 1 < answers->supplied->count; i += 2) {
        *value = slice_of(answers->supplied->words[i + 1]);
        if (slice_is(slice_of(answers->supplied->words[i]), name)) return true;
    }
    return error_set(error,
                     "the source does not tell its %s. Let it answer CONFIG GET, or give its bf-* "
                     "and cf-* settings in migration-source-defaults",
                     name);
}

static bool fail_value(const char *name, struct slice value, struct error *error) {
    return error_set(error, "the source's %s cannot be '%.*s'", name, SLICE_PRINTF(value));
}

bool source_defaults_read(const struct slice *told, size_t count, const struct word_list *supplied,
                          struct filter_defaults *out, struct error *error) {
    const struct answers answers = {told, count, supplied};
    struct slice value = SLICE("");
    *out = (struct filter_defaults){.filter_layout = FILTER_REDISBLOOM};
    if (!find_value(&answers, RATE_NAME, &value, error)) return false;
    if (!slice_to_double(value, &out->bf_error_rate) || out->bf_error_rate <= 0 ||
        out->bf_error_rate >= 1)
        return fail_value(RATE_NAME, value, error);
    for (const struct integer_setting *row = integers; row->name; row++) {
        int64_t number;
        if (!find_value(&answers, row->name, &value, error)) return false;
        if (!slice_to_integer(value, &number) || number < row->least || number > row->most)
            return fail_value(row->name, value, error);
        memcpy((char *)out + row->offset, &number, sizeof number);
    }
    return true;
}

bool source_defaults_equal(const struct filter_defaults *a, const struct filter_defaults *b) {
    const char *left = (const char *)a, *right = (const char *)b;
    for (const struct integer_setting *row = integers; row->name; row++)
        if (memcmp(left + row->offset, right + row->offset, sizeof(int64_t)) != 0) return false;
    return a->bf_error_rate == b->bf_error_rate;
}
