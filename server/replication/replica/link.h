/* server/replication/replica/link.h: this server as a replica. link.c keeps the connection and the
 * gates, handshake.c talks until PSYNC is answered, and intake.c takes the snapshot and the stream
 * in. */
#pragma once

#include "persistence/record.h"
#include "server/base/error.h"
#include "server/net/dialer.h"
#include "server/replication/needs.h"
#include "server/replication/primary/feeds.h"

enum link_state {
    LINK_NONE,    /* This server is a primary. */
    LINK_STOPPED, /* A migration cannot go on, and trying again would not help. */
    LINK_RESTING,
    LINK_CONNECTING,
    /* Each of these waits for the answer to one request. */
    LINK_AUTHENTICATING,
    LINK_GREETING,
    LINK_DESCRIBING,
    LINK_ASKING_DEFAULTS,
    LINK_ASKING_SYNC,

    LINK_RECEIVING,
    LINK_LOADING,
    LINK_STREAMING,
};

/* What the keyspace is worth, as a copy of the primary's. */
enum copy_state {
    COPY_NONE,    /* It answers nothing. */
    COPY_DATED,   /* Whole, but behind by an unknown amount: it answers, and is never promoted. */
    COPY_CURRENT, /* Whole, at a known offset that Sentinel can compare with its siblings'. */
};

/* Fill in the first six fields and zero the rest, then call link_init. */
struct link {
    uv_loop_t *loop;
    const struct replication_needs *server;
    struct storage *storage;
    struct dialer *dialer;
    struct feeds *feeds;
    struct migration *migration;

    enum link_state state;
    enum copy_state copy;
    bool from_redis;
    bool relaying; /* The journal is receiving batches that are in the history already. */
    /* Writes by clients up to this journal offset went when a copy replaced the data. */
    uint64_t discarded_offset;
    struct error failure; /* The latest, or "" once the link is up. */
    char refusal[sizeof(struct error) + 64];

    struct dial *dial;
    struct buffer input;
    bool has_more;     /* There is work to do without new input. */
    uv_idle_t stepper; /* Does it. */
    uv_prepare_t confirmer;
    unsigned attempts, full_syncs; /* In a row, with no lasting success. */
    bool was_up, began_full_sync;
    uint64_t heard_ms, spoke_ms, changed_ms, retry_ms; /* The loop's time. */

    struct wire_sync answer; /* To PSYNC. */
    bool asked_to_resume;
    struct wire_transfer transfer;
    uint64_t received;
    struct keyspace *incoming;
    struct snapshot_loader *loader;

    struct record_reader records;
    struct history_id redis_id; /* "" without a place in a Redis primary's stream. */
    /* An offset is confirmed once the write log has the journal offset that it led to. */
    uint64_t confirmed, pending, pending_journal_offset;
};

/* The owner closes the two handles, after link_release. Their `data` is the owner's. */
void link_init(struct link *link);
void link_release(struct link *link);

/* Follows the primary that the settings name now, or none. May be called inside a command. */
void link_retarget(struct link *link);
/* Reconnects, sends heartbeats and notices silence. Call it several times a second. */
void link_tick(struct link *link);
void link_set_gates(struct link *link);
/* For a change that did not come from the primary, and so must not pass under its id. */
void link_note_local_change(struct link *link);
/* How far the primary's stream has been applied. */
uint64_t link_offset(const struct link *link);
/* How much of a Redis primary's stream is stored here, and had been applied when its filter
 * settings were last found unchanged. 0 while the link is down. */
uint64_t audit_offset(const struct link *link);

/* Whether Sentinel may make it the primary. */
bool link_is_promotable(const struct link *link);

/* The rest is for the link's own files. A step takes what it can off the front of *input, and
 * returns true if another step may follow at once. */
bool handshake_step(struct link *link, struct slice *input);
void handshake_begin(struct link *link);
bool intake_step(struct link *link, struct slice *input);
/* Acts on link.answer. */
bool intake_begin(struct link *link);
/* Drops whatever has come and has not been applied. */
void intake_discard(struct link *link);

void link_send(struct link *link, const char *const *words, size_t count);
void link_start_streaming(struct link *link);
/* These two close the connection, and return false. */
__attribute__((format(printf, 2, 3))) bool link_fail(struct link *link, const char *format, ...);
bool link_stop(struct link *link, const struct error *why);
/* For data that may differ from the primary's. */
void link_disown_copy(struct link *link);
