/* filters/redisbloom/cuckoo_slots.h: finding and changing the slots of RedisBloom's cuckoo filter.
 * Private to rb_cuckoo.c and rb_compaction.c. */
#pragma once

#include "filters/redisbloom/layout.h"
#include "filters/redisbloom/murmur.h"

enum { FREE = 0 };

#define NOWHERE SIZE_MAX

/* A fingerprint and its first bucket, before that is cut to a table's size. */
struct entry {
    uint64_t bucket;
    uint8_t fingerprint;
};

static inline struct rb_table *newest(const struct rb_cuckoo *cuckoo) {
    return &cuckoo->tables[cuckoo->table_count - 1];
}

static inline void drop_newest(struct rb_cuckoo *cuckoo) {
    region_release(&newest(cuckoo)->slots, cuckoo->base.mem);
    cuckoo->table_count--;
}

static inline uint64_t partner(struct entry entry) {
    return entry.bucket ^ (uint64_t)entry.fingerprint * MURMUR32_FACTOR;
}

static inline size_t bucket_start(const struct rb_cuckoo *cuckoo, const struct rb_table *table,
                                  uint64_t bucket) {
    return (bucket & table->mask) * cuckoo->shape.width;
}

static inline size_t search_bucket(const struct rb_cuckoo *cuckoo, const struct rb_table *table,
                                   uint64_t bucket, uint8_t wanted) {
    size_t at = bucket_start(cuckoo, table, bucket);
    for (size_t end = at + cuckoo->shape.width; at < end; at++)
        if (table->slots.bytes[at] == wanted) return at;
    return NOWHERE;
}

static inline size_t search(const struct rb_cuckoo *cuckoo, const struct rb_table *table,
                            struct entry entry, uint8_t wanted) {
    size_t at = search_bucket(cuckoo, table, entry.bucket, wanted);
    return at != NOWHERE ? at : search_bucket(cuckoo, table, partner(entry), wanted);
}

/* Returns what the slot held. */
static inline uint8_t exchange(struct rb_table *table, size_t at, uint8_t fingerprint) {
    uint8_t held = table->slots.bytes[at];
    region_will_write(&table->slots, at, 1);
    table->slots.bytes[at] = fingerprint;
    return held;
}

/* Moves fingerprints into older tables, and drops the newest while they end up empty. Unless
 * `every_table` is set, it stops at the first table that keeps any. It cannot fail. */
void rb_cuckoo_compact(struct rb_cuckoo *cuckoo, bool every_table);
