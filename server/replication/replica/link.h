/* server/replication/replica/link.h: a replica's connection to its source, and what it knows of it.
 *
 *   none -> resting -> connecting -> the handshake -> streaming            It resumes.
 *                                                  -> receiving -> loading -> streaming
 *
 * A failure in any state leads back to resting, and leaves the data as it was. Only a failure that
 * trying again cannot mend leads to stopped. follower.c drives the link, handshake.c talks until
 * PSYNC is granted, and intake.c takes the snapshot and the stream in.
 * This file is beneath them. */
#pragma once

#include "server/base/error.h"
#include "server/net/dialer.h"
#include "server/replication/redis/migration.h"
#include "server/replication/replica/native.h"

enum link_state {
    LINK_NONE, /* This server is not a replica. */
    LINK_STOPPED,
    LINK_RESTING,
    LINK_CONNECTING,
    /* Each of these waits for the answer to one request. */
    LINK_AUTHENTICATING,
    LINK_GREETING,
    LINK_DESCRIBING,
    LINK_ASKING_SETTINGS,
    LINK_ASKING_SYNC,
    LINK_SENDING_TAIL,

    LINK_RECEIVING,
    LINK_LOADING,
    LINK_STREAMING,
};

#define LINK_LESS_HISTORY                                                                          \
    WIRE_LESS_HISTORY "a sync would destroy data that the primary lacks. Promote this server, or " \
                      "give the data up by sending REPLICAOF with FORCE"

enum dialect { DIALECT_CURRENT, DIALECT_VERSION_1, DIALECT_REDIS };

struct link {
    struct node *node;
    struct feeds *feeds;
    struct migration *migration;
    struct native_source native;
    struct questions questions;

    enum link_state state;
    enum dialect dialect; /* Of the latest source that answered. */
    enum consent consent; /* It is used up by the source's first verdict. */
    bool is_on_trial;     /* The setting may be a leftover, so one failure ends the following. */
    bool is_current;      /* The copy has been streamed to, and no full sync has failed since. */
    bool is_vacated;      /* The earlier copy is now only in the data folder. */
    /* Writes by clients up to this journal offset went when a copy replaced the data. */
    uint64_t discarded_offset;
    struct error failure; /* The latest, or "" once the link is up. */
    char refusal[sizeof(struct error) + 64];

    struct dial *dial;
    struct buffer input;
    bool has_more;      /* There is work to do without new input. */
    struct job stepper; /* Does it. */
    bool is_paused;
    unsigned attempts, full_syncs; /* In a row, with no lasting success. */
    bool was_up, began_full_sync;
    uint64_t heard_ms, spoke_ms, changed_ms, retry_ms; /* The loop's time. */

    enum dialect greeted_as;
    bool said_distant, asked_to_resume;
    uint64_t tail_offset;
    /* What PSYNC was granted with. */
    bool is_full_sync;
    struct charter charter;
    uint64_t first_offset;
    struct wire_transfer transfer;
    uint64_t received, load_steps;
    struct history_id followed_id; /* When the link was last up. */
    size_t keys_at_stake; /* The lasting keys here, unless the source is known to be that one. */

    struct history_id redis_id; /* "" without a place in a Redis primary's stream. */
    struct marks marks;         /* Of the source's stream. */
    uint64_t confirmed;
};

struct source *link_source(struct link *link);
/* How far the source's stream has been applied. */
uint64_t link_offset(const struct link *link);
/* How much of a Redis primary's stream is stored here, and had been applied when its filter
 * settings were last found unchanged. 0 while the link is down. */
uint64_t link_checked_offset(const struct link *link);

bool link_has_current_copy(const struct link *link);
/* Whether it is safe for Sentinel to promote this server, and whether it would be any use. */
bool link_may_be_elected(const struct link *link);
bool link_is_promotable(const struct link *link);

/* Sets the gates, and the error for reads, as the state calls for. */
void link_set_gates(struct link *link);
void link_send(struct link *link, enum link_state next, const struct slice *words, size_t count);
void link_start_streaming(struct link *link);
/* Call it when more has been applied. */
void link_note_applied(struct link *link);
/* Tells the source what has been logged, if that is news or if it is `due` anyway. */
void link_confirm(struct link *link, bool due);

/* These close the connection. Those that return false do so for the caller to pass on. */
void link_disconnect(struct link *link, enum link_state next);
__attribute__((format(printf, 2, 3))) bool link_fail(struct link *link, const char *format, ...);
/* Until an operator sends REPLICAOF again. */
bool link_stop(struct link *link, const struct error *why);

/* For data that may differ from the source's. */
void link_disown_copy(struct link *link);
