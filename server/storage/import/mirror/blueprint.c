#include "server/storage/import/mirror/blueprint.h"

#include <ctype.h>

#include "filters/redisbloom/module.h"

enum part { CAPACITY = 1, ERROR_RATE = 2, EXPANSION = 4, BUCKET_SIZE = 8, MAX_ITERATIONS = 16 };

/* A blueprint while its options are being read. */
struct draft {
    const struct order *order;
    struct blueprint *blueprint;
    unsigned given; /* The parts that the command has spelt out. */
};

static int letter_at(struct slice word, size_t index) {
    return index < word.len ? tolower((unsigned char)word.data[index]) : 0;
}

enum filter_kind order_filter_kind(const struct order *order) {
    return letter_at(order->argv[0], 0) == 'b' ? FILTER_BLOOM : FILTER_CUCKOO;
}

static struct draft begin(const struct order *order, struct blueprint *out) {
    const struct filter_defaults *defaults = &order->mirror->traits.defaults;
    *out = (struct blueprint){
        .params = {.kind = order_filter_kind(order), .layout = FILTER_REDISBLOOM},
        .may_create = true,
        .first_item = 2};
    struct filter_params *params = &out->params;
    if (params->kind == FILTER_BLOOM) {
        params->capacity = (uint64_t)defaults->bf_initial_size;
        params->error_rate = defaults->bf_error_rate;
        params->expansion = (uint32_t)defaults->bf_expansion_factor;
        params->nonscaling = params->expansion == 0; /* There, no EXPANSION can undo that. */
    } else {
        params->capacity = (uint64_t)defaults->cf_initial_size;
        params->expansion = (uint32_t)defaults->cf_expansion_factor;
        params->bucket_size = (uint32_t)defaults->cf_bucket_size;
        params->max_iterations = (uint32_t)defaults->cf_max_iterations;
    }
    return (struct draft){.order = order, .blueprint = out};
}

static bool finish(const struct draft *draft) {
    const struct redis_traits *traits = &draft->order->mirror->traits;
    struct blueprint *blueprint = draft->blueprint;
    if (blueprint->params.kind == FILTER_CUCKOO) {
        blueprint->uses_defaults =
            draft->given != (CAPACITY | EXPANSION | BUCKET_SIZE | MAX_ITERATIONS);
        blueprint->is_guess = traits->guesses_cuckoo_defaults && blueprint->uses_defaults;
        return true;
    }
    blueprint->uses_defaults = !(draft->given & CAPACITY) || !(draft->given & ERROR_RATE) ||
                               traits->defaults.bf_expansion_factor == 0;
    blueprint->is_guess =
        traits->guesses_bloom_sizes || (traits->guesses_bloom_defaults && blueprint->uses_defaults);
    if (blueprint->params.error_rate > REDISBLOOM_MAX_ERROR_RATE &&
        traits->rate_cap != RATE_UNCAPPED) {
        blueprint->params.error_rate = REDISBLOOM_MAX_ERROR_RATE;
        blueprint->is_guess |= traits->rate_cap == RATE_CAP_UNKNOWN;
    }
    return true;
}

/* Takes the part's value from argv[index]. */
static bool give(struct draft *draft, enum part part, size_t index) {
    const struct order *order = draft->order;
    struct filter_params *params = &draft->blueprint->params;
    if (index >= order->argc) return order_refuse(order, MALFORMED);
    draft->given |= part;
    if (part == ERROR_RATE)
        return slice_to_double(order->argv[index], &params->error_rate) ||
               order_refuse(order, MALFORMED);
    int64_t number;
    if (!slice_to_integer(order->argv[index], &number) || number < 0 ||
        (part != CAPACITY && number > UINT32_MAX))
        return order_refuse(order, MALFORMED);
    if (part == CAPACITY) params->capacity = (uint64_t)number;
    if (part == EXPANSION) params->expansion = (uint32_t)number;
    if (part == BUCKET_SIZE) params->bucket_size = (uint32_t)number;
    if (part == MAX_ITERATIONS) params->max_iterations = (uint32_t)number;
    return true;
}

bool blueprint_of_add(const struct order *order, struct blueprint *out) {
    struct draft draft = begin(order, out);
    return finish(&draft);
}

/* INSERT knows an option by a letter or two. */
bool blueprint_of_insert(const struct order *order, struct blueprint *out) {
    struct draft draft = begin(order, out);
    bool of_bloom = out->params.kind == FILTER_BLOOM;
    for (size_t i = 2; i + 1 < order->argc; i++) {
        struct slice word = order->argv[i];
        int first = letter_at(word, 0);
        if (first == 'i') {
            out->first_item = i + 1;
            return finish(&draft);
        }
        if (first == 'n' && (!of_bloom || letter_at(word, 2) == 'c')) {
            out->may_create = false;
        } else if (first == 'n' && word.len > 1) {
            out->params.nonscaling = true;
        } else if (first == 'e' && of_bloom) {
            if (!give(&draft, letter_at(word, 1) == 'r' ? ERROR_RATE : EXPANSION, ++i))
                return false;
        } else if (first != 'c' || !give(&draft, CAPACITY, ++i)) {
            break;
        }
    }
    return order_refuse(order, MALFORMED);
}

/* RESERVE takes an option's first appearance, in any argument, even the key. Other words mean
 * nothing to it. Returns argc if there is none. */
static size_t find_option(const struct order *order, const char *name) {
    size_t at = 1;
    while (at < order->argc && !slice_is(order->argv[at], name)) at++;
    return at;
}

static bool give_if_named(struct draft *draft, enum part part, const char *name) {
    size_t at = find_option(draft->order, name);
    return at == draft->order->argc || give(draft, part, at + 1);
}

bool blueprint_of_reserve(const struct order *order, struct blueprint *out) {
    struct draft draft = begin(order, out);
    if (!give_if_named(&draft, EXPANSION, "expansion")) return false;
    if (out->params.kind == FILTER_CUCKOO)
        return give(&draft, CAPACITY, 2) && give_if_named(&draft, BUCKET_SIZE, "bucketsize") &&
               give_if_named(&draft, MAX_ITERATIONS, "maxiterations") && finish(&draft);
    out->params.nonscaling |= find_option(order, "nonscaling") < order->argc;
    return give(&draft, ERROR_RATE, 2) && give(&draft, CAPACITY, 3) && finish(&draft);
}
