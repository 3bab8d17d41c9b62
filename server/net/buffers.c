#include "server/net/buffers.h"

#include "server/base/memory.h"
#include "server/dispatch/transaction.h"
#include "server/net/input.h"

enum {
    /* Clients may always hold this much between them, so that a server whose data alone is past the
     * ceiling still answers. */
    ALWAYS_BUFFERED = 8 << 20,
    SMALL_BUFFERS = 1024, /* Not worth closing a client for. */
};

/* A replica's output is the replication's to limit. */
void buffers_count(struct connection *connection) {
    const struct session *session = &connection->session;
    size_t now = connection->input.capacity;
    if (!(session->flags & SESSION_REPLICA)) now += session->reply.out.capacity;
    if (connection->pool->threads) now += remote_unsent(&connection->remote);
    if (session->transaction) now += session->transaction->queue.capacity;
    connection->pool->buffered += now - connection->buffered;
    connection->buffered = now;
}

void buffers_release_empty(struct connection *connection) {
    struct buffer *out = &connection->session.reply.out;
    if (connection->input.len == 0) buffer_release(&connection->input);
    if (out->len == 0 && !out->failed) buffer_release(out);
    buffers_count(connection);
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
        input_release(connection);
    } else {
        input_refuse(connection, "out of memory for the request");
    }
    if (session->transaction) buffer_release(&session->transaction->queue);
    buffers_count(connection);
}

static bool clients_hold_too_much(const struct connection_pool *pool) {
    return pool->buffered > ALWAYS_BUFFERED && memory_is_overdrawn(pool->buffered);
}

/* Many clients can overdraw the process though each holds little. Spare room goes first, and then
 * the client that holds the most, which need not be the one that asked last. */
void buffers_shed(struct connection_pool *pool) {
    while (clients_hold_too_much(pool)) {
        struct connection *largest = NULL;
        LIST_FOR_EACH(link, &pool->all) {
            struct connection *connection = CONTAINER_OF(link, struct connection, in_all);
            if (connection->running || (connection->session.flags & SESSION_KILLED)) continue;
            buffers_release_empty(connection);
            if (!largest || connection->buffered > largest->buffered) largest = connection;
        }
        if (!largest || largest->buffered <= SMALL_BUFFERS || !clients_hold_too_much(pool)) return;
        drop_for_memory(largest);
    }
}
