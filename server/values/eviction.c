#include "server/values/eviction.h"

#include "server/base/memory.h"
#include "server/base/random.h"
#include "server/values/redisson.h"
#include "server/values/string.h"

enum {
    /* Allocations are refused at the limit, so this share of it is kept free for growth that a
     * request's size does not foretell. */
    HEADROOM_DIVISOR = 16,
    BASE_PROBES = 2048,
    BYTES_PER_EXTRA_PROBE = 16,
    FRONT_PROBES = 4,
};

struct search {
    struct keyspace *keyspace;
    size_t probes_left;
};

/* Returns the key at `index` among those that expire, if it may be evicted. */
static struct entry *probe(struct search *search, unsigned db, size_t index) {
    struct entry *entry = keyspace_expiring(search->keyspace, db, index);
    search->probes_left--;
    bool evictable = value_is_string(&entry->value) && !string_value_may_be_bitmap(&entry->value) &&
                     !redisson_has_config(search->keyspace, entry);
    return evictable ? entry : NULL;
}

/* Filters may crowd the front for good, so past it the search starts at a random place. */
static struct entry *find_in_database(struct search *search, unsigned db) {
    size_t count = keyspace_counts(search->keyspace, db).expiring, start = 0;
    struct entry *found = NULL;
    for (size_t i = 0; !found && i < count && search->probes_left > 0; i++) {
        size_t index = i;
        if (i == FRONT_PROBES) start = random_u64() % count;
        if (i >= FRONT_PROBES) index = FRONT_PROBES + (start + i) % (count - FRONT_PROBES);
        found = probe(search, db, index);
    }
    return found;
}

/* Begins at `first_db`, so that one database full of filters cannot hide the others for ever. */
static struct entry *find_victim(struct search *search, unsigned first_db) {
    unsigned databases = keyspace_databases(search->keyspace);
    struct entry *victim = NULL;
    for (unsigned i = 0; i < databases && search->probes_left > 0; i++) {
        struct entry *found = find_in_database(search, (first_db + i) % databases);
        if (found && (!victim || found->expires_ms < victim->expires_ms)) victim = found;
    }
    return victim;
}

void eviction_make_room(struct keyspace *keyspace, const struct settings *settings, size_t wanted) {
    size_t limit = memory_limit();
    /* Emptying the cache would not help a request that can never fit. */
    if (settings->maxmemory_policy == EVICT_NOTHING || wanted >= limit) return;
    size_t needed = memory_used() + wanted + limit / HEADROOM_DIVISOR;
    if (needed <= limit) return;

    struct search search = {keyspace, BASE_PROBES + wanted / BYTES_PER_EXTRA_PROBE};
    unsigned first_db = (unsigned)(random_u64() % keyspace_databases(keyspace));
    /* Counted here, because a running snapshot can delay the release itself. */
    size_t freed = 0;
    struct entry *victim;
    while (freed < needed - limit && (victim = find_victim(&search, first_db))) {
        freed += keyspace_entry_memory(victim);
        keyspace_delete(keyspace, victim);
        keyspace_stats(keyspace)->evicted++;
    }
}
