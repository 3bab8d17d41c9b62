#include "tests/bench/load/histogram.h"

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

/* Each power of two is cut into STEPS equal buckets. */
static unsigned bucket_of(uint64_t value) {
    unsigned shift = 63 - __builtin_clzll(value | STEPS) - HISTOGRAM_STEP_BITS;
    return shift * STEPS + (unsigned)(value >> shift);
}

static uint64_t highest_in(unsigned bucket) {
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((uint64_t)(bucket - shift * STEPS + 1) << shift) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t value) {
    histogram->counts[bucket_of(value)]++;
    histogram->total++;
    if (value > histogram->max) histogram->max = value;
}

uint64_t histogram_quantile(const struct histogram *histogram, double share) {
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < bucket_of(histogram->max); bucket++) {
        seen += histogram->counts[bucket];
        if ((double)seen >= share * (double)histogram->total) return highest_in(bucket);
    }
    return histogram->max;
}
