#include "server/dispatch/dispatcher.h"

#include "server/access/acl.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/dispatch/metrics.h"
#include "server/dispatch/transaction.h"
#include "server/values/eviction.h"

enum {
    TIME_SHARE_US = 1000,
    OUTPUT_SHARE = 1 << 20,
    LONG_RUN = 12, /* Requests on one key that overlap their cache misses without help. */
    HALTED = SESSION_BLOCKED | SESSION_FLUSHING | SESSION_CLOSING | SESSION_KILLED,
    UNFUSABLE = SESSION_IN_MULTI | SESSION_SILENT | SESSION_SKIP_NEXT | SESSION_UPSTREAM,
};

struct dispatcher *dispatcher_create(struct keyspace *keyspace, struct journal *journal,
                                     const struct settings *settings, struct acl *acl,
                                     struct monitor *monitor) {
    struct dispatcher *dispatcher = memory_allocate(sizeof *dispatcher);
    if (!dispatcher) return NULL;
    dispatcher->keyspace = keyspace;
    dispatcher->journal = journal;
    dispatcher->settings = settings;
    dispatcher->acl = acl;
    dispatcher->monitor = monitor;
    list_init(&dispatcher->sessions);
    return dispatcher;
}

void dispatcher_destroy(struct dispatcher *dispatcher) {
    memory_free(dispatcher);
}

void dispatcher_open_session(struct dispatcher *dispatcher, struct session *session,
                             const struct session_host *host) {
    int64_t now_ms = clock_unix_ms();
    *session = (struct session){.reply = {.out = EMPTY_BUFFER, .version = 2},
                                .user = acl_initial_user(dispatcher->acl),
                                .filter_defaults = &dispatcher->settings->filters,
                                .id = ++dispatcher->last_session_id,
                                .fd = -1,
                                .created_ms = now_ms,
                                .active_ms = now_ms,
                                .host = host};
    list_init(&session->link);
    list_init(&session->observers);
    if (!host) return;
    list_append(&dispatcher->sessions, &session->link);
    dispatcher->session_count++;
}

void dispatcher_close_session(struct dispatcher *dispatcher, struct session *session) {
    while (!list_is_empty(&session->observers)) {
        struct session_observer *observer =
            CONTAINER_OF(session->observers.next, struct session_observer, link);
        list_remove(&observer->link);
        observer->closed(observer);
    }
    transaction_reset(session, dispatcher->keyspace);
    list_remove(&session->link);
    dispatcher->session_count -= session->host != NULL;
    buffer_release(&session->reply.out);
    memory_free(session->name);
    memory_free(session->lib_name);
    memory_free(session->lib_version);
}

const char *dispatcher_gate_error(const struct dispatcher *dispatcher, unsigned flags) {
    if ((flags & (CMD_READ | CMD_WRITE)) && dispatcher->gates[GATE_NO_DATA])
        return dispatcher->gates[GATE_NO_DATA];
    for (int gate = GATE_READ_ONLY; (flags & CMD_WRITE) && gate < GATES; gate++)
        if (dispatcher->gates[gate]) return dispatcher->gates[gate];
    return NULL;
}

static void fail_unknown(struct call *call) {
    if (call->origin & CALL_IN_SCRIPT) {
        reply_error(call->reply, "ERR Unknown Redis command called from script");
        return;
    }
    /* A web page can make a browser send HTTP here, and its body would run as commands. */
    if (slice_is(call->argv[0], "post") || slice_is(call->argv[0], "host:")) {
        log_write(LOG_WARNING, "Closing %s, which sent HTTP", call->session->address);
        session_kill(call->session);
    }
    struct buffer shown = EMPTY_BUFFER;
    for (size_t i = 1; i < call->argc && shown.len < 128 && !shown.failed; i++)
        buffer_printf(&shown, "'%.*s' ", SLICE_PRINTF(call->argv[i]));
    reply_error(call->reply, "ERR unknown command '%.*s', with args beginning with: %s",
                SLICE_PRINTF(call->argv[0]), shown.len ? shown.data : "");
    buffer_release(&shown);
}

