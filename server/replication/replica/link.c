#include "server/replication/replica/link.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/replication/redis/migration.h"

enum {
    READ_SIZE = 512 * 1024,
    KEPT_INPUT = 4 * READ_SIZE,
    SECOND_MS = 1000,
    LONGEST_REST_MS = 60 * SECOND_MS,
    STABLE_MS = 60 * SECOND_MS,
};

static const struct primary_address *primary(const struct link *link) {
    return &link->server->settings->replicaof;
}

static void tell(const struct link *link, enum log_level level, const char *what, const char *why) {
    log_write(level, "The link to the primary %s:%" PRId64 " %s%s.", primary(link)->host,
              primary(link)->port, what, why);
}

static const char *reason_not_to_answer(const struct link *link) {
    if (link->state == LINK_NONE || link->state == LINK_STREAMING) return NULL;
    if (link->state == LINK_STOPPED) return link->refusal;
    if (link->copy == COPY_NONE)
        return "LOADING This replica has no complete copy of its primary's data yet";
    if (link->server->settings->replica_serve_stale_data) return NULL;
    return "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.";
}

void link_set_gates(struct link *link) {
    const struct replication_needs *server = link->server;
    bool follows = link->state != LINK_NONE;
    keyspace_set_follower(server->keyspace, follows);
    gates_set(server->gates, GATE_READ_ONLY,
              follows ? "READONLY You can't write against a read only replica." : NULL);
    gates_set(server->gates, GATE_NO_DATA, reason_not_to_answer(link));
}

uint64_t link_offset(const struct link *link) {
    const struct source *redis = migration_source(link->migration);
    return link->from_redis ? redis->kind->offset(redis) : history_offset(link->feeds->history);
}

uint64_t audit_offset(const struct link *link) {
    if (link->state != LINK_STREAMING || !storage_adoption_is_saved(link->storage)) return 0;
    uint64_t checked = migration_checked_offset(link->migration);
    return checked < link->confirmed ? checked : link->confirmed;
}

static void disconnect(struct link *link, enum link_state next) {
    if (link->state == LINK_STREAMING) link->changed_ms = uv_now(link->loop);
    link->dialer->close(link->dial);
    link->dial = NULL;
    link->has_more = false;
    uv_idle_stop(&link->stepper);
    uv_prepare_stop(&link->confirmer);
    intake_discard(link);
    buffer_release(&link->input);
    link->state = next;
    link_set_gates(link);
}

/* The words may be the primary's, and they go into INFO. True if they are new. */
static bool note_failure(struct link *link, struct error why) {
    for (char *letter = why.text; *letter; letter++)
        if (iscntrl((unsigned char)*letter)) *letter = ' ';
    bool is_new = strcmp(why.text, link->failure.text) != 0;
    link->failure = why;
    return is_new;
}

/* Each full sync costs the primary a snapshot, so those that keep failing come ever more rarely. */
static uint64_t rest_ms(const struct link *link) {
    if (!link->began_full_sync || link->full_syncs < 2) return link->attempts > 3 ? SECOND_MS : 0;
    return link->full_syncs < 8 ? (uint64_t)SECOND_MS << (link->full_syncs - 2) : LONGEST_REST_MS;
}

bool link_fail(struct link *link, const char *format, ...) {
    struct error why;
    va_list args;
    va_start(args, format);
    vsnprintf(why.text, sizeof why.text, format, args);
    va_end(args);
    if (note_failure(link, why)) tell(link, LOG_WARNING, "is down: ", link->failure.text);
    link->retry_ms = uv_now(link->loop) + rest_ms(link);
    disconnect(link, LINK_RESTING);
    return false;
}

void link_disown_copy(struct link *link) {
    link->copy = COPY_NONE;
    link->redis_id.text[0] = '\0';
    storage_forget_copy(link->storage);
    feeds_drop_all(link->feeds, "this server's own copy may differ from its primary's");
    history_restart(link->feeds->history);
}

void link_note_local_change(struct link *link) {
    link_disown_copy(link);
    link_fail(link, "this copy has a change that is not the primary's");
}

