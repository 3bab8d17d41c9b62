#include "server/keyspace/keyspace.h"

#include "server/base/memory.h"
#include "server/keyspace/internal.h"

struct keyspace *keyspace_create(unsigned databases, struct journal *journal,
                                 value_type_finder *find_type) {
    struct keyspace *keyspace =
        memory_allocate(sizeof *keyspace + databases * sizeof(struct database));
    if (!keyspace) return NULL;
    keyspace->journal = journal;
    keyspace->find_type = find_type;
    keyspace->database_count = databases;
    for (unsigned db = 0; db < databases; db++) {
        table_init(&keyspace->databases[db].keys, offsetof(struct entry, key));
        watch_init_database(&keyspace->databases[db]);
    }
    return keyspace;
}

void keyspace_destroy(struct keyspace *keyspace) {
    if (!keyspace) return;
    keyspace->walk.visit = NULL;
    for (unsigned db = 0; db < keyspace->database_count; db++) {
        retire_keys(keyspace, &keyspace->databases[db]);
        table_release(&keyspace->databases[db].watched);
    }
    keyspace_free_flushed(keyspace, SIZE_MAX);
    memory_free(keyspace);
}

unsigned keyspace_databases(const struct keyspace *keyspace) {
    return keyspace->database_count;
}

struct journal *keyspace_set_journal(struct keyspace *keyspace, struct journal *journal) {
    struct journal *earlier = keyspace->journal;
    keyspace->journal = journal;
    return earlier;
}

void keyspace_set_time(struct keyspace *keyspace, int64_t now_ms) {
    keyspace->now_ms = now_ms;
}

int64_t keyspace_time(const struct keyspace *keyspace) {
    return keyspace->now_ms;
}

void keyspace_set_follower(struct keyspace *keyspace, bool follower) {
    keyspace->follower = follower;
}

bool keyspace_is_due(const struct keyspace *keyspace, int64_t expires_ms) {
    return expires_ms < keyspace->now_ms && !keyspace->follower;
}

static void expire(struct keyspace *keyspace, struct entry *entry) {
    keyspace->stats.expired++;
    keyspace_delete(keyspace, entry);
}

struct entry *keyspace_peek(const struct keyspace *keyspace, unsigned db, struct slice key) {
    return (struct entry *)table_find(&keyspace->databases[db].keys, key);
}

void keyspace_guess(const struct keyspace *keyspace, unsigned db, const struct slice *keys,
                    size_t count, const struct table_node **nodes) {
    table_guess(&keyspace->databases[db].keys, keys, count, nodes);
}

struct entry *keyspace_find(struct keyspace *keyspace, unsigned db, struct slice key) {
    struct entry *entry = keyspace_peek(keyspace, db, key);
    if (!entry || !keyspace_is_due(keyspace, entry->expires_ms)) return entry;
    expire(keyspace, entry);
    return NULL;
}

static size_t entry_size(size_t key_len) {
    return offsetof(struct entry, key) + key_len;
}

static void release_value(struct entry *entry) {
    if (entry->value.type) entry->value.type->release(&entry->value);
}

void entry_free(struct entry *entry) {
    struct filter_mem *mem = memory_for_data();
    release_value(entry);
    mem->release(mem, entry, entry_size(entry->node.key_len));
}

/* Everything that can fail comes before the first change. */
static struct entry *store(struct keyspace *keyspace, unsigned db, struct slice key,
                           struct value value, int64_t expires_ms) {
    struct database *database = &keyspace->databases[db];
    if (expires_ms != NO_EXPIRY && !expiry_reserve(&database->expiring)) return NULL;
    struct entry *entry = keyspace_peek(keyspace, db, key);
    if (entry) {
        keyspace_will_change(keyspace, entry);
        release_value(entry);
    } else {
        struct filter_mem *mem = memory_for_data();
        if (!(entry = mem->allocate(mem, entry_size(key.len)))) return NULL;
        entry->expires_ms = NO_EXPIRY;
        entry->db = (uint16_t)db;
        entry->walk_mark = keyspace->walk.mark;
        table_insert(&database->keys, &entry->node, key);
    }
    entry->value = value;
    if (value.type->placed) value.type->placed(entry);
    keyspace->arrivals++;
    expiry_set(&database->expiring, entry, expires_ms);
    watch_disturb(keyspace, entry);
    return entry;
}

static void unlink_entry(struct keyspace *keyspace, struct entry *entry) {
    struct database *database = &keyspace->databases[entry->db];
    watch_disturb(keyspace, entry);
    expiry_set(&database->expiring, entry, NO_EXPIRY);
    table_remove(&database->keys, &entry->node);
    entry_free(entry);
}

