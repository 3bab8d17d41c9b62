#include "server/keyspace/watch.h"

#include "server/base/memory.h"
#include "server/keyspace/internal.h"

void watcher_init(struct watcher *watcher) {
    list_init(&watcher->watches);
    watcher->disturbed = false;
}

static struct slice key_of(const struct watched_key *watched) {
    return (struct slice){watched->key, watched->node.key_len};
}

static bool is_latest_watcher(const struct watched_key *watched, const struct watcher *watcher) {
    return !list_is_empty(&watched->waiting) &&
           CONTAINER_OF(watched->waiting.previous, struct watch, of_key)->disturbed ==
               &watcher->disturbed;
}

bool watcher_add(struct watcher *watcher, struct keyspace *keyspace, unsigned db,
                 struct slice key) {
    keyspace_find(keyspace, db, key); /* A key that has already expired must not disturb it. */
    struct table *table = &keyspace->databases[db].watched;
    struct watched_key *watched = (struct watched_key *)table_find(table, key);
    if (watcher->disturbed || (watched && is_latest_watcher(watched, watcher))) return true;
    struct watch *watch = memory_has_room(key.len) ? memory_allocate(sizeof *watch) : NULL;
    if (watch && !watched && (watched = memory_allocate(sizeof *watched + key.len))) {
        watched->db = db;
        list_init(&watched->waiting);
        table_insert(table, &watched->node, key);
    }
    if (!watch || !watched) {
        memory_free(watch);
        return false;
    }
    *watch = (struct watch){.disturbed = &watcher->disturbed, .key = watched};
    list_append(&watcher->watches, &watch->of_watcher);
    list_append(&watched->waiting, &watch->of_key);
    watched->watch_count++;
    return true;
}

bool watcher_is_disturbed(struct watcher *watcher, struct keyspace *keyspace) {
    LIST_FOR_EACH(link, &watcher->watches) {
        const struct watched_key *watched = CONTAINER_OF(link, struct watch, of_watcher)->key;
        keyspace_find(keyspace, watched->db, key_of(watched)); /* Expires it, if it is due. */
    }
    return watcher->disturbed;
}

void watcher_clear(struct watcher *watcher, struct keyspace *keyspace) {
    LIST_FOR_EACH(link, &watcher->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, of_watcher);
        list_remove(&watch->of_key);
        if (--watch->key->watch_count == 0) {
            table_remove(&keyspace->databases[watch->key->db].watched, &watch->key->node);
            memory_free(watch->key);
        }
        memory_free(watch);
    }
    watcher_init(watcher);
}
