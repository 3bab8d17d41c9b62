/* server/keyspace/watch.h: learning that a key has changed, for WATCH. */
#pragma once

#include "server/keyspace/keyspace.h"

/* One client's watches. Start it with watcher_init. */
struct watcher {
    struct list watches;
    bool disturbed;
};

void watcher_init(struct watcher *watcher);
/* False without memory. */
bool watcher_add(struct watcher *watcher, struct keyspace *keyspace, unsigned db, struct slice key);
/* Whether any of its keys has changed or expired since it was added. */
bool watcher_is_disturbed(struct watcher *watcher, struct keyspace *keyspace);
void watcher_clear(struct watcher *watcher, struct keyspace *keyspace);
