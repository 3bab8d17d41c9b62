#include "server/net/connections.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/machine.h"
#include "server/base/memory.h"
#include "server/net/address.h"
#include "server/net/connection.h"

enum {
    MOST_DEFAULT_IO_THREADS = 7,
    TICKS_A_REVIEW = 10,
    KEPT_ARGUMENT_ROOM = 1 << 20,
    TLS_CLIENT_SIZE = 16 * 1024
};

struct connections {
    struct connection_pool pool;
    /* Replies go out right after the reads, and again before sleeping for what timers did. */
    uv_check_t after_reads;
    uv_prepare_t before_sleep;
    uv_idle_t backlog;
    int open_handles;
    uint64_t acknowledged;         /* When the held connections were last looked at. */
    struct workspace usual, aside; /* A busy script's arguments still point into the first. */
};

/* Calls `step` for those that are listed now, and not for any that it lists again. */
static void take_each(struct list *head, size_t link_offset, void (*step)(struct connection *)) {
    struct list due;
    list_init(&due);
    list_take_all(&due, head);
    while (!list_is_empty(&due))
        step((struct connection *)(void *)((char *)due.next - link_offset));
}

static void attend_all(struct connections *connections) {
    struct connection_pool *pool = &connections->pool;
    if (connections->acknowledged != pool->server.journal->acknowledged) {
        connections->acknowledged = pool->server.journal->acknowledged;
        LIST_FOR_EACH(link, &pool->held) {
            session_wake(&CONTAINER_OF(link, struct connection, in_held)->session);
        }
    }
    take_each(&pool->pending, offsetof(struct connection, in_pending), connection_attend);
    if (pool->threads)
        io_threads_flush(pool->threads, connection_request_limits(pool->server.settings));
}

static void serve_ready(struct connections *connections) {
    take_each(&connections->pool.ready, offsetof(struct connection, in_ready), connection_serve);
}

static void on_backlog(uv_idle_t *handle) {
    serve_ready(handle->data);
}

static void end_turn(struct connections *connections) {
    struct connection_pool *pool = &connections->pool;
    journal_flush(pool->server.journal);
    attend_all(connections);
    if (list_is_empty(&pool->ready) && list_is_empty(&pool->pending))
        uv_idle_stop(&connections->backlog);
    else
        uv_idle_start(&connections->backlog, on_backlog);
}

static void on_after_reads(uv_check_t *handle) {
    end_turn(handle->data);
}

static void on_before_sleep(uv_prepare_t *handle) {
    end_turn(handle->data);
}

/* As in Redis, the main thread counts as one of io-threads. On two cores, others only get in its
 * way; on more, one core is left for the disk's threads and the kernel. */
static size_t count_io_threads(const struct settings *settings) {
    if (settings->io_threads > 0) return (size_t)settings->io_threads - 1;
    size_t cores = machine_usable_cores();
    if (cores <= 2) return 0;
    return cores - 2 < MOST_DEFAULT_IO_THREADS ? cores - 2 : MOST_DEFAULT_IO_THREADS;
}

struct connections *connections_open(const struct connection_needs *needs) {
    uv_loop_t *loop = needs->loop;
    struct connections *connections = memory_allocate(sizeof *connections);
    if (!connections) return NULL;
    struct connection_pool *pool = &connections->pool;
    *pool = (struct connection_pool){
        .server = *needs, .workspace = &connections->usual, .now_ms = clock_unix_ms()};
    size_t threads = count_io_threads(needs->settings);
    if (threads > 0 &&
        !(pool->threads = io_threads_open(loop, threads, &connection_remote_events))) {
        memory_free(connections);
        return NULL;
    }
    if (threads > 0) log_write(LOG_NOTICE, "Sockets are worked by %zu I/O threads", threads);
    list_init(&pool->all);
    list_init(&pool->ready);
    list_init(&pool->pending);
    list_init(&pool->held);
    connections->usual.batch.arguments = connections->usual.batch.unquoted = EMPTY_BUFFER;
    connections->aside.batch.arguments = connections->aside.batch.unquoted = EMPTY_BUFFER;
    uv_check_init(loop, &connections->after_reads);
    uv_prepare_init(loop, &connections->before_sleep);
    uv_idle_init(loop, &connections->backlog);
    connections->after_reads.data = connections->before_sleep.data = connections->backlog.data =
        connections;
    connections->open_handles = 3;
    uv_check_start(&connections->after_reads, on_after_reads);
    uv_prepare_start(&connections->before_sleep, on_before_sleep);
    return connections;
}

static void on_closed(uv_handle_t *handle) {
    struct connections *connections = handle->data;
    if (--connections->open_handles == 0) memory_free(connections);
}

