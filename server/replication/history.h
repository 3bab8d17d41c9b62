/* server/replication/history.h: names the state of the data, as a place in a stream of batches.
 *
 * Servers with the same id and offset hold the same data. That rests on one rule: only the process
 * that drew an id adds changes of its own under it. Ids are never stored, so a server that lost
 * the end of its log in a power cut cannot give the same offsets a second meaning. */
#pragma once

#include "server/replication/backlog.h"
#include "server/replication/wire.h"

/* So that a replica can acknowledge offset 0 to say "alive, with nothing to confirm". */
enum { HISTORY_FIRST_OFFSET = 1 };

struct history {
    struct history_id id;
    bool borrowed; /* The id is a primary's. */
    /* Up to `parent_end` this history also goes by the name of the one that it branched from. */
    struct history_id parent;
    uint64_t parent_end; /* 0 without a parent. */

    bool shared; /* Another server has taken part. Until then the backlog holds no bytes. */
    struct backlog backlog;
};

static inline uint64_t history_offset(const struct history *history) {
    return history->backlog.end;
}

/* Begins a history that nobody can resume from, as at start-up, when it must be zeroed. */
void history_restart(struct history *history);
void history_release(struct history *history);
/* For data that came whole from a primary. */
void history_adopt(struct history *history, struct history_id id, uint64_t offset);
/* Goes on under a primary's id, or with NULL under a new one of our own. */
void history_branch(struct history *history, const struct history_id *id);

/* How far a batch moves the offset. */
uint64_t history_span(struct slice batch);
/* Without `keep`, or without memory (false), the backlog is left empty. */
bool history_append(struct history *history, struct slice batch, bool keep);
/* Whether the backlog can bring a server that is at this place up to date. */
bool history_reaches(const struct history *history, struct slice id, uint64_t offset);
