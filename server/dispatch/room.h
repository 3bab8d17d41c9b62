/* server/dispatch/room.h: making room under maxmemory by eviction, without holding up the loop.
 *
 * Commands that may grow the data each evict a little, to keep a sixteenth of the limit free. When
 * an allocation is refused all the same, a search for room begins as a background job:
 *
 *   - Surveying: it adds up what could be evicted, until that is enough or it has seen every key.
 *     If there is too little it ends there, so a request that can never fit evicts nothing.
 *   - Evicting: it drops cached strings until the refused size fits, or none is left.
 *
 * A refused call that has changed nothing waits for the search and is then run once more. Under the
 * policy noeviction all of this does nothing. Only the loop's thread may use it. */
#pragma once

#include "server/base/jobs.h"
#include "server/dispatch/dispatcher.h"
#include "server/values/eviction.h"

/* The fields are for room.c. */
struct room {
    const struct dispatcher_needs *parts;
    struct job job;
    enum { ROOM_IDLE, ROOM_SURVEYING, ROOM_EVICTING } state;
    size_t wanted;       /* The largest refused size. */
    size_t left_to_free; /* While evicting. */
    size_t misses;       /* Samples in a row that had no victim. */
    struct eviction_survey survey;
    int64_t survey_us;        /* What the survey has cost. */
    int64_t trusted_until_us; /* Until then a survey that found too little is not repeated. */
    int64_t rest_until_us;    /* Until then commands do not sample, since the last found nothing. */
    uint64_t changes_before;  /* The journal's count when the present call began. */
    struct list waiting;
};

/* `parts` is borrowed. The room must stay in place until room_release. */
void room_init(struct room *room, const struct dispatcher_needs *parts);
void room_release(struct room *room);

/* Call it before each client's call that may need memory. It takes under a millisecond. */
void room_prepare(struct room *room);

/* Call it when such a call has been answered with an OOM error, which starts at `reply_start`.
 * True if the error has been taken back, and the call will be offered again. */
bool room_retry_refused(struct room *room, struct call *call, size_t reply_start);
