/* filters/exclusions.h: an exact set of items, which a filter hides or suspects.
 * Private to filters/.
 *
 * It keeps the items' bytes, so it never hides another item. A NULL set is empty, and a set that
 * loses its last item becomes NULL. `hash` is the low half of the filter's hash of the item. */
#pragma once

#include "filters/engine.h"

struct exclusion {
    struct exclusion *next;
    uint64_t hash;
    uint64_t serial; /* Of the call that made it a suspect. */
    size_t len;
    char data[];
};

/* A chained table, kept in order of hash so that its encoding does not depend on its history. */
struct filter_exclusions {
    size_t count, item_bytes;
    int64_t pruned_at; /* A window's age when lapsed exclusions were last looked for. */
    size_t bucket_count;
    struct exclusion *buckets[];
};

static inline struct filter_item exclusion_item(const struct exclusion *exclusion) {
    return (struct filter_item){exclusion->data, exclusion->len};
}

/* NULL if the item is not in the set. */
struct exclusion *exclusions_find(struct filter_exclusions *set, uint64_t hash,
                                  struct filter_item item);

static inline bool exclusions_contain(struct filter_exclusions *set, uint64_t hash,
                                      struct filter_item item) {
    return set && exclusions_find(set, hash, item);
}

/* FILTER_OK if it was there already. FILTER_FULL and FILTER_NO_MEMORY change nothing. */
enum filter_status exclusions_add(struct filter_exclusions **set, struct filter_mem *mem,
                                  uint64_t hash, struct filter_item item);
bool exclusions_remove(struct filter_exclusions **set, struct filter_mem *mem, uint64_t hash,
                       struct filter_item item);
void exclusions_release(struct filter_exclusions **set, struct filter_mem *mem);

/* The first exclusion if `previous` is NULL; NULL after the last. */
struct exclusion *exclusions_next(const struct filter_exclusions *set,
                                  const struct exclusion *previous);
size_t exclusions_memory(const struct filter_exclusions *set);

void exclusions_encode(const struct filter *filter, struct encoder *header);
/* A failure may leave some in the filter, for filter_destroy to release. */
enum filter_status exclusions_decode(struct filter *filter, struct decoder *header);
