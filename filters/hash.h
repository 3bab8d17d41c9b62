/* filters/hash.h: the native layouts' item hash. Part of the stored format. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "filters/engine.h"

/* Folds a number into a hash. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
    return XXH3_64bits_withSeed(&value, sizeof value, hash);
}

/* Two items share a 64-bit hash too rarely to matter at rates of 1e-6 and above (a hundredth of
 * the rate at 1.8e11 items), and the shorter hash halves the write log. */
static inline uint8_t hash_size_for_rate(double error_rate) {
    return error_rate >= 1e-6 ? 8 : 16;
}

static inline struct filter_hash hash_item(struct filter_item item, uint64_t seed, uint8_t size) {
    if (size == 8) return (struct filter_hash){XXH3_64bits_withSeed(item.data, item.len, seed), 0};
    XXH128_hash_t hash = XXH3_128bits_withSeed(item.data, item.len, seed);
    return (struct filter_hash){hash.low64, hash.high64};
}

/* Maps the high bits of `hash` evenly onto [0, range). */
static inline uint64_t hash_to_range(uint64_t hash, uint64_t range) {
    return (uint64_t)(__extension__(unsigned __int128) hash * range >> 64);
}
