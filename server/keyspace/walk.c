/* Passes over many keys: scans, snapshots' walks, and the freeing of flushed databases. */
#include "server/base/memory.h"
#include "server/keyspace/internal.h"

enum { FREED_AT_ONCE = 256 };

struct scan {
    entry_visitor *visit;
    void *context;
};

static void scan_node(void *context, struct table_node *node) {
    const struct scan *scan = context;
    scan->visit(scan->context, (struct entry *)node);
}

uint64_t keyspace_scan(const struct keyspace *keyspace, unsigned db, uint64_t cursor,
                       entry_visitor *visit, void *context) {
    struct scan scan = {visit, context};
    return table_scan(&keyspace->databases[db].keys, cursor, scan_node, &scan);
}

void keyspace_will_change(struct keyspace *keyspace, struct entry *entry) {
    struct walk *walk = &keyspace->walk;
    if (!walk->visit || entry->walk_mark == walk->mark) return;
    entry->walk_mark = walk->mark;
    walk->visit(walk->context, entry);
}

/* `keyspace` is NULL when its walk must not see the node. */
static void free_node(void *keyspace, struct table_node *node) {
    if (keyspace) keyspace_will_change(keyspace, (struct entry *)node);
    entry_free((struct entry *)node);
}

void retire_keys(struct keyspace *keyspace, struct database *database) {
    expiry_release(&database->expiring);
    bool few = database->keys.count <= FREED_AT_ONCE;
    struct retired_keys *retired = few ? NULL : memory_allocate(sizeof *retired);
    if (retired) {
        *retired = (struct retired_keys){.next = keyspace->retired, .keys = database->keys};
        keyspace->retired = retired;
        table_init(&database->keys, database->keys.key_offset);
    } else {
        table_for_each(&database->keys, free_node, keyspace);
        table_release(&database->keys);
    }
}

bool keyspace_free_flushed(struct keyspace *keyspace, size_t budget) {
    for (struct retired_keys *retired; (retired = keyspace->retired) && budget > 0; budget--) {
        retired->cursor = table_scan(&retired->keys, retired->cursor, free_node,
                                     retired->predates_walk ? NULL : keyspace);
        if (retired->cursor != 0) continue;
        keyspace->retired = retired->next;
        table_release(&retired->keys);
        memory_free(retired);
    }
    return keyspace->retired != NULL;
}

static void mark_node(void *keyspace, struct table_node *node) {
    ((struct entry *)node)->walk_mark = ((struct keyspace *)keyspace)->walk.mark;
}

void keyspace_walk_begin(struct keyspace *keyspace, entry_visitor *visit, void *context) {
    /* Abandoned walks leave entries with older marks, which must not come round again. */
    if (++keyspace->walk.mark == 0) {
        for (unsigned db = 0; db < keyspace->database_count; db++)
            table_for_each(&keyspace->databases[db].keys, mark_node, keyspace);
        keyspace->walk.mark = 1;
    }
    for (struct retired_keys *retired = keyspace->retired; retired; retired = retired->next)
        retired->predates_walk = true;
    keyspace->walk = (struct walk){.visit = visit, .context = context, .mark = keyspace->walk.mark};
}

static void walk_node(void *keyspace, struct table_node *node) {
    keyspace_will_change(keyspace, (struct entry *)node);
}

bool keyspace_walk_step(struct keyspace *keyspace, size_t budget) {
    struct walk *walk = &keyspace->walk;
    if (keyspace_free_flushed(keyspace, budget)) return false;
    for (; walk->db < keyspace->database_count; budget--) {
        if (budget == 0) return false;
        walk->cursor =
            table_scan(&keyspace->databases[walk->db].keys, walk->cursor, walk_node, keyspace);
        walk->db += walk->cursor == 0;
    }
    walk->visit = NULL;
    return true;
}

void keyspace_walk_abandon(struct keyspace *keyspace) {
    keyspace->walk.visit = NULL;
}
