#include "server/dispatch/transaction.h"

#include <stdio.h>

#include "server/base/memory.h"

struct transaction *transaction_of(struct call *call) {
    struct session *session = call->session;
    if (!session->transaction &&
        (session->transaction = memory_allocate(sizeof(struct transaction)))) {
        watcher_init(&session->transaction->watcher);
        session->transaction->queue = EMPTY_BUFFER;
    }
    if (!session->transaction) call_fail_memory(call);
    return session->transaction;
}

void transaction_reset(struct session *session, struct keyspace *keyspace) {
    session->flags &= ~(unsigned)SESSION_IN_MULTI;
    if (!session->transaction) return;
    watcher_clear(&session->transaction->watcher, keyspace);
    buffer_release(&session->transaction->queue);
    memory_free(session->transaction);
    session->transaction = NULL;
}

static void spoil(struct session *session) {
    session->transaction->spoiled = true;
    buffer_release(&session->transaction->queue);
}

int64_t transaction_length(const struct session *session) {
    return session->flags & SESSION_IN_MULTI ? (int64_t)session->transaction->length : -1;
}

void transaction_queue(struct call *call) {
    struct transaction *transaction = call->session->transaction;
    struct buffer *queue = &transaction->queue;
    if (!transaction->spoiled) {
        buffer_append_varint(queue, call->argc);
        for (size_t i = 0; i < call->argc; i++) buffer_append_sized(queue, call->argv[i]);
    }
    bool too_long = queue->len > (size_t)call->settings->client_query_buffer_limit;
    if (too_long || queue->failed || memory_is_overdrawn(queue->len)) {
        if (too_long)
            reply_error(call->reply, "ERR transaction is larger than client-query-buffer-limit");
        else
            call_fail_memory(call);
        spoil(call->session);
        return;
    }
    transaction->length++;
    transaction->flags |= call->command->flags;
    if (call->argc > transaction->longest_argc) transaction->longest_argc = call->argc;
    reply_status(call->reply, "QUEUED");
}

/* Turns the error just replied into an EXECABORT that gives it as the reason. */
static void reword_as_abort(struct reply *reply) {
    if (reply->out.failed) return;
    struct slice error = reply_last_error(reply);
    size_t prefix = strncmp(error.data, "-ERR ", 5) == 0 ? 5 : 1;
    char reason[256];
    snprintf(reason, sizeof reason, "%.*s", (int)(error.len - prefix - 2), error.data + prefix);
    reply->out.len = reply->last_error;
    reply_error(reply, "EXECABORT Transaction discarded because of: %s", reason);
}

void transaction_refuse(struct call *call, const struct command *command) {
    if (!(call->session->flags & SESSION_IN_MULTI)) return;
    if (command && (command->flags & CMD_RUNS_QUEUE)) {
        reword_as_abort(call->reply);
        transaction_reset(call->session, call->keyspace);
    } else {
        spoil(call->session);
    }
}