bool link_stop(struct link *link, const struct error *why) {
    note_failure(link, *why);
    tell(link, LOG_WARNING, "is closed, and the migration has stopped: ", link->failure.text);
    snprintf(link->refusal, sizeof link->refusal, "MASTERDOWN The migration has stopped: %s",
             link->failure.text);
    link_disown_copy(link);
    disconnect(link, LINK_STOPPED);
    return false;
}

/* Without memory nothing is sent, and the silence ends the link in due course. */
void link_send(struct link *link, const char *const *words, size_t count) {
    struct reply request = {.out = EMPTY_BUFFER, .version = 2};
    reply_array(&request, count);
    for (size_t i = 0; i < count; i++) reply_string(&request, words[i]);
    if (!request.out.failed) link->dialer->send(link->dial, buffer_slice(&request.out));
    buffer_release(&request.out);
    link->spoke_ms = uv_now(link->loop);
}

static void send_confirmation(struct link *link) {
    char offset[INTEGER_TEXT_SIZE + 1];
    snprintf(offset, sizeof offset, "%" PRIu64, link->confirmed);
    link_send(link, (const char *[]){"REPLCONF", "ACK", offset}, 3);
}

static bool copy_is_stored(const struct link *link) {
    return !link->server->settings->appendonly || storage_adoption_is_saved(link->storage);
}

/* A Redis primary's other replicas could not follow. And a copy that is only in memory would go
 * with the next restart, after which the other replicas would give up theirs too. */
bool link_is_promotable(const struct link *link) {
    return link->copy == COPY_CURRENT && !link->from_redis && copy_is_stored(link);
}

static bool pending_is_stored(const struct link *link) {
    return link->server->journal->logged >= link->pending_journal_offset && copy_is_stored(link);
}

/* True if more has been stored since the last call. */
static bool advance_confirmed(struct link *link) {
    uint64_t before = link->confirmed;
    while (link->confirmed != link_offset(link) && pending_is_stored(link)) {
        link->confirmed = link->pending;
        link->pending = link_offset(link);
        link->pending_journal_offset = journal_offset(link->server->journal);
    }
    return link->confirmed != before;
}

static void on_confirm(uv_prepare_t *handle) {
    struct link *link = CONTAINER_OF(handle, struct link, confirmer);
    if (advance_confirmed(link)) send_confirmation(link);
}

void link_start_streaming(struct link *link) {
    link->state = LINK_STREAMING;
    link->copy = COPY_CURRENT;
    link->was_up = true;
    link->changed_ms = uv_now(link->loop);
    link->attempts = 0;
    link->failure.text[0] = '\0';
    link->confirmed = link->pending = link->pending_journal_offset = 0;
    link_set_gates(link);
    uv_prepare_start(&link->confirmer, on_confirm);
    advance_confirmed(link);
    send_confirmation(link); /* Redis may hold its stream back until it gets one. */
    tell(link, LOG_NOTICE, link->answer.full ? "is up, after a full sync" : "has resumed", "");
}

static void on_step(uv_idle_t *handle);

static void work(struct link *link) {
    /* The history must be up to date first, and a stray change in it ends the connection. */
    journal_flush(link->server->journal);
    if (!link->dial) return;
    link->has_more = false;
    struct slice input = buffer_slice(&link->input);
    for (bool again = true; again;)
        again = (link->state < LINK_RECEIVING ? handshake_step : intake_step)(link, &input);
    if (!link->dial) return;

    buffer_consume(&link->input, link->input.len - input.len);
    if (link->input.len == 0 && link->input.capacity > KEPT_INPUT) buffer_release(&link->input);
    link->dialer->pause(link->dial, link->has_more);
    if (link->has_more)
        uv_idle_start(&link->stepper, on_step);
    else
        uv_idle_stop(&link->stepper);
}

static void on_step(uv_idle_t *handle) {
    struct link *link = CONTAINER_OF(handle, struct link, stepper);
    link->heard_ms = uv_now(link->loop); /* The silence is ours. */
    work(link);
}

