/* filters/growth.h: the capacity and the share of the error rate that each layer gets.
 * The shares of any number of layers add up to less than the rate asked for. */
#pragma once

#include "filters/engine.h"

/* Growth turns geometric early enough that memory runs out long before this. */
enum { GROWTH_MAX_LAYERS = 96 };

/* The parameters that a layered filter keeps for life. */
struct growth {
    uint64_t capacity; /* Of the first layer. */
    double error_rate; /* As asked for. */
    uint64_t seed;
    uint16_t expansion;
    bool nonscaling;
};

/* False for parameters out of range, or a rate that a 128-bit hash cannot hold. */
bool growth_from_params(const struct filter_params *params, struct growth *growth);
/* Fills in all but the kind and what belongs to windows. */
struct filter_params growth_to_params(const struct growth *growth);
void growth_encode(const struct growth *growth, struct encoder *header);
/* Sets header->failed for what growth_from_params would refuse. */
struct growth growth_decode(struct decoder *header);

static inline bool growth_allowed(const struct growth *growth) {
    return growth->expansion > 0 && !growth->nonscaling;
}

/* What all layers together may spend: the rate asked for, or 0.25 if that is lower. */
double growth_budget(const struct growth *growth);
double growth_first_rate(const struct growth *growth, double budget);
/* `spent` is the sum of the rates of the layers so far. */
double growth_next_rate(double budget, double spent);
/* For the layer that follows `layers` layers, of which the last has `last_capacity`. */
uint64_t growth_next_capacity(const struct growth *growth, size_t layers, uint64_t last_capacity);
