/* filters/cuckoo/repeats.h: how many copies one table's fingerprints have beyond the first.
 *
 * Few fingerprints repeat as a rule, so counts start in a small hash table. Nothing is ever
 * rehashed: when that has no room, a segment four times as large joins it. Once one byte for each
 * slot is the cheaper choice, such a dense array is added, and the segments take only what
 * overflows a byte. A fingerprint's repeats are its byte plus its entry. Any contents are safe. */
#pragma once

#include "filters/cuckoo/buckets.h"

enum { REPEATS_MAX_SEGMENTS = 8 };

struct repeats_shape {
    uint32_t first_entries;
    uint8_t segments;
    bool dense;
};

struct repeats {
    struct repeats_shape shape;
    struct region dense; /* Empty until needed. */
    struct region segments[REPEATS_MAX_SEGMENTS];
};

/* A fingerprint that is in the table, and where. */
struct repeats_key {
    struct cuckoo_place place;
    uint64_t slot_number;
};

/* One segment, with room for the chance collisions of a full table. */
struct repeats_shape repeats_shape_plan(struct cuckoo_shape table);
bool repeats_shape_is_valid(struct repeats_shape shape, struct cuckoo_shape table);
uint64_t repeats_shape_bytes(struct repeats_shape shape, struct cuckoo_shape table);

/* Call repeats_destroy after a failure too. */
bool repeats_create(struct repeats *repeats, struct repeats_shape shape, struct cuckoo_shape table,
                    struct filter_mem *mem);
void repeats_destroy(struct repeats *repeats, struct filter_mem *mem);

/* The segments, then the dense array if there is one. */
size_t repeats_region_count(const struct repeats *repeats);
struct region *repeats_region(struct repeats *repeats, size_t index);

uint64_t repeats_count(const struct repeats *repeats, struct repeats_key key);
/* False if there is no room, in which case nothing changes. */
bool repeats_add(struct repeats *repeats, struct repeats_key key);
/* Adds a region, after which repeats_add succeeds. FILTER_FULL or FILTER_NO_MEMORY otherwise. */
enum filter_status repeats_grow(struct repeats *repeats, struct cuckoo_shape table,
                                struct filter_mem *mem);
/* False if the fingerprint has no repeats. */
bool repeats_remove(struct repeats *repeats, struct repeats_key key);
/* Follows an eviction. Only needed when there is a dense array. */
void repeats_move(struct repeats *repeats, uint64_t from_slot_number, uint64_t to_slot_number);
