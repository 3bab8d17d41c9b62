#include "server/net/connection.h"

#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/dispatch/transaction.h"

enum {
    BATCHES_A_TURN = 16,
    KEPT_CAPACITY = 512 * 1024,
    HELD_OUTPUT = 256 * 1024, /* With this much waiting for the journal, reading pauses. */
    IDLE_MS = 2000,
    SENT_A_TURN = 2 << 20, /* A reader that keeps up could otherwise keep one write going. */
    /* Clients may always hold this much between them, so that a server whose data alone is past the
     * ceiling still answers. */
    ALWAYS_BUFFERED = 8 << 20,
    SMALL_BUFFERS = 1024, /* Not worth closing a client for. */
    STRANGER_ARGUMENTS = 10,
    STRANGER_ARGUMENT_SIZE = 16 * 1024,
    STRANGER_OUTPUT = 1 << 20,
    FINISHED = SESSION_CLOSING | SESSION_KILLED,
    HALTED = FINISHED | SESSION_BLOCKED,
};

static struct connection *connection_of(const struct session *session) {
    return CONTAINER_OF(session, struct connection, session);
}

static size_t unsent(const struct session *session) {
    return session->reply.out.len - connection_of(session)->sent;
}

static size_t unread(const struct session *session) {
    return connection_of(session)->input.len - connection_of(session)->input_at;
}

/* Its input is left in the socket meanwhile, which slows its client and keeps the requests behind
 * an end of input. */
static bool must_wait(const struct connection *connection) {
    return (connection->session.flags & (SESSION_BLOCKED | SESSION_OPEN_ENDED)) ==
               SESSION_BLOCKED ||
           connection->holds.held >= HELD_OUTPUT;
}

static void enlist(struct list *head, struct list *link) {
    if (list_is_empty(link)) list_append(head, link);
}

static void wake(struct session *session) {
    struct connection *connection = connection_of(session);
    enlist(&connection->pool->pending, &connection->in_pending);
}

static void on_poll(uv_poll_t *handle, int status, int events) {
    struct connection *connection = CONTAINER_OF(handle, struct connection, channel.poll);
    if (status < 0)
        session_kill(&connection->session);
    else
        connection_on_events(connection, events);
}

/* An I/O thread reads once for each wish, so there is none while earlier input waits to be run. */
static void watch(struct connection *connection, bool read, bool write) {
    if (!connection->pool->threads)
        channel_watch(&connection->channel, read, write, on_poll);
    else if (read && (!connection->has_backlog || (connection->session.flags & SESSION_BLOCKED)))
        remote_read(&connection->remote,
                    connection->session.user && unread(&connection->session) == 0);
}

static bool open_socket(struct connection *connection, struct connection_pool *pool, int fd,
                        struct tls_stream *tls) {
    if (pool->threads) return remote_open(&connection->remote, pool->threads, fd, tls);
    if (!channel_open(&connection->channel, pool->server.loop, fd)) return false;
    connection->channel.tls = tls;
    return true;
}

struct connection *connection_open(struct connection_pool *pool, int fd, struct tls_stream *tls) {
    static const struct session_host host = {wake, unsent, unread};
    struct connection *connection = memory_allocate(sizeof *connection);
    if (!connection || !open_socket(connection, pool, fd, tls)) {
        memory_free(connection);
        return NULL;
    }
    sessions_open(pool->server.sessions, &connection->session, &host);
    connection->session.fd = fd;
    connection->pool = pool;
    connection->input = EMPTY_BUFFER;
    connection->moved_ms = pool->now_ms;
    list_append(&pool->all, &connection->in_all);
    list_append(&pool->pending, &connection->in_pending);
    list_init(&connection->in_ready);
    list_init(&connection->in_held);
    return connection;
}

static void release_input(struct connection *connection) {
    struct session *session = &connection->session;
    if (session->input_heir) buffer_move(session->input_heir, &connection->input);
    session->input_heir = NULL;
    buffer_release(&connection->input);
    connection->input_at = 0;
}

static void on_closed(uv_handle_t *handle) {
    memory_free(CONTAINER_OF(handle, struct connection, channel.poll));
}

