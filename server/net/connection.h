/* server/net/connection.h: one client's bytes, in and out. Private to this folder.
 *
 * A turn of the loop has two halves. In the first, connection_serve reads and runs requests. Then
 * the journal is flushed, and in the second connection_attend sends replies and closes.
 * With I/O threads the same holds, but bytes come and go by threads/remote.h, not by system calls.
 */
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

extern const struct remote_events connection_remote_events;

/* Takes over `fd` and `tls`, which may be NULL, unless it fails (NULL). */
struct connection *connection_open(struct connection_pool *pool, int fd, struct tls_stream *tls);
/* Its memory lasts at least until the end of the loop's turn. */
void connection_close(struct connection *connection);

void connection_serve(struct connection *connection);
void connection_attend(struct connection *connection);
/* About once a second: applies the time limits, and frees buffers that lie idle. */
void connection_review(struct connection *connection);
/* Reacts to libuv's events for its socket. */
void connection_on_events(struct connection *connection, int events);

/* What an authenticated client may send. */
static inline struct request_limits connection_request_limits(const struct settings *settings) {
    return (struct request_limits){(size_t)settings->proto_max_multibulk_len,
                                   (size_t)settings->proto_max_bulk_len};
}
