/* server/keyspace/keyspace.h: the databases. Every change goes through here, and is journalled.
 * It knows no clock, socket or file. Only the loop's thread may use it. */
#pragma once

#include "server/base/table.h"
#include "server/keyspace/journal.h"
#include "server/keyspace/value.h"

#define NO_EXPIRY INT64_MAX

/* Read its fields freely; change them only through the calls below. A pointer to an entry lasts
 * until its key is deleted, renamed or flushed. */
struct entry {
    struct table_node node;
    struct value value;
    int64_t expires_ms; /* Unix time, or NO_EXPIRY. */
    uint32_t expiry_slot;
    uint16_t db;
    uint8_t walk_mark;
    char key[];
};

struct keyspace;

/* Without a journal, nothing is journalled. `find_type` serves keyspace_replay. NULL without
 * memory. */
struct keyspace *keyspace_create(unsigned databases, struct journal *journal,
                                 value_type_finder *find_type);
void keyspace_destroy(struct keyspace *keyspace); /* Accepts NULL. */
unsigned keyspace_databases(const struct keyspace *keyspace);
/* NULL turns journalling off, as loading does. Returns the earlier journal. */
struct journal *keyspace_set_journal(struct keyspace *keyspace, struct journal *journal);

/* Time stands still between calls. It starts at 0, so nothing expires during loading. */
void keyspace_set_time(struct keyspace *keyspace, int64_t now_ms);
int64_t keyspace_time(const struct keyspace *keyspace);
/* A follower deletes no key for its expiry; it waits for its primary to. */
void keyspace_set_follower(struct keyspace *keyspace, bool follower);

/* Whether a key with this expiry would be deleted now. */
bool keyspace_is_due(const struct keyspace *keyspace, int64_t expires_ms);

static inline struct slice entry_key(const struct entry *entry) {
    return (struct slice){entry->key, entry->node.key_len};
}

/* NULL if missing. A key past its time is deleted here and counts as missing, unless this is a
 * follower: there it stays visible, since its primary may have just extended it. */
struct entry *keyspace_find(struct keyspace *keyspace, unsigned db, struct slice key);
/* The same with no side effect, so it may return a key past its time. */
struct entry *keyspace_peek(const struct keyspace *keyspace, unsigned db, struct slice key);
/* As table_guess; each node is an entry. */
void keyspace_guess(const struct keyspace *keyspace, unsigned db, const struct slice *keys,
                    size_t count, const struct table_node **nodes);

/* Stores `value` under `key`, replacing what was there, and takes it over even on failure (NULL:
 * no memory, nothing changed). `blank` is as for value_write. */
struct entry *keyspace_put(struct keyspace *keyspace, unsigned db, struct slice key,
                           struct value value, int64_t expires_ms, bool blank);
void keyspace_delete(struct keyspace *keyspace, struct entry *entry);
/* These three return false without memory, and change nothing then. The last two replace what is
 * at the target, which must differ from the entry, and keep the expiry. */
bool keyspace_set_expiry(struct keyspace *keyspace, struct entry *entry, int64_t expires_ms);
bool keyspace_move(struct keyspace *keyspace, struct entry *entry, unsigned db, struct slice key);
bool keyspace_copy(struct keyspace *keyspace, struct entry *entry, unsigned db, struct slice key);
/* Empties it at once; the memory goes back over the following calls of keyspace_tidy. */
void keyspace_flush(struct keyspace *keyspace, unsigned db);

/* Changing a value in place takes these steps:
 *   1. keyspace_will_change, before touching the value at all;
 *   2. the change itself, with region_will_write before each write to a region;
 *   3. keyspace_reserve_change, and unless that gives NULL, up to `most` bytes that describe the
 *      change to the type's `replay`, then keyspace_commit_change.
 * Steps 2 and 3 may interleave. A reservation that is not committed is forgotten. */
void keyspace_will_change(struct keyspace *keyspace, struct entry *entry);
uint8_t *keyspace_reserve_change(struct keyspace *keyspace, struct entry *entry, size_t most);
void keyspace_commit_change(struct keyspace *keyspace, struct entry *entry, size_t size,
                            size_t changes);

/* Applies one batch from a journal, ignoring the time and the memory limit. If this keyspace has
 * a journal, the same bytes go into it. A failure may leave part of the batch applied. */
enum value_status keyspace_replay(struct keyspace *keyspace, struct slice batch);

/* Deletes expired keys and frees flushed ones, about `budget` of them, or as many as it takes to
 * gain on clients that make keys faster. True if more are due. */
bool keyspace_tidy(struct keyspace *keyspace, size_t budget);
/* Frees about `budget` flushed keys. True if more remain. */
bool keyspace_free_flushed(struct keyspace *keyspace, size_t budget);
/* Whether flushed keys are waiting for keyspace_tidy. */
bool keyspace_is_freeing(const struct keyspace *keyspace);

/* Takes over all of `other`'s keys in place of its own, journalling nothing, and destroys `other`.
 * Both have the same number of databases, and neither is being walked. */
void keyspace_adopt(struct keyspace *keyspace, struct keyspace *other);

typedef void entry_visitor(void *context, struct entry *entry);

/* As table_scan. It includes keys past their time; `visit` must not change the keyspace. */
uint64_t keyspace_scan(const struct keyspace *keyspace, unsigned db, uint64_t cursor,
                       entry_visitor *visit, void *context);

/* A walk shows `visit` each key that exists now, exactly once and as it is now: from
 * keyspace_walk_step, or just before the key changes or goes. One walk at a time. */
void keyspace_walk_begin(struct keyspace *keyspace, entry_visitor *visit, void *context);
/* Looks at about `budget` keys. True when the walk is complete, which also ends it. */
bool keyspace_walk_step(struct keyspace *keyspace, size_t budget);
/* Ends a walk early. Harmless if there is none. */
void keyspace_walk_abandon(struct keyspace *keyspace);

struct keyspace_counts {
    size_t keys, expiring;
};
struct keyspace_counts keyspace_counts(const struct keyspace *keyspace, unsigned db);
/* One of the keys that expire; `index` is below counts.expiring. Index 0 expires first, and low
 * indices tend to expire sooner than high ones. */
struct entry *keyspace_expiring(const struct keyspace *keyspace, unsigned db, size_t index);
size_t keyspace_entry_memory(const struct entry *entry);

struct keyspace_stats {
    uint64_t expired, evicted, hits, misses;
};
/* The keyspace counts `expired`; its callers count the rest. */
struct keyspace_stats *keyspace_stats(struct keyspace *keyspace);
