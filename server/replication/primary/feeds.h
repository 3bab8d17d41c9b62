/* server/replication/primary/feeds.h: the replicas that this server feeds. They all read one
 * backlog, each at its own place, so a change is held once however many of them lag. */
#pragma once

#include <uv.h>

#include "server/dispatch/session.h"
#include "server/replication/history.h"
#include "server/storage/copies.h"

enum feed_state {
    FEED_HANDSHAKE, /* Before PSYNC; in no list. */
    FEED_AWAITING_CUT,
    FEED_AWAITING_SNAPSHOT,
    FEED_SENDING_SNAPSHOT,
    FEED_STREAMING,
};

/* One replica. It goes with its session, or when it is dropped. */
struct feed {
    struct list link;
    struct feeds *feeds;
    struct session *session;
    struct session_observer observer;
    enum feed_state state;

    /* What REPLCONF has told. */
    bool is_bloomery;
    char host[WIRE_HOST_SIZE];
    int64_t port;

    struct snapshot_request request;
    struct snapshot_source *snapshot;
    uint64_t sent, confirmed;                      /* Offsets in the history. */
    uint64_t heard_ms, written_ms, within_soft_ms; /* The loop's time. */
};

/* Fill in the first five fields, list_init the sixth and zero the rest. */
struct feeds {
    uv_loop_t *loop;
    const struct settings *settings;
    struct storage *storage;
    struct history *history;
    /* Called when a replica has confirmed an offset, or has gone. */
    void (*changed)(struct feeds *feeds);
    struct list all;

    uint64_t full_syncs, resumed_syncs, refused_resumptions, slow_drops;
};

#define FEED_OF(pointer) CONTAINER_OF(pointer, struct feed, link)

/* NULL if the session has none. */
struct feed *feed_find(struct session *session);
/* Finds or makes the session's feed. NULL without memory. */
struct feed *feed_open(struct feeds *feeds, struct session *session);
/* Answers PSYNC, for a replica that is at this place. */
void feed_start(struct feed *feed, struct slice id, uint64_t offset);
void feed_confirm(struct feed *feed, uint64_t offset);

/* Adds a batch to the history, and passes it on. */
void feeds_publish(struct feeds *feeds, struct slice batch);
/* Closes their connections; they come back by themselves. `why` is for the log. */
void feeds_drop_all(struct feeds *feeds, const char *why);
/* Keeps links alive and drops dead ones. Call it several times a second. */
void feeds_tick(struct feeds *feeds);

/* How many replicas have confirmed `offset`, and were heard from in the last `within_ms`. */
size_t feeds_count(const struct feeds *feeds, uint64_t offset, uint64_t within_ms);
/* repl-backlog-size, unless that would crowd out the data. */
uint64_t feeds_backlog_size(const struct feeds *feeds);
