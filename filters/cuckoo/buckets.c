#include "filters/cuckoo/buckets.h"

#include <math.h>

/* Buckets of four jam at a load of 0.98. Stopping well short keeps evictions few and certain. */
static const double FULL_LOAD = 0.92;

/* Buckets that a search for a path may visit: all that lie within four evictions, and some more. */
enum { SEARCH_LIMIT = 1024, ROOTS = 2 };

struct cuckoo_shape cuckoo_shape_plan(uint64_t capacity, double error_rate) {
    /* Chance crowds a corner of a small table far more easily, hence the spare slots. */
    double slots = (double)capacity / FULL_LOAD + 2 * sqrt((double)capacity) + 32;
    struct cuckoo_shape shape = {.capacity = capacity,
                                 .half = (uint32_t)ceil(slots / (2 * CUCKOO_BUCKET_SLOTS)),
                                 .bits = CUCKOO_MIN_BITS};
    while (shape.bits < CUCKOO_MAX_BITS && cuckoo_shape_rate(shape, capacity) > error_rate)
        shape.bits++;
    return shape;
}

bool cuckoo_shape_is_valid(struct cuckoo_shape shape) {
    return shape.bits >= CUCKOO_MIN_BITS && shape.bits <= CUCKOO_MAX_BITS && shape.capacity > 0 &&
           shape.capacity <= CUCKOO_MAX_CAPACITY && shape.capacity <= cuckoo_shape_slots(shape);
}

uint64_t cuckoo_shape_slots(struct cuckoo_shape shape) {
    return (uint64_t)shape.half * 2 * CUCKOO_BUCKET_SLOTS;
}

/* Padded so that a whole word can be read at the last slot. */
uint64_t cuckoo_shape_bytes(struct cuckoo_shape shape) {
    return (cuckoo_shape_slots(shape) * shape.bits / 8 + sizeof(uint64_t) + 15) / 16 * 16;
}

static uint64_t slot_mask(struct cuckoo_shape shape) {
    return (UINT64_C(1) << shape.bits) - 1;
}

double cuckoo_shape_rate(struct cuckoo_shape shape, uint64_t fingerprints) {
    return (double)fingerprints / ((double)shape.half * (double)slot_mask(shape));
}

bool cuckoo_table_create(struct cuckoo_table *table, struct cuckoo_shape shape,
                         struct filter_mem *mem) {
    /* Buckets start on a multiple of four bits, and those of 16-bit slots on a whole byte. */
    uint32_t lanes = shape.bits <= 16 ? 4 : shape.bits <= 28 ? 2 : 1;
    *table = (struct cuckoo_table){.shape = shape,
                                   .word_bits = lanes * shape.bits,
                                   .bucket_bits = CUCKOO_BUCKET_SLOTS * shape.bits,
                                   .mask = slot_mask(shape)};
    for (uint32_t at = 0; at < table->word_bits; at += shape.bits)
        table->lane_lows |= UINT64_C(1) << at;
    table->lane_highs = table->lane_lows << (shape.bits - 1);
    return region_allocate(&table->slots, mem, cuckoo_shape_bytes(shape));
}

static uint64_t other_bucket(const struct cuckoo_table *table, uint64_t bucket,
                             uint64_t fingerprint) {
    uint64_t half = table->shape.half, distance = cuckoo_table_distance(table, fingerprint);
    if (bucket < half) return bucket + distance + (bucket + distance < half ? half : 0);
    return bucket - distance - (bucket - distance < half ? 0 : half);
}

/* The search tree lies in an array, level by level: node n's slots lead to the four nodes from
 * ROOTS + 4n on. This gives the slot that leads to `node`. */
static uint64_t slot_above(const struct cuckoo_table *table, const uint64_t *buckets, size_t node) {
    size_t edge = node - ROOTS;
    return buckets[edge / CUCKOO_BUCKET_SLOTS] * table->bucket_bits +
           edge % CUCKOO_BUCKET_SLOTS * table->shape.bits;
}

/* Breadth first, so a path never crosses itself and a level's cache misses overlap. */
bool cuckoo_table_find_path(const struct cuckoo_table *table, struct cuckoo_place place,
                            struct cuckoo_path *path) {
    enum { LOOKAHEAD = 8 }; /* At most the size of the first level below the roots. */
    uint64_t buckets[SEARCH_LIMIT];
    buckets[0] = place.left;
    buckets[1] = place.right;
    size_t known = ROOTS;
    for (size_t node = ROOTS; node < SEARCH_LIMIT; node++) {
        if (node == known) {
            for (; known < node + LOOKAHEAD && known < SEARCH_LIMIT; known++) {
                uint64_t evicted = cuckoo_table_get(table, slot_above(table, buckets, known));
                uint64_t parent = buckets[(known - ROOTS) / CUCKOO_BUCKET_SLOTS];
                buckets[known] = other_bucket(table, parent, evicted);
                cuckoo_table_prefetch(table, buckets[known]);
            }
        }
        uint32_t at = cuckoo_table_scan(table, buckets[node], 0);
        if (at == table->bucket_bits) continue;
        path->slots[0] = buckets[node] * table->bucket_bits + at;
        for (path->length = 1; node >= ROOTS; node = (node - ROOTS) / CUCKOO_BUCKET_SLOTS)
            path->slots[path->length++] = slot_above(table, buckets, node);
        return true;
    }
    return false;
}
