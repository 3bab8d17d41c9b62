#include "server/dispatch/transaction.h"

#include <stdio.h>

#include "server/base/memory.h"
#include "server/dispatch/dispatcher.h"
#include "server/keyspace/watch.h"

struct transaction {
    struct watcher watcher;
    struct buffer queue; /* For each command, its argument count and its sized arguments. */
    size_t length, longest_argc;
    unsigned flags; /* Of all the queued commands. */
    bool spoiled;
};

/* NULL, with an error replied, without memory. */
static struct transaction *transaction_of(struct call *call) {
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

static void cmd_multi(struct call *call) {
    if (call->session->flags & SESSION_IN_MULTI) {
        reply_error(call->reply, "ERR MULTI calls can not be nested");
    } else if (transaction_of(call)) {
        call->session->flags |= SESSION_IN_MULTI;
        reply_ok(call->reply);
    }
}

static void cmd_discard(struct call *call) {
    if (!(call->session->flags & SESSION_IN_MULTI)) {
        reply_error(call->reply, "ERR DISCARD without MULTI");
        return;
    }
    transaction_reset(call->session, call->keyspace);
    reply_ok(call->reply);
}

static void run_queue(struct call *call, const struct transaction *transaction) {
    struct slice *argv = memory_allocate(transaction->longest_argc * sizeof *argv);
    if (!argv) {
        call_fail_memory(call);
        return;
    }
    reply_array(call->reply, transaction->length);
    struct decoder queue = decoder_of(buffer_slice(&transaction->queue));
    while (queue.left > 0) {
        size_t argc = decode_varint(&queue);
        for (size_t i = 0; i < argc; i++) argv[i] = decode_sized(&queue);
        dispatcher_call(call, CALL_IN_TRANSACTION, argv, argc, call->reply);
    }
    memory_free(argv);
}

/* Gates that closed after the commands were queued refuse all of them, not some. */
static const char *gate_error(const struct call *call, unsigned flags) {
    const char *busy = call->dispatcher->gates[GATE_BUSY];
    if (call->session->flags & SESSION_UPSTREAM) return NULL;
    return busy ? busy : dispatcher_gate_error(call->dispatcher, flags);
}

static void reply_aborted(struct reply *reply, const char *reason) {
    reply_error(reply, "EXECABORT Transaction discarded because of: %s", reason);
}

static void cmd_exec(struct call *call) {
    struct session *session = call->session;
    if (!(session->flags & SESSION_IN_MULTI)) {
        reply_error(call->reply, "ERR EXEC without MULTI");
        return;
    }
    struct transaction *transaction = session->transaction;
    const char *refusal = gate_error(call, transaction->flags);
    session->flags &= ~(unsigned)SESSION_IN_MULTI;
    if (transaction->spoiled)
        reply_error(call->reply, "EXECABORT Transaction discarded because of previous errors.");
    else if (refusal)
        reply_aborted(call->reply, refusal);
    else if (watcher_is_disturbed(&transaction->watcher, call->keyspace))
        reply_null_array(call->reply);
    else
        run_queue(call, transaction);
    transaction_reset(session, call->keyspace);
}

/* Turns the error just replied into an EXECABORT that gives it as the reason. */
static void reword_as_abort(struct reply *reply) {
    if (reply->out.failed) return;
    struct slice error = reply_last_error(reply);
    size_t prefix = strncmp(error.data, "-ERR ", 5) == 0 ? 5 : 1;
    char reason[256];
    snprintf(reason, sizeof reason, "%.*s", (int)(error.len - prefix - 2), error.data + prefix);
    reply->out.len = reply->last_error;
    reply_aborted(reply, reason);
}

void transaction_refuse(struct call *call, const struct command *command) {
    if (!(call->session->flags & SESSION_IN_MULTI)) return;
    if (command && command->run == cmd_exec) {
        reword_as_abort(call->reply);
        transaction_reset(call->session, call->keyspace);
    } else {
        spoil(call->session);
    }
}

static void cmd_watch(struct call *call) {
    if (call->session->flags & SESSION_IN_MULTI) {
        reply_error(call->reply, "ERR WATCH inside MULTI is not allowed");
        return;
    }
    struct transaction *transaction = transaction_of(call);
    if (!transaction) return;
    for (size_t i = 1; i < call->argc; i++) {
        if (watcher_add(&transaction->watcher, call->keyspace, call->session->db, call->argv[i]))
            continue;
        transaction->watcher.disturbed = true; /* A key that is not watched may have changed. */
        call_fail_memory(call);
        return;
    }
    reply_ok(call->reply);
}

static void cmd_unwatch(struct call *call) {
    struct transaction *transaction = call->session->transaction;
    if (transaction) watcher_clear(&transaction->watcher, call->keyspace);
    reply_ok(call->reply);
}

enum { CONTROL = CMD_NOT_QUEUED | CMD_NO_SCRIPT | CMD_WHILE_BUSY };

static const struct command commands[] = {
    {"multi", cmd_multi, 1, 1, CONTROL | CMD_FAST, .summary = "Starts a transaction."},
    {"exec", cmd_exec, 1, 1, CONTROL | CMD_GROWS, .summary = "Runs the queued commands."},
    {"discard", cmd_discard, 1, 1, CONTROL | CMD_FAST, .summary = "Drops the queued commands."},
    {"watch", cmd_watch, 2, 0, CMD_NOT_QUEUED | CMD_NO_SCRIPT | CMD_FAST, .keys = {1, -1},
     .syntax = "key [key ...]", .summary = "Makes the next EXEC fail if any of the keys changes."},
    {"unwatch", cmd_unwatch, 1, 1, CMD_NO_SCRIPT | CMD_WHILE_BUSY | CMD_FAST,
     .summary = "Forgets every watched key."},
    {0},
};

const struct command_family transaction_commands = {"transaction", commands};
