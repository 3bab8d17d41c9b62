/* MULTI, EXEC and WATCH. */
#include "server/dispatch/transaction.h"
#include "server/base/memory.h"
#include "server/commands/families.h"
#include "server/dispatch/dispatcher.h"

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
    /* A queue with a write has been judged as a writer. One with only scripts has not. */
    bool committed = transaction->flags & CMD_WRITE;
    uint64_t writes_before = dispatcher_count_writes(call->dispatcher);
    while (queue.left > 0) {
        size_t argc = decode_varint(&queue);
        for (size_t i = 0; i < argc; i++) argv[i] = decode_sized(&queue);
        committed |= dispatcher_count_writes(call->dispatcher) != writes_before;
        dispatcher_call(call, CALL_IN_TRANSACTION | (committed ? CALL_COMMITTED : 0), argv, argc,
                        call->reply);
    }
    memory_free(argv);
}

static void cmd_exec(struct call *call) {
    struct session *session = call->session;
    if (!(session->flags & SESSION_IN_MULTI)) {
        reply_error(call->reply, "ERR EXEC without MULTI");
        return;
    }
    struct transaction *transaction = session->transaction;
    session->flags &= ~(unsigned)SESSION_IN_MULTI;
    if (transaction->spoiled)
        reply_error(call->reply, "EXECABORT Transaction discarded because of previous errors.");
    else if (watcher_is_disturbed(&transaction->watcher, call->keyspace))
        reply_null_array(call->reply);
    else
        run_queue(call, transaction);
    transaction_reset(session, call->keyspace);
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
    {"exec", cmd_exec, 1, 1, CONTROL | CMD_RUNS_QUEUE | CMD_GROWS,
     .summary = "Runs the queued commands."},
    {"discard", cmd_discard, 1, 1, CONTROL | CMD_FAST, .summary = "Drops the queued commands."},
    {"watch", cmd_watch, 2, 0, CMD_NOT_QUEUED | CMD_NO_SCRIPT | CMD_FAST, .keys = {1, -1},
     .syntax = "key [key ...]", .summary = "Makes the next EXEC fail if any of the keys changes."},
    {"unwatch", cmd_unwatch, 1, 1, CMD_NO_SCRIPT | CMD_WHILE_BUSY | CMD_FAST,
     .summary = "Forgets every watched key."},
    {0},
};

const struct command_family transaction_commands = {"transaction", commands};
