/* server/replication/state.h: struct replication,
 * for the top files of this folder and for tests. */
#pragma once

#include "server/replication/primary/tenure.h"
#include "server/replication/replica/link.h"

struct replication {
    struct replication_needs server;

    struct node node;
    struct feeds feeds;
    struct tenure tenure; /* Vacant while the link is in use. */
    struct link link;
    struct list waits;

    struct journal_subscriber subscriber;
    uv_timer_t ticker;
};

/* A candidate counts as one. */
static inline bool replication_is_primary(const struct replication *replication) {
    return replication->link.state == LINK_NONE;
}
