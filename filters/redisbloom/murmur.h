/* filters/redisbloom/murmur.h: the two MurmurHash2 variants that RedisBloom's layout rests on. */
#pragma once

#include <string.h>

#include "filters/filter.h"

#define MURMUR64_FACTOR UINT64_C(0xc6a4a7935bd1e995)
#define MURMUR32_FACTOR UINT32_C(0x5bd1e995)

static inline uint64_t murmur_fold(uint64_t value) {
    return value ^ value >> 47;
}

/* The item's bytes from `at` on, fewer than 8, as a little-endian number. */
static inline uint64_t murmur_tail(struct filter_item item, size_t at) {
    uint64_t tail = 0;
    if (item.len >= 8) {
        memcpy(&tail, item.data + item.len - 8, 8);
        return tail >> 8 * (8 - (item.len - at));
    }
    for (size_t i = item.len; i > at; i--) tail = tail << 8 | (uint8_t)item.data[i - 1];
    return tail;
}

static inline uint64_t murmur64(struct filter_item item, uint64_t seed) {
    uint64_t hash = seed ^ item.len * MURMUR64_FACTOR, word;
    size_t at = 0;
    for (; item.len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, item.data + at, sizeof word);
        hash = (hash ^ murmur_fold(word * MURMUR64_FACTOR) * MURMUR64_FACTOR) * MURMUR64_FACTOR;
    }
    if (at < item.len) hash = (hash ^ murmur_tail(item, at)) * MURMUR64_FACTOR;
    return murmur_fold(murmur_fold(hash) * MURMUR64_FACTOR);
}

static inline uint32_t murmur32(struct filter_item item, uint32_t seed) {
    uint32_t hash = seed ^ (uint32_t)item.len, word;
    size_t at = 0;
    for (; item.len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, item.data + at, sizeof word);
        word *= MURMUR32_FACTOR;
        hash = hash * MURMUR32_FACTOR ^ (word ^ word >> 24) * MURMUR32_FACTOR;
    }
    if (at < item.len) hash = (hash ^ (uint32_t)murmur_tail(item, at)) * MURMUR32_FACTOR;
    hash = (hash ^ hash >> 13) * MURMUR32_FACTOR;
    return hash ^ hash >> 15;
}
