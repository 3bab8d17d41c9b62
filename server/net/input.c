#include "server/net/input.h"

#include "server/base/log.h"
#include "server/net/output.h"

enum {
    BATCHES_A_TURN = 16,
    STRANGER_ARGUMENTS = 10,
    STRANGER_ARGUMENT_SIZE = 16 * 1024,
    HALTED = SESSION_FINISHED | SESSION_BLOCKED,
};

void input_release(struct connection *connection) {
    struct session *session = &connection->session;
    if (session->input_heir) buffer_move(session->input_heir, &connection->input);
    session->input_heir = NULL;
    buffer_release(&connection->input);
    connection->input_at = 0;
}

static void fail_protocol(struct session *session, const char *why) {
    bool may_be_size = !session->user && strstr(why, "length");
    reply_error(&session->reply, "ERR Protocol error: %s%s", why,
                may_be_size ? " (an unauthenticated client may send only small requests)" : "");
    log_write(LOG_VERBOSE, "Protocol error from %s: %s", session->address, why);
    session->flags |= SESSION_CLOSING;
}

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
    session->reply.limit = output_reply_limit(connection);
    connection->running = true;
    size_t done = dispatcher_run(connection->pool->server.dispatcher, session, requests, count);
    connection->running = false;
    connection_wake(
        session); /* Serving others during a busy script takes its caller off the list. */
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

void input_run_stored(struct connection *connection) {
    struct buffer *input = &connection->input;
    struct slice rest =
        run_input(connection, (struct input){.bytes = {input->data + connection->input_at,
                                                       connection_unread(&connection->session)}});
    connection->input_at = input->len - rest.len;
    /* Moving the rest only once as much has been run keeps the cost linear. */
    if (connection->input_at < rest.len || connection->session.input_heir) return;
    buffer_consume(input, connection->input_at);
    connection->input_at = 0;
    if (input->len == 0 && input->capacity > KEPT_CAPACITY) buffer_release(input);
}

void input_refuse(struct connection *connection, const char *why) {
    struct session *session = &connection->session;
    log_write(LOG_WARNING, "Closing %s: %s", session->address, why);
    connection->pool->server.traffic->input_limit_closes++;
    input_release(connection);
    if (session->flags & SESSION_BLOCKED)
        session_kill(session);
    else
        fail_protocol(session, why);
    connection_wake(session);
}

static bool store_input(struct connection *connection, struct slice bytes) {
    size_t size = connection_unread(&connection->session) + bytes.len;
    if (size > (size_t)connection->pool->server.settings->client_query_buffer_limit) {
        input_refuse(connection, "request is larger than client-query-buffer-limit");
        return false;
    }
    /* An I/O thread's read can arrive late, when the input must stay where it is. */
    if (connection->session.input_heir) {
        struct slice rest = {connection->input.data + connection->input_at, size - bytes.len};
        input_release(connection);
        buffer_append(&connection->input, rest.data, rest.len);
    }
    buffer_append(&connection->input, bytes.data, bytes.len);
    if (!connection->input.failed) return true;
    input_refuse(connection, "out of memory for the request");
    return false;
}

void input_store_late(struct connection *connection) {
    struct buffer *late = &connection->late_input;
    if (late->failed)
        input_refuse(connection, "out of memory for the request");
    else if (late->len > 0 && store_input(connection, buffer_slice(late)))
        connection->has_backlog = true;
    buffer_release(late);
}

void input_end(struct connection *connection, bool is_broken) {
    struct session *session = &connection->session;
    /* A client that only closed its own half still gets its replies. */
    bool may_listen = !is_broken && !(session->flags & (SESSION_BLOCKED | SESSION_REPLICA));
    session->flags |= may_listen ? SESSION_CLOSING : SESSION_KILLED;
    connection_wake(session);
}

void input_take(struct connection *connection, struct input fresh) {
    struct session *session = &connection->session;
    connection->pool->server.traffic->input_bytes += fresh.bytes.len;
    connection->moved_ms = connection->pool->now_ms;
    session->received_us = 0;
    if (connection->running) {
        buffer_append(&connection->late_input, fresh.bytes.data, fresh.bytes.len);
        return;
    }
    if (connection_unread(session) > 0) {
        if (store_input(connection, fresh.bytes)) input_run_stored(connection);
        return;
    }
    struct slice rest = run_input(connection, fresh);
    if (rest.len > 0 && !(session->flags & SESSION_FINISHED)) store_input(connection, rest);
}
