/* server/keyspace/journal.h: the stream of effects that the write log and replicas share.
 *
 * Effects gather in a batch, which is flushed between commands, at least once a turn of the loop.
 * A batch is atomic and stands alone: keyspace_replay takes one whole. Offsets count the bytes
 * since the process started, and one for each time that a copy has replaced the data. */
#pragma once

#include "protocol/buffer.h"
#include "server/base/list.h"

struct journal_subscriber {
    struct list link;
    /* `batch` is borrowed and ends at journal.flushed. With `gap`, memory ran out and effects are
     * missing: the batch is empty, and only a new snapshot can stand in for them. */
    void (*receive)(struct journal_subscriber *subscriber, struct slice batch, bool gap);
    /* Optional. `logged` has moved. Never called during a flush, when some subscribers have yet to
     * receive the batch. */
    void (*logged)(struct journal_subscriber *subscriber);
};

struct journal {
    struct buffer batch;
    uint64_t flushed;
    /* How far the write log has kept its promise, and how far every replica that must be waited
     * for has done the same. The second is UINT64_MAX when there is none. */
    uint64_t logged, replicated;
    /* Replies to writes up to here may be sent. It is the lower of the two above, except that it
     * never moves back. */
    uint64_t acknowledged;
    uint64_t changes; /* Since start; for the save rules. */
    /* A busy script has paused in the middle while other clients are answered. The batch then holds
     * half of its effects, so nothing may flush it, store the keyspace or let keys expire. */
    bool mid_command;
    /* The disk is far behind. Clients' writes wait, and work that journals in bulk should too. */
    bool congested;
    bool is_flushing;
    struct list subscribers;
};

void journal_init(struct journal *journal);
void journal_release(struct journal *journal);

/* The offset after everything emitted so far. A gap counts as one byte. */
static inline uint64_t journal_offset(const struct journal *journal) {
    return journal->flushed + journal->batch.len + journal->batch.failed;
}

/* For storage and for replication, from any callback of the loop. */
void journal_set_logged(struct journal *journal, uint64_t offset);
void journal_set_replicated(struct journal *journal, uint64_t offset);

/* Never call it from inside a command, which may be part of a transaction or a script. */
void journal_flush(struct journal *journal);
