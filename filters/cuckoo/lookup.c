/* Hashing and looking up a batch. It goes a bucket at a time, newest table first, so that each
 * step's cache misses overlap and an item that has been found costs no more of them. */
#include "filters/cuckoo/cuckoo.h"

enum { CACHED_SIZE = 64 << 10 }; /* Older tables below this size are not worth prefetching. */

void cuckoo_prefetch(const struct filter *filter, const struct filter_hash *hashes, size_t count) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    for (size_t layer = 0; layer < cuckoo->layer_count; layer++) {
        const struct cuckoo_table table = cuckoo->layers[layer].table;
        if (table.slots.size < CACHED_SIZE && layer + 1 < cuckoo->layer_count) continue;
        for (size_t i = 0; i < count; i++) {
            struct cuckoo_place place = cuckoo_table_place(&table, hashes[i]);
            cuckoo_table_prefetch(&table, place.left);
            cuckoo_table_prefetch(&table, place.right);
        }
    }
}

void cuckoo_hash(const struct filter *filter, const struct filter_item *items, size_t count,
                 struct filter_hash *hashes) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    const struct cuckoo_table table = cuckoo_newest(cuckoo)->table;
    uint64_t seed = cuckoo->settings.growth.seed;
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_item(items[i], seed, filter->hash_size);
        cuckoo_table_prefetch(&table, cuckoo_table_place(&table, hashes[i]).left);
    }
    /* A lone item has no others to overlap with, only its own misses. */
    if (count == 1) cuckoo_prefetch(filter, hashes, 1);
}

/* `pending` lists items by index. Keeps those that the table lacks, and returns their number. The
 * table comes as a copy, which the byte writes here cannot alias. */
static inline size_t sift(const struct cuckoo_table table, const struct filter_hash *hashes,
                          uint8_t *pending, size_t count, bool prefetched) {
    for (size_t i = 0; !prefetched && i < count; i++)
        cuckoo_table_prefetch(&table, cuckoo_table_place(&table, hashes[pending[i]]).left);
    size_t not_left = 0, in_neither = 0;
    for (size_t i = 0; i < count; i++) {
        struct cuckoo_place place = cuckoo_table_place(&table, hashes[pending[i]]);
        pending[not_left] = pending[i];
        not_left += !cuckoo_bucket_has(&table, place.left, place.fingerprint);
    }
    struct cuckoo_place places[FILTER_BATCH];
    for (size_t i = 0; i < not_left; i++) {
        places[i] = cuckoo_table_place(&table, hashes[pending[i]]);
        cuckoo_table_prefetch(&table, places[i].right);
    }
    for (size_t i = 0; i < not_left; i++) {
        pending[in_neither] = pending[i];
        in_neither += !cuckoo_bucket_has(&table, places[i].right, places[i].fingerprint);
    }
    return in_neither;
}

void cuckoo_lookup(const struct filter *filter, const struct filter_hash *hashes, size_t count,
                   uint8_t *found) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    uint8_t pending[FILTER_BATCH];
    for (size_t i = 0; i < count; i++) pending[i] = (uint8_t)i;
    memset(found, 1, count);
    for (size_t layer = cuckoo->layer_count; count > 0 && layer-- > 0;) {
        const struct cuckoo_table *table = &cuckoo->layers[layer].table;
        count = sift(*table, hashes, pending, count,
                     layer + 1 == cuckoo->layer_count || table->slots.size < CACHED_SIZE);
    }
    for (size_t i = 0; i < count; i++) found[pending[i]] = 0;
}