/* False, with an error replied, unless the request is a whole command and fits its arity. */
static bool is_well_formed(struct call *call, const struct command_entry *command) {
    bool unknown_subcommand = command->is_container && call->argc > 1;
    if (unknown_subcommand && (call->origin & CALL_IN_SCRIPT)) {
        fail_unknown(call);
    } else if (unknown_subcommand) {
        char name[COMMAND_NAME_SIZE];
        command_name_in_capitals(command, name);
        reply_error(call->reply, "ERR unknown subcommand '%.*s'. Try %s HELP.",
                    SLICE_PRINTF(call->argv[1]), name);
    } else if (call->argc >= (size_t)command->row.min_argc &&
               (command->row.max_argc == 0 || call->argc <= (size_t)command->row.max_argc)) {
        return true;
    } else if (call->origin & CALL_IN_SCRIPT) {
        reply_error(call->reply, "ERR Wrong number of args calling Redis command from script");
    } else {
        call_fail_arity(call);
    }
    return false;
}

/* Why this is not the time or the place for the command, or NULL. */
static const char *objection(const struct call *call) {
    unsigned flags = call->command->flags;
    const char *busy = call->dispatcher->gates[GATE_BUSY];
    if (call->origin & CALL_IN_SCRIPT) {
        if (flags & CMD_NO_SCRIPT) return "ERR This Redis command is not allowed from script";
        if ((flags & CMD_WRITE) && (call->origin & CALL_READ_ONLY))
            return "ERR Write commands are not allowed from read-only scripts.";
    } else if (busy && !(flags & CMD_WHILE_BUSY)) {
        return busy;
    } else if ((flags & CMD_NO_MULTI) && (call->session->flags & SESSION_IN_MULTI)) {
        return "ERR Command not allowed inside a transaction";
    }
    return dispatcher_gate_error(call->dispatcher, flags);
}

/* False, with an error replied, if the call may not run. */
static bool admit(struct call *call, const struct command_entry *command) {
    const struct session *session = call->session;
    unsigned flags = command->row.flags;
    if (session->flags & SESSION_UPSTREAM) return true;
    if (!(flags & CMD_NO_AUTH)) {
        if (!session->user) {
            reply_error(call->reply, "NOAUTH Authentication required.");
            return false;
        }
        if (!acl_permits(call->dispatcher->acl, call, command)) return false;
    }
    if ((session->flags & SESSION_SUBSCRIBED) && session->reply.version == 2 && !call->origin &&
        !(flags & CMD_WHILE_SUBSCRIBED)) {
        reply_error(call->reply,
                    "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT "
                    "/ RESET are allowed in this context",
                    command->row.name);
        return false;
    }
    const char *error = objection(call);
    if (error) reply_error(call->reply, "%s", error);
    return !error;
}

static void count_error(const struct call *call) {
    struct slice error = reply_last_error(call->reply);
    call->dispatcher->stats.error_replies++;
    if (error.len > 0) monitor_error(call->dispatcher->monitor, error);
}

/* Binds the call to its command, and accounts for a refusal. */
static bool prepare(struct call *call, struct command_entry *command) {
    if (!command) {
        fail_unknown(call);
        count_error(call);
        return false;
    }
    call->command = &command->row;
    call->context = command->context;
    if (is_well_formed(call, command) && admit(call, command)) return true;
    command->stats.rejected++;
    count_error(call);
    return false;
}

/* Runs the call itself, or with `items` the whole run of `count` requests that it starts. */
static void execute(struct call *call, struct command_entry *command, const struct slice *items,
                    size_t count) {
    const struct buffer *out = &call->reply->out;
    size_t start = out->len;
    if (items)
        command->row.run_fused(call, items, count);
    else
        command->row.run(call);
    command->stats.calls += count;
    call->dispatcher->stats.commands += count;
    if (start < out->len && out->data[start] == '-') {
        command->stats.failed++;
        count_error(call);
    }
    /* Even a write that changed nothing may rest on another client's, which is not logged yet. */
    if (command->row.flags & CMD_WRITE)
        call->session->write_offset = journal_offset(call->dispatcher->journal);
}

void dispatcher_call(struct call *outer, unsigned origin, const struct slice *argv, size_t argc,
                     struct reply *reply) {
    struct call call = *outer;
    call.argv = argv;
    call.argc = argc;
    call.reply = reply;
    call.origin |= origin;
    struct command_entry *command = dispatcher_resolve(call.dispatcher, argv, argc);
    if (prepare(&call, command)) execute(&call, command, NULL, 1);
}

/* One session's turn at a batch of requests. */
struct pipeline {
    struct call call;
    const struct request *requests;
    size_t count, prefetched;
    int64_t now_us; /* Steady. One command's end is the next one's start, to read it only once. */
};

static bool continues_run(const struct request *first, const struct request *request) {
    return request->argc == 3 && slice_equals(request->argv[1], first->argv[1]) &&
           slice_equals(request->argv[0], first->argv[0]);
}

