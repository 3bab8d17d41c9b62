/* server/replication/state.h: struct replication, for the files of this folder only. */
#pragma once

#include "server/replication/replica/link.h"
#include "server/replication/replication.h"

struct replication {
    struct replication_needs server;

    struct history history;
    struct feeds feeds;
    struct list waits;
    struct link link;

    struct journal_subscriber subscriber;
    uv_timer_t ticker;
    unsigned open_handles;
};

static inline bool replication_is_primary(const struct replication *replication) {
    return replication->link.state == LINK_NONE;
}

/* Takes the role that the settings give now. */
void replication_change_role(struct replication *replication);
/* How many replicas count towards min-replicas-to-write. */
size_t replication_healthy_replicas(const struct replication *replication);

void replication_register_commands(struct replication *replication);
void replication_register_info(struct replication *replication);