static void on_readable(void *context) {
    struct link *link = context;
    char *room = buffer_reserve(&link->input, READ_SIZE);
    if (!room) {
        link_fail(link, "out of memory");
        return;
    }
    size_t size = link->dialer->receive(link->dial, room, READ_SIZE);
    if (size == 0) return;
    link->input.len += size;
    link->heard_ms = uv_now(link->loop);
    work(link);
}

static void on_connected(void *context) {
    handshake_begin(context);
}

static void on_failed(void *context, const char *why) {
    link_fail(context, "%s", why);
}

static void dial(struct link *link) {
    static const struct dial_events events = {on_connected, on_readable, on_failed};
    link->state = LINK_CONNECTING;
    link->attempts++;
    link->began_full_sync = false;
    link->heard_ms = uv_now(link->loop);
    link->dial = link->dialer->open(link->dialer, primary(link)->host, (int)primary(link)->port,
                                    &events, link);
    if (!link->dial) link_fail(link, "out of memory");
}

static void watch_migration(struct link *link) {
    struct error error;
    enum migration_verdict verdict = migration_watch(link->migration, &error);
    if (verdict == MIGRATION_CHANGED && link->state == LINK_STREAMING) link_disown_copy(link);
    if (verdict != MIGRATION_UNCHANGED) link_fail(link, "%s", error.text);
}

void link_tick(struct link *link) {
    uint64_t now_ms = uv_now(link->loop);
    if (link->state == LINK_RESTING && now_ms >= link->retry_ms) dial(link);
    if (link->from_redis && link->state >= LINK_RECEIVING) watch_migration(link);
    if (!link->dial) return;
    if (link->state == LINK_STREAMING && now_ms - link->changed_ms > STABLE_MS)
        link->full_syncs = 0;

    if ((now_ms - link->heard_ms) / SECOND_MS > (uint64_t)link->server->settings->repl_timeout) {
        link_fail(link, "the primary has been silent for repl-timeout");
    } else if (now_ms - link->spoke_ms >= SECOND_MS && link->state == LINK_STREAMING) {
        send_confirmation(link);
    } else if (now_ms - link->spoke_ms >= SECOND_MS && link->state == LINK_LOADING) {
        link->dialer->send(link->dial, SLICE("\n"));
        link->spoke_ms = now_ms;
    }
}

static void become_primary(struct link *link) {
    if (link->copy == COPY_NONE)
        log_write(LOG_WARNING, "Now a primary, without a complete copy of the former one's data.");
    else
        log_write(LOG_NOTICE, "Now a primary.");
    link->copy = COPY_NONE;
    storage_forget_copy(link->storage);
    if (!link->feeds->history->borrowed) return;
    history_branch(link->feeds->history, NULL);
    feeds_drop_all(link->feeds, "it must learn this server's new replication id");
}

void link_retarget(struct link *link) {
    bool followed = link->state != LINK_NONE, follows = *primary(link)->host != '\0';
    disconnect(link, follows ? LINK_RESTING : LINK_NONE);
    migration_reset(link->migration);
    if (link->from_redis && link->copy == COPY_CURRENT) link->copy = COPY_DATED;
    link->from_redis = false;
    link->redis_id.text[0] = link->failure.text[0] = '\0';
    link->attempts = link->full_syncs = 0;
    if (!followed) link->was_up = false;
    if (follows) {
        feeds_drop_all(link->feeds, "this server has a new primary");
        tell(link, LOG_NOTICE, "is being opened", "");
        dial(link);
    } else if (followed) {
        become_primary(link);
    }
}

void link_init(struct link *link) {
    link->input = EMPTY_BUFFER;
    link->records.resize = memory_resize;
    uv_idle_init(link->loop, &link->stepper);
    uv_prepare_init(link->loop, &link->confirmer);
    if (*primary(link)->host == '\0')
        storage_forget_copy(link->storage);
    else if (storage_holds_copy(link->storage))
        link->copy = COPY_DATED;
    link_retarget(link);
}

void link_release(struct link *link) {
    disconnect(link, LINK_STOPPED);
    gates_set(link->server->gates, GATE_NO_DATA, NULL);
}