/* Gathers the items of the requests from `at` on that can be answered in one go. */
static size_t gather_run(const struct pipeline *pipeline, size_t at, struct slice *items) {
    const struct request *first = &pipeline->requests[at];
    size_t length = 1;
    items[0] = first->argv[2];
    for (; at + length < pipeline->count && continues_run(first, first + length); length++)
        items[length] = first[length].argv[2];
    return length;
}

static void prefetch_from(struct pipeline *pipeline, size_t at) {
    size_t count = pipeline->count - at < TABLE_GUESSES ? pipeline->count - at : TABLE_GUESSES;
    pipeline->prefetched = at + count;
    pipeline->call.command->prefetch(&pipeline->call, pipeline->requests + at, count);
}

static void account_time(struct pipeline *pipeline, struct command_entry *command, size_t count) {
    const struct call *call = &pipeline->call;
    const struct settings *settings = call->settings;
    int64_t started_us = pipeline->now_us;
    pipeline->now_us = clock_steady_us();
    int64_t micros = pipeline->now_us - started_us;
    command->stats.micros += (uint64_t)micros;
    if (count > 1) micros /= (int64_t)count;
    if ((settings->slowlog_log_slower_than >= 0 && micros >= settings->slowlog_log_slower_than) ||
        (settings->latency_monitor_threshold > 0 &&
         micros / 1000 >= settings->latency_monitor_threshold))
        monitor_slow_call(call->dispatcher->monitor, call, micros);
}

/* Returns how many requests were answered. */
static size_t run_next(struct pipeline *pipeline, size_t at) {
    struct call *call = &pipeline->call;
    struct session *session = call->session;
    call->argv = pipeline->requests[at].argv;
    call->argc = pipeline->requests[at].argc;
    struct command_entry *command = dispatcher_resolve(call->dispatcher, call->argv, call->argc);
    if (command) session->last_command = command;
    if (!prepare(call, command)) {
        transaction_refuse(call, command ? &command->row : NULL);
        return 1;
    }
    unsigned flags = command->row.flags;
    if ((session->flags & SESSION_IN_MULTI) && !(flags & CMD_NOT_QUEUED)) {
        transaction_queue(call);
        return 1;
    }

    struct slice items[REQUEST_BATCH_SIZE];
    bool fusable = command->row.run_fused && !(session->flags & UNFUSABLE);
    size_t count = fusable ? gather_run(pipeline, at, items) : 1;
    if (command->row.prefetch && count < LONG_RUN && at >= pipeline->prefetched)
        prefetch_from(pipeline, at);
    if ((flags & CMD_GROWS) && call->settings->maxmemory_policy != EVICT_NOTHING &&
        !(session->flags & SESSION_UPSTREAM) && !call->dispatcher->gates[GATE_BUSY] &&
        !call->dispatcher->gates[GATE_READ_ONLY])
        eviction_make_room(call->keyspace, call->settings,
                           pipeline->requests[at].size + memory_take_refusal());
    execute(call, command, count > 1 ? items : NULL, count);
    account_time(pipeline, command, count);
    return count;
}

size_t dispatcher_run(struct dispatcher *dispatcher, struct session *session,
                      const struct request *requests, size_t count) {
    struct pipeline pipeline = {.call = {.reply = &session->reply,
                                         .session = session,
                                         .keyspace = dispatcher->keyspace,
                                         .settings = dispatcher->settings,
                                         .dispatcher = dispatcher},
                                .requests = requests,
                                .count = count,
                                .now_us = clock_steady_us()};
    session->active_ms = clock_unix_ms();
    /* A busy script's keys must not expire under it. */
    if (!dispatcher->gates[GATE_BUSY]) keyspace_set_time(dispatcher->keyspace, session->active_ms);

    struct buffer *out = &session->reply.out;
    int64_t deadline_us = pipeline.now_us + TIME_SHARE_US;
    size_t output_limit = out->len + OUTPUT_SHARE, done = 0;
    do {
        size_t start = out->len;
        unsigned skipping = session->flags & SESSION_SKIP_NEXT;
        done += requests[done].argc > 0 ? run_next(&pipeline, done) : 1;
        if (skipping || (session->flags & SESSION_SILENT)) out->len = start;
        session->flags &= ~skipping;
    } while (done < count && !(session->flags & HALTED) && !out->failed &&
             out->len < output_limit && pipeline.now_us < deadline_us);
    return done;
}
