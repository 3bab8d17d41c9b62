/* server/dispatch/tracking.h: tells clients that cache replies when a key has changed.
 *
 * In the usual mode the server remembers which clients have read each key. The first change of the
 * key sends each of them one invalidation, and forgets them until they read it again. In broadcast
 * mode nothing is remembered, and every change of a key with one of the client's prefixes is sent.
 * Keys are known by name alone, whatever their database, as in Redis.
 *
 * A needless invalidation costs only a read, but a missing one leaves a stale "absent" in a cache.
 * So whenever a key cannot be remembered, or has to be forgotten, it is invalidated. */
#pragma once

#include "server/dispatch/pushes.h"

enum tracking_mode { TRACK_ALL, TRACK_OPT_IN, TRACK_OPT_OUT, TRACK_BROADCAST };

/* A changed key is tried against every prefix of a client, so these bound that work. */
enum { TRACKING_MAX_PREFIXES = 256, TRACKING_MAX_PREFIX = 1024 };

/* One client that has tracking on. The CLIENT commands set `no_loop`,
 * `said_caching` and `prefixes`. */
struct tracker {
    struct table_node node;

    enum tracking_mode mode;
    bool no_loop;           /* It is not told of its own changes. */
    bool said_caching;      /* CLIENT CACHING reverses the mode for one command or transaction. */
    struct buffer prefixes; /* Each with its size first. */

    uint64_t redirect_id;     /* 0 if it gets its invalidations itself. */
    struct session *redirect; /* NULL also once that session has closed. */

    struct tracking *tracking;
    struct session *session;
    struct session_observer observer, redirect_observer;
    struct list link;
    uint64_t id; /* The session's. It is the key in tracking.by_id. */
};

struct tracking {
    struct push_limits limits;
    struct keyspace *keyspace;
    struct key_listener listener;
    struct list trackers, broadcasts; /* Each tracker is in one of the two. */
    struct table by_id, keys;
    struct list keys_by_age;
    size_t key_bytes;
};

void tracking_init(struct tracking *tracking, struct keyspace *keyspace, struct push_limits limits);
/* Every session must have been closed. */
void tracking_release(struct tracking *tracking);

/* The session's tracker, which is made if need be, in this mode. `redirect` may be NULL. NULL
 * without memory. It goes by itself when the session closes. */
struct tracker *tracking_start(struct tracking *tracking, struct session *session,
                               enum tracking_mode mode, struct session *redirect);
/* Harmless if tracking is off. */
void tracking_stop(struct session *session);

/* After each call of a session that has a tracker: remembers the keys that it has read. */
void tracking_note_call(const struct call *call);
/* Call it ten times a second. Once nobody is tracking, it frees the keys a part at a time. */
void tracking_tick(struct tracking *tracking);
