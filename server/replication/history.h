/* server/replication/history.h: names the state of the data, as a place in a stream of records.
 *
 * Servers with the same id and offset hold the same data. That rests on one rule: only the process
 * that drew an id adds records of its own under it. A promoted or restarted server draws a new one
 * first, so even one that lost the end of its log cannot give an offset a second meaning. */
#pragma once

#include "persistence/record.h"
#include "server/replication/backlog.h"
#include "server/replication/charter.h"

/* So that a replica can confirm offset 0 to say "alive, with nothing stored yet". */
enum { HISTORY_FIRST_OFFSET = 1 };

struct history {
    struct charter charter;
    bool borrowed; /* Some other process drew the id. */
    bool shared;   /* Another server has taken part. Until then the backlog holds no bytes. */
    struct backlog backlog;
};

static inline uint64_t history_offset(const struct history *history) {
    return history->backlog.end;
}

static inline uint64_t history_span(struct record record) {
    return RECORD_HEADER_SIZE + record.size;
}

/* Begins a history of this family that nobody can resume from. At start-up it must be zeroed. */
void history_restart(struct history *history, uint64_t family);
/* For data that came whole from a primary, or from the data folder. */
void history_adopt(struct history *history, const struct charter *charter, uint64_t offset);
/* Goes on under a new id of this process's own. */
void history_branch(struct history *history);
void history_release(struct history *history);

/* The offset always moves. Without `keep`, or without memory (false), the backlog is left empty. */
bool history_append(struct history *history, struct record record, bool keep);

/* Whether the data has passed through this place. */
bool history_contains(const struct history *history, const struct history_id *id, uint64_t offset);
/* Whether the backlog can bring a server that is at this place up to date. */
bool history_reaches(const struct history *history, const struct history_id *id, uint64_t offset);