void connection_close(struct connection *connection) {
    log_write(LOG_VERBOSE, "Closed the connection of %s", connection->session.address);
    sessions_close(connection->pool->server.sessions, &connection->session);
    list_remove(&connection->in_all);
    list_remove(&connection->in_ready);
    list_remove(&connection->in_pending);
    list_remove(&connection->in_held);
    connection->pool->buffered -= connection->buffered;
    release_input(connection);
    if (connection->pool->threads)
        remote_close(&connection->remote);
    else
        channel_close(&connection->channel, on_closed);
}

static struct output_limit output_limit_of(const struct connection *connection) {
    const struct session *session = &connection->session;
    if (!session->user) return (struct output_limit){.hard = STRANGER_OUTPUT};
    return connection->pool->server.settings->client_output_buffer_limit[session_class(session)];
}

static void fail_protocol(struct session *session, const char *why) {
    bool may_be_size = !session->user && strstr(why, "length");
    reply_error(&session->reply, "ERR Protocol error: %s%s", why,
                may_be_size ? " (an unauthenticated client may send only small requests)" : "");
    log_write(LOG_VERBOSE, "Protocol error from %s: %s", session->address, why);
    session->flags |= SESSION_CLOSING;
}

/* One command can ask for any amount of output, so the limits have to hold while it runs. */
static size_t reply_limit_of(const struct connection *connection) {
    size_t hard = (size_t)output_limit_of(connection).hard;
    size_t affordable = unsent(&connection->session) + memory_headroom();
    return connection->sent + (hard > 0 && hard < affordable ? hard : affordable);
}

/* Input to run, whose first `parsed_count` requests an I/O thread has parsed already. */
struct input {
    struct slice bytes;
    const struct request *parsed;
    size_t parsed_count;
};

/* Returns how many whole requests it found at the start of the input, a batch at most. */
static size_t next_batch(struct connection *connection, struct input *input,
                         const struct request **requests) {
    struct session *session = &connection->session;
    if (!session->user) input->parsed_count = 0;
    if (input->parsed_count > 0) {
        *requests = input->parsed;
        return input->parsed_count < REQUEST_BATCH_SIZE ? input->parsed_count : REQUEST_BATCH_SIZE;
    }
    struct request_batch *batch = &connection->pool->workspace->batch;
    struct request_limits limits = {STRANGER_ARGUMENTS, STRANGER_ARGUMENT_SIZE};
    if (session->user) limits = connection_request_limits(connection->pool->server.settings);
    /* One at a time before AUTH, since each may lift the limits for the next. */
    request_parse(batch, &connection->progress, input->bytes, &limits,
                  session->user ? REQUEST_BATCH_SIZE : 1);
    if (batch->count == 0 && batch->error) fail_protocol(session, batch->error);
    *requests = batch->requests;
    return batch->count;
}

/* Runs one batch from the start of *input and moves past it. False if no whole request is there. */
static bool run_batch(struct connection *connection, struct input *input, bool *had_share) {
    struct session *session = &connection->session;
    const struct request *requests;
    size_t count = next_batch(connection, input, &requests);
    if (count == 0) return false;
    session->reply.limit = reply_limit_of(connection);
    connection->running = true;
    size_t done = dispatcher_run(connection->pool->server.dispatcher, session, requests, count);
    connection->running = false;
    wake(session); /* Serving others during a busy script takes its caller off the list. */
    session->reply.limit = 0;
    for (size_t i = 0; i < done; i++) {
        input->bytes.data += requests[i].size;
        input->bytes.len -= requests[i].size;
    }
    if (input->parsed_count > 0) {
        input->parsed += done;
        input->parsed_count -= done;
    }
    *had_share = done < count;
    return true;
}

/* Runs a turn's share of `input`, and returns the rest. */
static struct slice run_input(struct connection *connection, struct input input) {
    const struct session *session = &connection->session;
    bool had_share = false, whole = true;
    for (int i = 0; i < BATCHES_A_TURN && input.bytes.len > 0 && whole && !had_share; i++) {
        if ((session->flags & HALTED) || session->reply.out.failed) break;
        whole = run_batch(connection, &input, &had_share);
    }
    connection->has_backlog = whole && input.bytes.len > 0;
    return input.bytes;
}

