#include "server/storage/import/traits.h"

#include "filters/filter.h"

#define FIELD(field) offsetof(struct filter_defaults, field)

const struct filter_defaults stock_filter_defaults = {.filter_layout = FILTER_REDISBLOOM,
                                                      .bf_error_rate = 0.01,
                                                      .bf_initial_size = 100,
                                                      .bf_expansion_factor = 2,
                                                      .cf_initial_size = 1024,
                                                      .cf_bucket_size = 2,
                                                      .cf_max_iterations = 20,
                                                      .cf_expansion_factor = 1};

static const struct integer_setting {
    const char *name;
    size_t offset;
    int64_t least, most;
} integers[] = {
    {"bf-initial-size", FIELD(bf_initial_size), 1, INT64_MAX},
    {"bf-expansion-factor", FIELD(bf_expansion_factor), 0, FILTER_MAX_EXPANSION},
    {"cf-initial-size", FIELD(cf_initial_size), 1, INT64_MAX},
    {"cf-bucket-size", FIELD(cf_bucket_size), 1, UINT8_MAX},
    {"cf-max-iterations", FIELD(cf_max_iterations), 1, UINT16_MAX},
    {"cf-expansion-factor", FIELD(cf_expansion_factor), 0, FILTER_MAX_EXPANSION},
    {0},
};

bool redis_traits_equal(const struct redis_traits *a, const struct redis_traits *b) {
    const char *left = (const char *)&a->defaults, *right = (const char *)&b->defaults;
    for (const struct integer_setting *row = integers; row->name; row++)
        if (memcmp(left + row->offset, right + row->offset, sizeof(int64_t)) != 0) return false;
    return a->defaults.bf_error_rate == b->defaults.bf_error_rate && a->module == b->module &&
           a->rate_cap == b->rate_cap;
}

bool has_stock_cuckoo_defaults(const struct filter_defaults *defaults) {
    const struct filter_defaults *stock = &stock_filter_defaults;
    return defaults->cf_initial_size == stock->cf_initial_size &&
           defaults->cf_bucket_size == stock->cf_bucket_size &&
           defaults->cf_max_iterations == stock->cf_max_iterations &&
           defaults->cf_expansion_factor == stock->cf_expansion_factor;
}

static enum default_outcome impossible(struct slice name, struct slice value, struct error *error) {
    error_set(error, "the source's %.*s cannot be '%.*s'", SLICE_PRINTF(name), SLICE_PRINTF(value));
    return DEFAULT_IMPOSSIBLE;
}

enum default_outcome filter_defaults_set(struct filter_defaults *defaults, struct slice name,
                                         struct slice value, struct error *error) {
    /* An insert that this limit refused is never logged or streamed, so it shapes nothing here. */
    if (slice_is(name, "cf-max-expansions")) return DEFAULT_SET;
    if (slice_is(name, "bf-error-rate")) {
        double rate;
        if (!slice_to_double(value, &rate) || rate <= 0 || rate >= 1)
            return impossible(name, value, error);
        defaults->bf_error_rate = rate;
        return DEFAULT_SET;
    }
    for (const struct integer_setting *row = integers; row->name; row++) {
        if (!slice_is(name, row->name)) continue;
        int64_t number;
        if (!slice_to_integer(value, &number) || number < row->least || number > row->most)
            return impossible(name, value, error);
        memcpy((char *)defaults + row->offset, &number, sizeof number);
        return DEFAULT_SET;
    }
    error_set(error, "RedisBloom has no setting '%.*s'", SLICE_PRINTF(name));
    return DEFAULT_UNKNOWN;
}

bool filter_defaults_supply(struct filter_defaults *defaults, const struct settings *settings,
                            struct error *error) {
    const struct word_list *supplied = &settings->migration_source_defaults;
    if (supplied->count % 2 != 0)
        return error_set(error, "migration-source-defaults needs a value for each name");
    struct error cause;
    for (size_t i = 0; i < supplied->count; i += 2)
        if (filter_defaults_set(defaults, slice_of(supplied->words[i]),
                                slice_of(supplied->words[i + 1]), &cause) != DEFAULT_SET)
            return error_set(error, "migration-source-defaults: %s", cause.text);
    return true;
}
