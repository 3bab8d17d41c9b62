#include "server/net/output.h"

#include "server/base/memory.h"

enum {
    SENT_A_TURN = 2 << 20, /* A reader that keeps up could otherwise keep one write going. */
    STRANGER_OUTPUT = 1 << 20,
};

static struct output_limit output_limit_of(const struct connection *connection) {
    const struct session *session = &connection->session;
    if (!session->user) return (struct output_limit){.hard = STRANGER_OUTPUT};
    return connection->pool->server.settings->client_output_buffer_limit[session_class(session)];
}

/* One command can ask for any amount of output, so the limits have to hold while it runs. */
size_t output_reply_limit(const struct connection *connection) {
    size_t hard = (size_t)output_limit_of(connection).hard;
    size_t affordable = connection_unsent(&connection->session) + memory_headroom();
    return connection->sent + (hard > 0 && hard < affordable ? hard : affordable);
}

bool output_is_excessive(struct connection *connection) {
    struct output_limit limit = output_limit_of(connection);
    int64_t size = (int64_t)connection_unsent(&connection->session),
            now_ms = connection->pool->now_ms;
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

void output_send(struct connection *connection) {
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
    if (connection_unsent(session) == 0) {
        out->len = connection->sent = 0;
        if (out->capacity > KEPT_CAPACITY && !(session->flags & SESSION_REPLICA))
            buffer_release(out);
        tell_drained(session);
    } else if (connection->sent / 4 >= connection_unsent(session) &&
               out->len != connection->output_was) {
        /* Only output that keeps growing has to be moved up. */
        buffer_consume(out, connection->sent);
        connection->sent = 0;
    }
    connection->output_was = out->len;
}

bool output_is_flushed(struct connection *connection) {
    return connection_unsent(&connection->session) == 0 &&
           (!connection->pool->threads || remote_is_flushed(&connection->remote));
}