struct entry *keyspace_put(struct keyspace *keyspace, unsigned db, struct slice key,
                           struct value value, int64_t expires_ms, bool blank) {
    struct entry *entry = store(keyspace, db, key, value, expires_ms);
    if (entry)
        effect_put(keyspace, entry, blank);
    else
        value.type->release(&value);
    return entry;
}

void keyspace_delete(struct keyspace *keyspace, struct entry *entry) {
    keyspace_will_change(keyspace, entry);
    effect_delete(keyspace, entry);
    unlink_entry(keyspace, entry);
}

bool keyspace_set_expiry(struct keyspace *keyspace, struct entry *entry, int64_t expires_ms) {
    struct expiry_queue *queue = &keyspace->databases[entry->db].expiring;
    if (expires_ms != NO_EXPIRY && !expiry_reserve(queue)) return false;
    keyspace_will_change(keyspace, entry);
    expiry_set(queue, entry, expires_ms);
    keyspace->arrivals++;
    watch_disturb(keyspace, entry);
    effect_expiry(keyspace, entry);
    return true;
}

bool keyspace_move(struct keyspace *keyspace, struct entry *entry, unsigned db, struct slice key) {
    keyspace_will_change(keyspace, entry);
    /* A rename to a name that is no longer takes no memory, so it works at the limit too. */
    bool gains = key.len > entry->node.key_len;
    if (!gains) memory_suspend_limit();
    struct entry *moved = store(keyspace, db, key, entry->value, entry->expires_ms);
    if (!gains) memory_resume_limit();
    if (!moved) return false;
    effect_transfer(keyspace, EFFECT_MOVE, entry, moved);
    entry->value.type = NULL;
    unlink_entry(keyspace, entry);
    return true;
}

bool keyspace_copy(struct keyspace *keyspace, struct entry *entry, unsigned db, struct slice key) {
    const struct value_type *type = entry->value.type;
    struct value value;
    if (!memory_has_room(type->memory(&entry->value))) return false;
    if (type->copy(&entry->value, &value) != VALUE_OK) return false;
    struct entry *copy = store(keyspace, db, key, value, entry->expires_ms);
    if (!copy) {
        type->release(&value);
        return false;
    }
    effect_transfer(keyspace, EFFECT_COPY, entry, copy);
    return true;
}

void keyspace_flush(struct keyspace *keyspace, unsigned db) {
    if (keyspace->databases[db].keys.count == 0) return;
    watch_disturb_database(keyspace, db, false);
    effect_flush(keyspace, db);
    retire_keys(keyspace, &keyspace->databases[db]);
}

/* A walk frees flushed keys itself, at the pace of its reader. */
bool keyspace_is_freeing(const struct keyspace *keyspace) {
    return keyspace->retired && !keyspace->walk.visit;
}

static bool tidy(struct keyspace *keyspace, size_t budget) {
    for (unsigned db = 0; db < keyspace->database_count; db++) {
        const struct expiry_queue *queue = &keyspace->databases[db].expiring;
        while (queue->count > 0 && keyspace_is_due(keyspace, queue->entries[0]->expires_ms)) {
            if (budget-- == 0) return true;
            expire(keyspace, queue->entries[0]);
        }
    }
    return keyspace_is_freeing(keyspace) && keyspace_free_flushed(keyspace, budget);
}

bool keyspace_tidy(struct keyspace *keyspace, size_t budget) {
    if (keyspace->behind && budget < 2 * keyspace->arrivals) budget = 2 * keyspace->arrivals;
    keyspace->arrivals = 0;
    keyspace->behind = tidy(keyspace, budget);
    return keyspace->behind;
}

void keyspace_adopt(struct keyspace *keyspace, struct keyspace *other) {
    for (unsigned db = 0; db < keyspace->database_count; db++) {
        struct database *ours = &keyspace->databases[db], *theirs = &other->databases[db];
        watch_disturb_database(keyspace, db, true);
        retire_keys(keyspace, ours);
        struct database emptied = *ours;
        ours->keys = theirs->keys;
        ours->expiring = theirs->expiring;
        theirs->keys = emptied.keys;
        theirs->expiring = emptied.expiring;
    }
    keyspace->walk.mark = other->walk.mark;
    keyspace_destroy(other);
}

struct keyspace_counts keyspace_counts(const struct keyspace *keyspace, unsigned db) {
    const struct database *database = &keyspace->databases[db];
    return (struct keyspace_counts){database->keys.count, database->expiring.count};
}

struct entry *keyspace_expiring(const struct keyspace *keyspace, unsigned db, size_t index) {
    return keyspace->databases[db].expiring.entries[index];
}

size_t keyspace_entry_memory(const struct entry *entry) {
    return entry_size(entry->node.key_len) + entry->value.type->memory(&entry->value);
}

struct keyspace_stats *keyspace_stats(struct keyspace *keyspace) {
    return &keyspace->stats;
}
