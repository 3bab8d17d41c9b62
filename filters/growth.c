#include "filters/growth.h"

#define LOOSEST_RATE 0.25
/* Most filters never grow, so the first layer gets most of the budget. Each later one gets a
 * tenth of what is left, which costs only 0.22 bits an item more than the one before. */
#define FIRST_SHARE 0.8
#define NEXT_SHARE 0.1
#define LEAST_SHARE 1e-9
/* A filter that cannot grow keeps this much in hand for each tenfold of its rate, so that a
 * measurement of it when full comes out below the rate and not on it. */
#define SHARE_PER_DECADE 0.97
/* Whole hashes may collide for at most a hundredth of the rate, at as many items as can come. */
#define COLLISION_RATE_PER_ITEM (100 * 0x1p-128)
#define MOST_ITEMS_AFTER_GROWTH 0x1p40

/* Past this many layers each is at least twice the last, so that lookups stay bounded. */
enum { LINEAR_LAYERS = 32 };

static bool is_valid(const struct growth *growth) {
    double items = (double)growth->capacity;
    if (growth_allowed(growth) && items < MOST_ITEMS_AFTER_GROWTH) items = MOST_ITEMS_AFTER_GROWTH;
    return growth->capacity > 0 && growth->capacity <= INT64_MAX && growth->error_rate < 1 &&
           growth->error_rate >= items * COLLISION_RATE_PER_ITEM &&
           growth->expansion <= FILTER_MAX_EXPANSION;
}

bool growth_from_params(const struct filter_params *params, struct growth *growth) {
    *growth = (struct growth){params->capacity, params->error_rate, params->seed,
                              (uint16_t)params->expansion, params->nonscaling};
    return params->expansion <= FILTER_MAX_EXPANSION && is_valid(growth);
}

struct filter_params growth_to_params(const struct growth *growth) {
    return (struct filter_params){.layout = FILTER_NATIVE,
                                  .capacity = growth->capacity,
                                  .error_rate = growth->error_rate,
                                  .seed = growth->seed,
                                  .expansion = growth->expansion,
                                  .nonscaling = growth->nonscaling};
}

void growth_encode(const struct growth *growth, struct encoder *header) {
    encode_varint(header, growth->capacity);
    encode_double(header, growth->error_rate);
    encode_uint(header, growth->seed, 8);
    encode_uint(header, growth->expansion, 2);
    encode_uint(header, growth->nonscaling, 1);
}

struct growth growth_decode(struct decoder *header) {
    struct growth growth = {.capacity = decode_varint(header)};
    growth.error_rate = decode_double(header);
    growth.seed = decode_uint(header, 8);
    growth.expansion = decode_uint(header, 2);
    uint64_t nonscaling = decode_uint(header, 1);
    growth.nonscaling = nonscaling;
    if (nonscaling > 1 || !is_valid(&growth)) header->failed = true;
    return growth;
}

double growth_budget(const struct growth *growth) {
    return growth->error_rate < LOOSEST_RATE ? growth->error_rate : LOOSEST_RATE;
}

double growth_first_rate(const struct growth *growth, double budget) {
    if (growth_allowed(growth)) return budget * FIRST_SHARE;
    double rate = budget * SHARE_PER_DECADE;
    for (; budget < 0.02; budget *= 10) rate *= SHARE_PER_DECADE;
    return rate;
}

double growth_next_rate(double budget, double spent) {
    double rate = (budget - spent) * NEXT_SHARE;
    return rate > budget * LEAST_SHARE ? rate : budget * LEAST_SHARE;
}

uint64_t growth_next_capacity(const struct growth *growth, size_t layers, uint64_t last_capacity) {
    uint64_t factor = layers >= LINEAR_LAYERS && growth->expansion < 2 ? 2 : growth->expansion;
    return last_capacity <= INT64_MAX / factor ? last_capacity * factor : INT64_MAX;
}
