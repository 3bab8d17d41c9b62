/* server/net/state.h: a connection and what connections share, for the files of this folder only.
 * All of it belongs to the loop's thread. */
#pragma once

#include "server/net/channel.h"
#include "server/net/holds.h"
#include "server/net/needs.h"
#include "server/net/threads/remote.h"

enum { READ_SIZE = 128 * 1024 };

/* Shared by all connections, so that a request which arrives whole is never copied. */
struct workspace {
    struct request_batch batch;
    char bytes[READ_SIZE];
};

/* What connections share. */
struct connection_pool {
    struct connection_needs server;
    struct io_threads *threads; /* NULL if the loop works the sockets itself. */
    struct workspace *workspace;
    struct list all;
    struct list ready;   /* Have input to run, whatever their sockets say. */
    struct list pending; /* Need connection_attend. */
    struct list held;    /* Their replies wait for the journal to be acknowledged. */
    size_t buffered;     /* The sum of every connection's. */
    int64_t now_ms;      /* Unix time, as of the last tick. */
    bool stopped;        /* Nothing more is run. */
};

struct connection {
    struct session session;
    union {
        struct channel channel;
        struct remote remote; /* With I/O threads. */
    };
    struct connection_pool *pool;
    struct list in_all, in_ready, in_pending, in_held;

    struct buffer input; /* Received and, from `input_at` on, not yet run. */
    size_t input_at;
    /* What an I/O thread delivered during the connection's own busy script, when `input` could
     * neither move nor be run. It is one read at most. */
    struct buffer late_input;
    struct request_progress progress;
    size_t sent;       /* Of session.reply.out. */
    size_t output_was; /* Its length after the last write. */
    struct holds holds;

    size_t buffered; /* The memory in its buffers, when last counted. */

    bool has_backlog; /* `input` may hold whole requests. */
    bool socket_full;
    bool running;         /* In a command now: a busy script's caller must be left alone. */
    int64_t moved_ms;     /* When a byte last went either way. */
    int64_t over_soft_ms; /* Since when its output has been over the soft limit, or 0. */
};

enum { SESSION_FINISHED = SESSION_CLOSING | SESSION_KILLED };
enum { KEPT_CAPACITY = 512 * 1024 }; /* An empty buffer that is larger is freed at once. */

static inline struct connection *connection_of(const struct session *session) {
    return CONTAINER_OF(session, struct connection, session);
}

static inline size_t connection_unsent(const struct session *session) {
    return session->reply.out.len - connection_of(session)->sent;
}

static inline size_t connection_unread(const struct session *session) {
    return connection_of(session)->input.len - connection_of(session)->input_at;
}

static inline void connection_wake(struct session *session) {
    struct connection *connection = connection_of(session);
    list_append_once(&connection->pool->pending, &connection->in_pending);
}

/* What an authenticated client may send. */
static inline struct request_limits connection_request_limits(const struct settings *settings) {
    return (struct request_limits){(size_t)settings->proto_max_multibulk_len,
                                   (size_t)settings->proto_max_bulk_len};
}
