/* filters/cuckoo/buckets.h: one cuckoo table, a set of fingerprints of any width.
 *
 *     | left half: `half` buckets | right half: `half` buckets | padding |
 *
 * A bucket is four slots of `bits` bits, packed without gaps; a slot of 0 is free. An item has one
 * bucket in each half, and the fingerprint leads from either to the other. Items with the same
 * left bucket and fingerprint cannot be told apart, so they share one slot. A slot is named by the
 * offset of its first bit. Any contents are safe to use. */
#pragma once

#include "filters/hash.h"
#include "filters/support/prefetch.h"

enum {
    CUCKOO_BUCKET_SLOTS = 4,
    CUCKOO_MIN_BITS = 10, /* Narrower ones collide so often that their counters cost more. */
    CUCKOO_MAX_BITS = 57, /* What one unaligned word holds at any bit offset. */
    CUCKOO_MAX_PATH = 8,
};
#define CUCKOO_MAX_CAPACITY UINT64_C(30000000000) /* Keeps `half` within 32 bits. */
#define CUCKOO_NO_SLOT UINT64_MAX

struct cuckoo_shape {
    uint64_t capacity;
    uint32_t half;
    uint8_t bits;
};

struct cuckoo_table {
    struct region slots;
    struct cuckoo_shape shape;
    /* A bucket is compared a word at a time; a word holds four, two or one of its slots. */
    uint32_t word_bits, bucket_bits;
    uint64_t mask;                  /* Of one slot. */
    uint64_t lane_lows, lane_highs; /* The lowest and the highest bit of each slot in a word. */
};

struct cuckoo_place {
    uint64_t fingerprint;
    uint64_t left, right; /* Buckets, counted from the start of the table. */
};

/* Slots whose fingerprints each move one step towards slots[0], which is free. */
struct cuckoo_path {
    uint64_t slots[CUCKOO_MAX_PATH];
    size_t length;
};

/* The smallest table that takes `capacity` fingerprints and then errs at `error_rate` at most. */
struct cuckoo_shape cuckoo_shape_plan(uint64_t capacity, double error_rate);
bool cuckoo_shape_is_valid(struct cuckoo_shape shape);
uint64_t cuckoo_shape_slots(struct cuckoo_shape shape);
uint64_t cuckoo_shape_bytes(struct cuckoo_shape shape);
/* The chance that a new item matches one of so many fingerprints. */
double cuckoo_shape_rate(struct cuckoo_shape shape, uint64_t fingerprints);

/* False leaves `slots` empty. */
bool cuckoo_table_create(struct cuckoo_table *table, struct cuckoo_shape shape,
                         struct filter_mem *mem);
/* For a place whose buckets are both full: the shortest chain of evictions that frees a slot in
 * one of them, the path's last. Bounded and deterministic; false if it finds none. */
bool cuckoo_table_find_path(const struct cuckoo_table *table, struct cuckoo_place place,
                            struct cuckoo_path *path);

/* How far the right bucket lies from the left one, within its half. */
static inline uint64_t cuckoo_table_distance(const struct cuckoo_table *table,
                                             uint64_t fingerprint) {
    uint64_t mixed = fingerprint * UINT64_C(0xd6e8feb86659fd93);
    return hash_to_range((mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93), table->shape.half);
}

static inline struct cuckoo_place cuckoo_table_place(const struct cuckoo_table *table,
                                                     struct filter_hash hash) {
    uint64_t half = table->shape.half, left = hash_to_range(hash.low, half);
    /* The product brings up the low bits, which the bucket has not used. */
    uint64_t rest = hash.low * UINT64_C(0x9e3779b97f4a7c15) ^ hash.high;
    uint64_t fingerprint = 1 + hash_to_range(rest, table->mask);
    uint64_t right = left + cuckoo_table_distance(table, fingerprint);
    return (struct cuckoo_place){fingerprint, left, right < half ? right + half : right};
}

static inline uint64_t cuckoo_table_word(const struct cuckoo_table *table, uint64_t bit) {
    uint64_t word;
    memcpy(&word, table->slots.bytes + bit / 8, sizeof word);
    return word >> bit % 8;
}

static inline uint64_t cuckoo_table_get(const struct cuckoo_table *table, uint64_t slot) {
    return cuckoo_table_word(table, slot) & table->mask;
}

static inline void cuckoo_table_set(struct cuckoo_table *table, uint64_t slot,
                                    uint64_t fingerprint) {
    uint64_t word;
    region_will_write(&table->slots, slot / 8, sizeof word);
    memcpy(&word, table->slots.bytes + slot / 8, sizeof word);
    word = (word & ~(table->mask << slot % 8)) | fingerprint << slot % 8;
    memcpy(table->slots.bytes + slot / 8, &word, sizeof word);
}

static inline void cuckoo_table_prefetch(const struct cuckoo_table *table, uint64_t bucket) {
    const uint8_t *first = table->slots.bytes + bucket * table->bucket_bits / 8;
    prefetch_line(first);
    prefetch_line(first + (table->bucket_bits - table->word_bits) / 8 + 7);
}

/* The top bits of the word's slots that equal `fingerprint`. Only the lowest is reliable, since a
 * match borrows from the slot above it. */
static inline uint64_t cuckoo_table_compare(const struct cuckoo_table *table, uint64_t bit,
                                            uint64_t fingerprint) {
    uint64_t difference = cuckoo_table_word(table, bit) ^ fingerprint * table->lane_lows;
    return (difference - table->lane_lows) & ~difference & table->lane_highs;
}

/* No branch depends on the table's contents, so the cache misses of many calls overlap. */
static inline bool cuckoo_bucket_has(const struct cuckoo_table *table, uint64_t bucket,
                                     uint64_t fingerprint) {
    uint64_t first = bucket * table->bucket_bits;
    uint64_t matches = cuckoo_table_compare(table, first, fingerprint);
    for (uint32_t at = table->word_bits; at < table->bucket_bits; at += table->word_bits)
        matches |= cuckoo_table_compare(table, first + at, fingerprint);
    return matches != 0;
}

static inline bool cuckoo_table_has(const struct cuckoo_table *table, struct cuckoo_place place) {
    bool left = cuckoo_bucket_has(table, place.left, place.fingerprint);
    bool right = cuckoo_bucket_has(table, place.right, place.fingerprint);
    return left || right;
}

/* The offset within the bucket of its first slot that holds `fingerprint`, or `bucket_bits`. */
static inline uint32_t cuckoo_table_scan(const struct cuckoo_table *table, uint64_t bucket,
                                         uint64_t fingerprint) {
    uint32_t at = 0;
    for (; at < table->bucket_bits; at += table->word_bits) {
        uint64_t found = cuckoo_table_compare(table, bucket * table->bucket_bits + at, fingerprint);
        if (found) return at + (uint32_t)__builtin_ctzll(found) + 1 - table->shape.bits;
    }
    return at;
}

/* A slot of the place that holds `fingerprint`, or CUCKOO_NO_SLOT. Of two it takes the one nearer
 * its bucket's start, so that a search for a free slot tends to pick the emptier bucket. */
static inline uint64_t cuckoo_table_find(const struct cuckoo_table *table,
                                         struct cuckoo_place place, uint64_t fingerprint) {
    uint32_t left = cuckoo_table_scan(table, place.left, fingerprint);
    uint32_t right = cuckoo_table_scan(table, place.right, fingerprint);
    uint64_t bucket = left <= right ? place.left : place.right;
    uint32_t at = left <= right ? left : right;
    return at < table->bucket_bits ? bucket * table->bucket_bits + at : CUCKOO_NO_SLOT;
}
