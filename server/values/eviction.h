/* server/values/eviction.h: which keys may be dropped to make room, and in what order.
 *
 * Only cached strings are ever taken: never a filter, a hash, a string that may be a bitmap, or one
 * with a Redisson config hash beside it. Among those, maxmemory-policy decides. Only the loop's
 * thread may call these, and never from inside a script or a transaction. */
#pragma once

#include "server/config/settings.h"
#include "server/values/types.h"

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
