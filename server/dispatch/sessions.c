#include "server/dispatch/sessions.h"

#include <inttypes.h>

#include "server/access/users.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/dispatch/pubsub.h"
#include "server/dispatch/tracking.h"
#include "server/dispatch/transaction.h"

void sessions_init(struct sessions *sessions, const struct settings *settings,
                   struct keyspace *keyspace, struct acl *acl) {
    *sessions = (struct sessions){.settings = settings, .keyspace = keyspace, .acl = acl};
    list_init(&sessions->clients);
}

void sessions_open(struct sessions *sessions, struct session *session,
                   const struct session_host *host) {
    int64_t now_ms = clock_unix_ms();
    *session = (struct session){.reply = {.out = EMPTY_BUFFER, .version = 2},
                                .pushes.out = EMPTY_BUFFER,
                                .user = acl_initial_user(sessions->acl),
                                .filter_defaults = &sessions->settings->filters,
                                .id = ++sessions->last_id,
                                .fd = -1,
                                .created_ms = now_ms,
                                .active_ms = now_ms,
                                .host = host};
    list_init(&session->link);
    list_init(&session->observers);
    if (!host) return;
    list_append(&sessions->clients, &session->link);
    sessions->count++;
}

void sessions_close(struct sessions *sessions, struct session *session) {
    while (!list_is_empty(&session->observers)) {
        struct session_observer *observer =
            CONTAINER_OF(session->observers.next, struct session_observer, link);
        list_remove(&observer->link);
        observer->closed(observer);
    }
    transaction_reset(session, sessions->keyspace);
    list_remove(&session->link);
    sessions->count -= session->host != NULL;
    buffer_release(&session->reply.out);
    buffer_release(&session->pushes.out);
    memory_free(session->name);
    memory_free(session->lib_name);
    memory_free(session->lib_version);
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static void write_flags(const struct session *session, struct buffer *out) {
    static const struct {
        unsigned flag;
        char letter;
    } letters[] = {{SESSION_REPLICA, 'S'}, {SESSION_SUBSCRIBED, 'P'}, {SESSION_IN_MULTI, 'x'},
                   {SESSION_BLOCKED, 'b'}, {SESSION_CLOSING, 'c'},    {SESSION_MONITOR, 'O'}};
    size_t start = out->len;
    for (size_t i = 0; i < sizeof letters / sizeof *letters; i++)
        if (session->flags & letters[i].flag) buffer_append(out, &letters[i].letter, 1);
    if (session->tracker) buffer_append(out, "tB", 1 + (session->tracker->mode == TRACK_BROADCAST));
    if (out->len == start) buffer_append(out, "N", 1);
}

static int64_t seconds_since(int64_t then_ms) {
    return (clock_unix_ms() - then_ms) / 1000;
}

void session_describe(const struct session *session, struct buffer *out) {
    size_t unread = session->host ? session->host->unread(session) : 0;
    size_t unsent = session->host ? session->host->unsent(session) : 0;
    buffer_printf(
        out,
        "id=%" PRIu64 " addr=%s laddr=%s fd=%d name=%s age=%" PRId64 " idle=%" PRId64 " flags=",
        session->id, session->address, session->local_address, session->fd, or_empty(session->name),
        seconds_since(session->created_ms), seconds_since(session->active_ms));
    write_flags(session, out);
    /* Clients' parsers insist on the fields that are always 0 here. */
    buffer_printf(
        out,
        " db=%u sub=%zu psub=%zu ssub=0 multi=%" PRId64 " qbuf=%zu qbuf-free=0 argv-mem=0"
        " multi-mem=0 obl=0 oll=0 omem=%zu tot-mem=%zu events=%s cmd=%s user=%s redir=%" PRId64
        " resp=%d lib-name=%s lib-ver=%s",
        session->db, pubsub_count(session, TOPIC_CHANNEL), pubsub_count(session, TOPIC_PATTERN),
        transaction_length(session), unread, unsent,
        sizeof *session + unread + session->reply.out.capacity, unsent ? "rw" : "r",
        session->last_command ? session->last_command->row.name : "NULL",
        session->user ? session->user->name : "",
        session->tracker ? (int64_t)session->tracker->redirect_id : -1, session->reply.version,
        or_empty(session->lib_name), or_empty(session->lib_version));
}

void session_disconnect(struct session *session, const struct session *caller) {
    if (session == caller)
        session->flags |= SESSION_CLOSING;
    else
        session_kill(session);
}