static void run_stored_input(struct connection *connection) {
    struct buffer *input = &connection->input;
    struct slice rest =
        run_input(connection, (struct input){.bytes = {input->data + connection->input_at,
                                                       unread(&connection->session)}});
    connection->input_at = input->len - rest.len;
    /* Moving the rest only once as much has been run keeps the cost linear. */
    if (connection->input_at < rest.len || connection->session.input_heir) return;
    buffer_consume(input, connection->input_at);
    connection->input_at = 0;
    if (input->len == 0 && input->capacity > KEPT_CAPACITY) buffer_release(input);
}

static void refuse_input(struct connection *connection, const char *why) {
    struct session *session = &connection->session;
    log_write(LOG_WARNING, "Closing %s: %s", session->address, why);
    connection->pool->server.traffic->input_limit_closes++;
    release_input(connection);
    if (session->flags & SESSION_BLOCKED)
        session_kill(session);
    else
        fail_protocol(session, why);
    wake(session);
}

static bool store_input(struct connection *connection, struct slice bytes) {
    size_t size = unread(&connection->session) + bytes.len;
    if (size > (size_t)connection->pool->server.settings->client_query_buffer_limit) {
        refuse_input(connection, "request is larger than client-query-buffer-limit");
        return false;
    }
    /* An I/O thread's read can arrive late, when the input must stay where it is. */
    if (connection->session.input_heir) {
        struct slice rest = {connection->input.data + connection->input_at, size - bytes.len};
        release_input(connection);
        buffer_append(&connection->input, rest.data, rest.len);
    }
    buffer_append(&connection->input, bytes.data, bytes.len);
    if (!connection->input.failed) return true;
    refuse_input(connection, "out of memory for the request");
    return false;
}

/* A replica's output is the replication's to limit. */
static void count_buffers(struct connection *connection) {
    const struct session *session = &connection->session;
    size_t now = connection->input.capacity;
    if (!(session->flags & SESSION_REPLICA)) now += session->reply.out.capacity;
    if (connection->pool->threads) now += remote_unsent(&connection->remote);
    if (session->transaction) now += session->transaction->queue.capacity;
    connection->pool->buffered += now - connection->buffered;
    connection->buffered = now;
}

static void release_empty_buffers(struct connection *connection) {
    struct buffer *out = &connection->session.reply.out;
    if (connection->input.len == 0) buffer_release(&connection->input);
    if (out->len == 0 && !out->failed) buffer_release(out);
    count_buffers(connection);
}

/* Its memory goes now, although it closes only at the end of the turn. */
static void drop_for_memory(struct connection *connection) {
    struct session *session = &connection->session;
    if (connection->input.capacity < connection->buffered / 2) {
        buffer_release(&session->reply.out);
        connection->sent = 0;
        connection->holds = (struct holds){0};
        session->reply.out.failed = true;
        session_kill(session);
        release_input(connection);
    } else {
        refuse_input(connection, "out of memory for the request");
    }
    if (session->transaction) buffer_release(&session->transaction->queue);
    count_buffers(connection);
}

static bool clients_hold_too_much(const struct connection_pool *pool) {
    return pool->buffered > ALWAYS_BUFFERED && memory_is_overdrawn(pool->buffered);
}

/* Many clients can overdraw the process though each holds little. Spare room goes first, and then
 * the client that holds the most, which need not be the one that asked last. */
static void shed_buffers(struct connection_pool *pool) {
    while (clients_hold_too_much(pool)) {
        struct connection *largest = NULL;
        LIST_FOR_EACH(link, &pool->all) {
            struct connection *connection = CONTAINER_OF(link, struct connection, in_all);
            if (connection->running || (connection->session.flags & SESSION_KILLED)) continue;
            release_empty_buffers(connection);
            if (!largest || connection->buffered > largest->buffered) largest = connection;
        }
        if (!largest || largest->buffered <= SMALL_BUFFERS || !clients_hold_too_much(pool)) return;
        drop_for_memory(largest);
    }
}

