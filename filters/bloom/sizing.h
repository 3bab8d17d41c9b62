/* filters/bloom/sizing.h: how many lines a layer needs, from a model of the real layout.
 *
 * A layer is an array of 64-byte lines, each of eight 64-bit lanes. An item visits `visits`
 * lines, and in each marks one bit in each of `marks` lanes (see probe.h).
 *
 * Replaying growth must give the same layer on every machine, so this uses only arithmetic that
 * IEEE 754 fixes exactly, and none of libm's approximations. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "filters/support/codec.h"

enum { LINE_SIZE = 64, LINE_LANES = 8, LANE_BITS = 64, LINE_BITS = 512, LINE_MAX_VISITS = 48 };
/* More than any machine holds, yet few enough that sizes in bytes cannot overflow. */
#define LINE_MAX_COUNT ((uint64_t)1 << 50)

struct line_shape {
    uint64_t lines;
    uint8_t visits, marks;
};

/* A shape in which `capacity` items leave the false-positive rate of any one layer, not just the
 * average layer, below `rate` (1e-60 to 0.25). Fewer visits are faster but take more memory: it
 * picks the fewest that ask no single line for a rate below `least_line_rate`. Too large a layer
 * comes back as LINE_MAX_COUNT lines. */
struct line_shape sizing_plan(uint64_t capacity, double rate, double least_line_rate);
/* The expected false-positive rate once `items` different items are in. */
double sizing_rate(struct line_shape shape, double items);
/* The same once `counted` adds have found their item absent, the rest having gone uncounted. */
double sizing_rate_of_counted(struct line_shape shape, uint64_t counted);
/* How many different items it takes to mark this many bits, and that figure's standard error. */
double sizing_items_for_bits(struct line_shape shape, uint64_t marked, double *error);

double sizing_power(double base, uint64_t exponent);

void line_shape_encode(struct line_shape shape, struct encoder *header);
/* Sets header->failed for a shape that cannot be used. */
struct line_shape line_shape_decode(struct decoder *header);
