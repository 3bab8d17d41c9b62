/* Durations in nanoseconds, kept to within 2%. A zeroed histogram is empty. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_STEP_BITS = 6, HISTOGRAM_BUCKETS = 64 << HISTOGRAM_STEP_BITS };

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS];
    uint64_t total, max;
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* The value that `share` of the samples do not exceed. */
uint64_t histogram_quantile(const struct histogram *histogram, double share);
