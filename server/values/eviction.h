/* server/values/eviction.h: which keys may be dropped to make room, and in what order.
 *
 * Only cached strings are ever taken: never a filter, a hash, a string that may be a bitmap, or one
 * with a Redisson config hash beside it. Among those, maxmemory-policy decides. Only the loop's
 * thread may call these, and it never evicts inside a script or a transaction. */
#pragma once

#include "server/config/settings.h"
#include "server/keyspace/use.h"
#include "server/values/types.h"

static inline bool eviction_counts_uses(enum eviction_policy policy) {
    return policy == EVICT_VOLATILE_LFU || policy == EVICT_ALLKEYS_LFU;
}

/* Records that a command uses the key now. The LRM policies count only a write as a use. */
static inline void eviction_note_use(struct entry *entry, enum eviction_policy policy, bool writes,
                                     int64_t now_ms) {
    if (eviction_counts_uses(policy))
        entry->use = use_counted_again(entry->use, now_ms);
    else if (writes || (policy != EVICT_VOLATILE_LRM && policy != EVICT_ALLKEYS_LRM))
        entry->use = use_at(now_ms);
}

/* Samples a few keys and deletes the best victim among them. Returns the memory that it held, or 0
 * if the sample had no victim. One call takes a few microseconds, or some tens when it gives 0. */
size_t eviction_take_one(struct keyspace *keyspace, enum eviction_policy policy);

/* How many calls in a row must give 0 before it is fair to say that nothing is left to take. */
size_t eviction_patience(const struct keyspace *keyspace);

/* A pass over the keyspace that adds up what could be evicted. It starts zeroed. The keyspace may
 * change between steps, so the sum is an estimate. */
struct eviction_survey {
    size_t evictable_bytes;
    unsigned db;
    uint64_t cursor;
};

/* Looks at a few keys. False once the pass is complete. */
bool eviction_survey_step(struct eviction_survey *survey, const struct keyspace *keyspace,
                          enum eviction_policy policy);