static void end_input(struct connection *connection, bool is_broken) {
    struct session *session = &connection->session;
    /* A client that only closed its own half still gets its replies. */
    bool may_listen = !is_broken && !(session->flags & (SESSION_BLOCKED | SESSION_REPLICA));
    session->flags |= may_listen ? SESSION_CLOSING : SESSION_KILLED;
    wake(session);
}

static void take_input(struct connection *connection, struct input fresh) {
    struct session *session = &connection->session;
    connection->pool->server.traffic->input_bytes += fresh.bytes.len;
    connection->moved_ms = connection->pool->now_ms;
    session->received_us = 0;
    if (unread(session) > 0) {
        if (store_input(connection, fresh.bytes)) run_stored_input(connection);
        return;
    }
    struct slice rest = run_input(connection, fresh);
    if (rest.len > 0 && !(session->flags & FINISHED)) store_input(connection, rest);
}

static void read_and_run(struct connection *connection) {
    char *bytes = connection->pool->workspace->bytes;
    ssize_t got = channel_read(&connection->channel, bytes, READ_SIZE);
    if (got > 0) take_input(connection, (struct input){.bytes = {bytes, (size_t)got}});
    if (got < 0) end_input(connection, got == CHANNEL_BROKEN);
}

static void on_remote_input(struct remote *remote, struct slice bytes,
                            const struct request *requests, size_t count) {
    struct connection *connection = CONTAINER_OF(remote, struct connection, remote);
    wake(&connection->session);
    if (connection->pool->stopped || (connection->session.flags & FINISHED)) return;
    take_input(connection, (struct input){bytes, requests, count});
    count_buffers(connection);
    shed_buffers(connection->pool);
}

static void on_remote_ended(struct remote *remote, bool is_broken) {
    end_input(CONTAINER_OF(remote, struct connection, remote), is_broken);
}

static void on_remote_sent(struct remote *remote) {
    struct connection *connection = CONTAINER_OF(remote, struct connection, remote);
    connection->socket_full = false;
    wake(&connection->session);
}

static void on_remote_closed(struct remote *remote) {
    memory_free(CONTAINER_OF(remote, struct connection, remote));
}

const struct remote_events connection_remote_events = {on_remote_input, on_remote_ended,
                                                       on_remote_sent, on_remote_closed};

void connection_serve(struct connection *connection) {
    struct session *session = &connection->session;
    list_remove(&connection->in_ready);
    wake(session);
    if (connection->pool->stopped || (session->flags & FINISHED)) return;
    if (must_wait(connection)) {
        /* Only now, because most clients send nothing while they wait. */
        watch(connection, false, false);
    } else if (connection->has_backlog && !(session->flags & SESSION_BLOCKED)) {
        run_stored_input(connection);
    } else if (!connection->pool->threads) {
        read_and_run(connection);
    }
    count_buffers(connection);
    shed_buffers(connection->pool);
}

void connection_on_events(struct connection *connection, int events) {
    const struct channel *channel = &connection->channel;
    if (events & channel->write_event) {
        connection->socket_full = false;
        wake(&connection->session);
    }
    if ((events & channel->read_event) && list_is_empty(&connection->in_ready))
        connection_serve(connection);
}

static bool output_is_excessive(struct connection *connection) {
    struct output_limit limit = output_limit_of(connection);
    int64_t size = (int64_t)unsent(&connection->session), now_ms = connection->pool->now_ms;
    if (limit.soft == 0 || size <= limit.soft)
        connection->over_soft_ms = 0;
    else if (connection->over_soft_ms == 0)
        connection->over_soft_ms = now_ms;
    return (limit.hard > 0 && size > limit.hard) || memory_is_overdrawn((size_t)size) ||
           (connection->over_soft_ms > 0 &&
            now_ms - connection->over_soft_ms >= limit.soft_seconds * 1000);
}