void connections_close(struct connections *connections) {
    if (!connections) return;
    attend_all(connections);
    while (!list_is_empty(&connections->pool.all))
        connection_close(CONTAINER_OF(connections->pool.all.next, struct connection, in_all));
    io_threads_close(connections->pool.threads);
    request_batch_release(&connections->usual.batch);
    request_batch_release(&connections->aside.batch);
    uv_close((uv_handle_t *)&connections->after_reads, on_closed);
    uv_close((uv_handle_t *)&connections->before_sleep, on_closed);
    uv_close((uv_handle_t *)&connections->backlog, on_closed);
}

static void turn_away(const struct connection_needs *server, int fd, bool tls, const char *error) {
    server->traffic->rejected_connections++;
    if (!tls) send(fd, error, strlen(error), MSG_NOSIGNAL);
    close(fd);
}

/* NULL if protected mode lets such a client in. */
static const char *refusal_without_password(const struct settings *settings,
                                            enum address_kind kind) {
    if (settings->protected_mode == PROTECT_FROM_NETWORK && kind >= ADDRESS_PRIVATE)
        return "DENIED Bloomery is in protected mode: it has no password, so it serves only "
               "clients on its own machine. Set requirepass, or, if the network is trusted, set "
               "protected-mode to no.";
    if (settings->protected_mode == PROTECT_FROM_INTERNET && kind == ADDRESS_PUBLIC)
        return "DENIED Bloomery is in protected mode: it has no password, so it serves only "
               "private addresses. Set one with REDIS_PASSWORD in the container's environment or "
               "with --requirepass, or, if the network is trusted, pass --protected-mode no.";
    return NULL;
}

void connections_admit(struct connections *connections, int fd, struct tls *tls) {
    const struct connection_needs *server = &connections->pool.server;
    const struct settings *settings = server->settings;
    if (server->sessions->count >= (size_t)settings->maxclients) {
        turn_away(server, fd, tls, "-ERR max number of clients reached\r\n");
        return;
    }
    /* OpenSSL's buffers for a client are far larger than ours, and cannot be taken back. */
    bool fits = !tls || !memory_is_overdrawn(server->sessions->count * TLS_CLIENT_SIZE);
    struct tls_stream *stream = fits && tls ? tls_accept(tls, fd) : NULL;
    struct connection *connection =
        !tls || stream ? connection_open(&connections->pool, fd, stream) : NULL;
    if (!connection) {
        tls_close(stream);
        turn_away(server, fd, tls, "-OOM no memory for another client\r\n");
        return;
    }
    struct session *session = &connection->session;
    enum address_kind kind = address_describe(fd, session->address, session->local_address);
    if (kind != ADDRESS_UNIX) socket_tune(fd, (int)settings->tcp_keepalive);
    log_write(LOG_VERBOSE, "Accepted %s", session->address);
    const char *refusal = session->user ? refusal_without_password(settings, kind) : NULL;
    if (!refusal) {
        server->traffic->connections++;
        return;
    }
    server->traffic->rejected_connections++;
    reply_error(&session->reply, "%s", refusal);
    session->flags |= SESSION_CLOSING;
}

void connections_tick(struct connections *connections, int64_t now_ms) {
    struct connection_pool *pool = &connections->pool;
    pool->now_ms = now_ms;
    for (size_t left = (pool->server.sessions->count + TICKS_A_REVIEW - 1) / TICKS_A_REVIEW;
         left > 0 && !list_is_empty(&pool->all); left--) {
        struct list *link = pool->all.next;
        list_remove(link);
        list_append(&pool->all, link);
        connection_review(CONTAINER_OF(link, struct connection, in_all));
    }
    if (connections->usual.batch.arguments.capacity > KEPT_ARGUMENT_ROOM)
        request_batch_release(&connections->usual.batch);
}

static int events_now(const struct channel *channel) {
    struct pollfd probe = {.fd = channel->fd,
                           .events = (short)((channel->watched & UV_READABLE ? POLLIN : 0) |
                                             (channel->watched & UV_WRITABLE ? POLLOUT : 0))};
    if (poll(&probe, 1, 0) <= 0) return 0;
    if (probe.revents & (POLLERR | POLLHUP)) return channel->watched;
    return (probe.revents & POLLIN ? UV_READABLE : 0) | (probe.revents & POLLOUT ? UV_WRITABLE : 0);
}

static void poll_each(struct connection_pool *pool) {
    LIST_FOR_EACH(link, &pool->all) {
        struct connection *connection = CONTAINER_OF(link, struct connection, in_all);
        if (connection->running) continue;
        if (list_is_empty(&connection->in_ready))
            connection_on_events(connection, events_now(&connection->channel));
        else
            connection_serve(connection);
    }
}

void connections_serve_aside(struct connections *connections) {
    struct connection_pool *pool = &connections->pool;
    pool->workspace = &connections->aside;
    if (pool->threads) {
        serve_ready(connections);
        io_threads_receive(pool->threads);
    } else {
        poll_each(pool);
    }
    /* The journal holds half a script, so it is not flushed. */
    attend_all(connections);
    pool->workspace = &connections->usual;
}

void connections_stop(struct connections *connections) {
    connections->pool.stopped = true;
}