static void tell_drained(struct session *session) {
    LIST_FOR_EACH(link, &session->observers) {
        struct session_observer *observer = CONTAINER_OF(link, struct session_observer, link);
        if (observer->drained) observer->drained(observer);
    }
}

static void send_output(struct connection *connection) {
    struct session *session = &connection->session;
    struct buffer *out = &session->reply.out;
    struct slice bytes = {out->data + connection->sent, connection->holds.sendable};
    if (bytes.len > SENT_A_TURN) bytes.len = SENT_A_TURN;
    ssize_t sent = connection->pool->threads ? remote_write(&connection->remote, bytes)
                                             : channel_write(&connection->channel, bytes);
    if (sent < 0) {
        session->flags |= SESSION_KILLED;
        return;
    }
    connection->pool->server.traffic->output_bytes += (uint64_t)sent;
    if (sent > 0) connection->moved_ms = connection->pool->now_ms;
    connection->sent += (size_t)sent;
    connection->holds.sendable -= (size_t)sent;
    connection->socket_full = connection->holds.sendable > 0;
    if (unsent(session) == 0) {
        out->len = connection->sent = 0;
        if (out->capacity > KEPT_CAPACITY && !(session->flags & SESSION_REPLICA))
            buffer_release(out);
        tell_drained(session);
    } else if (connection->sent / 4 >= unsent(session) && out->len != connection->output_was) {
        /* Only output that keeps growing has to be moved up. */
        buffer_consume(out, connection->sent);
        connection->sent = 0;
    }
    connection->output_was = out->len;
}

static bool is_flushed(struct connection *connection) {
    return unsent(&connection->session) == 0 &&
           (!connection->pool->threads || remote_is_flushed(&connection->remote));
}

void connection_attend(struct connection *connection) {
    struct connection_pool *pool = connection->pool;
    struct session *session = &connection->session;
    list_remove(&connection->in_pending);
    if (connection->running) return;
    holds_update(&connection->holds, unsent(session), session->write_offset,
                 pool->server.journal->acknowledged);
    bool lost_replies = session->reply.out.failed;
    if (connection->holds.sendable > 0 && !lost_replies && !connection->socket_full &&
        !(session->flags & SESSION_KILLED))
        send_output(connection);
    if (lost_replies || (unsent(session) > 0 && output_is_excessive(connection))) {
        log_write(
            LOG_WARNING,
            "Closing %s: its replies passed client-output-buffer-limit or the memory there is",
            session->address);
        pool->server.traffic->output_limit_closes++;
        session->flags |= SESSION_KILLED;
    }
    if (unsent(session) == 0) connection->over_soft_ms = 0;
    bool closing = session->flags & SESSION_CLOSING;
    if ((session->flags & SESSION_KILLED) || (closing && is_flushed(connection))) {
        connection_close(connection);
        return;
    }
    count_buffers(connection);
    if (connection->holds.count > 0)
        enlist(&pool->held, &connection->in_held);
    else
        list_remove(&connection->in_held);
    bool reads = !closing && !must_wait(connection);
    watch(connection, reads, connection->socket_full);
    bool has_work = (connection->has_backlog && !(session->flags & SESSION_BLOCKED)) ||
                    (!pool->threads && channel_has_buffered(&connection->channel));
    if (has_work && reads) enlist(&pool->ready, &connection->in_ready);
}

void connection_review(struct connection *connection) {
    struct session *session = &connection->session;
    if (connection->over_soft_ms > 0) wake(session);
    int64_t last_ms =
        connection->moved_ms > session->active_ms ? connection->moved_ms : session->active_ms;
    int64_t idle_ms = connection->pool->now_ms - last_ms;
    if (idle_ms >= IDLE_MS) release_empty_buffers(connection);

    int64_t timeout = connection->pool->server.settings->timeout;
    bool waits_on_us = (session->flags & (SESSION_BLOCKED | SESSION_SUBSCRIBED | SESSION_REPLICA |
                                          SESSION_MONITOR)) ||
                       !list_is_empty(&connection->in_held);
    if (timeout > 0 && idle_ms > timeout * 1000 && !waits_on_us) session_kill(session);
}
