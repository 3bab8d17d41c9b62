#include "server/dispatch/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/commands/admin_families.h"

enum { SHOWN_ARGUMENTS = 32, SHOWN_BYTES = 128 };
enum { LATENCY_SAMPLES = 160 };
enum { ERROR_CODES = 128, ERROR_CODE_SIZE = 32 }; /* Scripts can invent codes without end. */

enum { EVENT_COMMAND, EVENT_FAST_COMMAND, EVENTS };
static const char *const event_names[EVENTS] = {"command", "fast-command"};

struct slow_call {
    struct list link;
    struct reply encoded; /* The same in RESP2 and RESP3. */
};

/* The worst of one second. */
struct latency_sample {
    int64_t time, ms;
};

struct latency_event {
    struct latency_sample ring[LATENCY_SAMPLES];
    size_t count; /* Ever taken. */
    int64_t worst_ms;
};

struct monitor {
    struct list slow_calls; /* Oldest first. */
    size_t slow_count;
    int64_t next_slow_id;
    struct latency_event events[EVENTS];
    struct {
        char code[ERROR_CODE_SIZE];
        uint64_t count;
    } errors[ERROR_CODES];
    size_t error_count;
};

struct monitor *monitor_create(void) {
    struct monitor *monitor = memory_allocate(sizeof *monitor);
    if (monitor) list_init(&monitor->slow_calls);
    return monitor;
}

static void free_slow_call(struct slow_call *slow) {
    buffer_release(&slow->encoded.out);
    memory_free(slow);
}

static void trim_slow_calls(struct monitor *monitor, int64_t kept) {
    LIST_FOR_EACH(link, &monitor->slow_calls) {
        if (monitor->slow_count <= (size_t)kept) return;
        list_remove(link);
        monitor->slow_count--;
        free_slow_call(CONTAINER_OF(link, struct slow_call, link));
    }
}

void monitor_destroy(struct monitor *monitor) {
    if (monitor) trim_slow_calls(monitor, 0);
    memory_free(monitor);
}

static void encode_argument(struct reply *out, struct slice argument) {
    char cut[SHOWN_BYTES + 48];
    if (argument.len > SHOWN_BYTES) {
        memcpy(cut, argument.data, SHOWN_BYTES);
        int note = snprintf(cut + SHOWN_BYTES, sizeof cut - SHOWN_BYTES, "... (%zu more bytes)",
                            argument.len - SHOWN_BYTES);
        argument = (struct slice){cut, SHOWN_BYTES + (size_t)note};
    }
    reply_bulk(out, argument);
}

static void encode_arguments(struct reply *out, const struct call *call) {
    bool is_cut = call->argc > SHOWN_ARGUMENTS;
    size_t shown = is_cut ? SHOWN_ARGUMENTS - 1 : call->argc, public = shown;
    if (call->command->flags & CMD_SECRET) public = strchr(call->command->name, '|') ? 2 : 1;
    reply_array(out, shown + is_cut);
    for (size_t i = 0; i < shown; i++)
        encode_argument(out, i < public ? call->argv[i] : SLICE("(redacted)"));
    if (!is_cut) return;
    char note[48];
    snprintf(note, sizeof note, "... (%zu more arguments)", call->argc - shown);
    reply_string(out, note);
}

static void add_slow_call(struct monitor *monitor, const struct call *call, int64_t micros) {
    struct slow_call *slow = memory_allocate(sizeof *slow);
    if (!slow) return;
    struct reply *out = &slow->encoded;
    *out = (struct reply){.out = EMPTY_BUFFER, .version = 2};
    reply_array(out, 6);
    reply_integer(out, monitor->next_slow_id++);
    reply_integer(out, clock_unix_ms() / 1000);
    reply_integer(out, micros);
    encode_arguments(out, call);
    reply_string(out, call->session->address);
    reply_string(out, call->session->name ? call->session->name : "");
    if (out->out.failed) {
        free_slow_call(slow);
        return;
    }
    list_append(&monitor->slow_calls, &slow->link);
    monitor->slow_count++;
    trim_slow_calls(monitor, call->settings->slowlog_max_len);
}

static struct latency_sample *latest_sample(struct latency_event *event) {
    return &event->ring[(event->count - 1) % LATENCY_SAMPLES];
}

static void add_latency(struct latency_event *event, int64_t ms) {
    int64_t now = clock_unix_ms() / 1000;
    if (event->count == 0 || latest_sample(event)->time != now)
        event->ring[event->count++ % LATENCY_SAMPLES] = (struct latency_sample){now, ms};
    if (ms > latest_sample(event)->ms) latest_sample(event)->ms = ms;
    if (ms > event->worst_ms) event->worst_ms = ms;
}

void monitor_slow_call(struct monitor *monitor, const struct call *call, int64_t micros) {
    int64_t slow_us = call->settings->slowlog_log_slower_than;
    int64_t late_ms = call->settings->latency_monitor_threshold;
    int event = call->command->flags & CMD_FAST ? EVENT_FAST_COMMAND : EVENT_COMMAND;
    if (slow_us >= 0 && micros >= slow_us) add_slow_call(monitor, call, micros);
    if (late_ms > 0 && micros / 1000 >= late_ms)
        add_latency(&monitor->events[event], micros / 1000);
}

/* Many of RedisBloom's errors have no code, and a script's may be any text: those count as ERR. */
static struct slice error_code(struct slice reply) {
    size_t end = 1;
    while (end < reply.len && end < ERROR_CODE_SIZE &&
           (isupper((unsigned char)reply.data[end]) || reply.data[end] == '_'))
        end++;
    bool is_code = end > 2 && end < reply.len && isspace((unsigned char)reply.data[end]);
    return is_code ? (struct slice){reply.data + 1, end - 1} : SLICE("ERR");
}

void monitor_error(struct monitor *monitor, struct slice reply) {
    struct slice code = error_code(reply);
    size_t i = 0;
    while (i < monitor->error_count && !slice_equals(slice_of(monitor->errors[i].code), code)) i++;
    if (i == ERROR_CODES) return;
    if (i == monitor->error_count)
        memcpy(monitor->errors[monitor->error_count++].code, code.data, code.len);
    monitor->errors[i].count++;
}

void monitor_write_errors(const struct monitor *monitor, struct buffer *out) {
    for (size_t i = 0; i < monitor->error_count; i++)
        buffer_printf(out, "errorstat_%s:count=%" PRIu64 "\r\n", monitor->errors[i].code,
                      monitor->errors[i].count);
}

void monitor_forget_errors(struct monitor *monitor) {
    memset(monitor->errors, 0, sizeof monitor->errors);
    monitor->error_count = 0;
}

/* With a slowlog-max-len that has just been lowered in force. */
static struct monitor *trimmed_monitor(const struct call *call) {
    trim_slow_calls(call->dispatcher->monitor, call->settings->slowlog_max_len);
    return call->dispatcher->monitor;
}

static void cmd_slowlog_get(struct call *call) {
    const struct monitor *monitor = trimmed_monitor(call);
    int64_t wanted = 10;
    if (call->argc == 3 && (!slice_to_integer(call->argv[2], &wanted) || wanted < -1)) {
        reply_error(call->reply, "ERR count should be greater than or equal to -1");
        return;
    }
    size_t count = (size_t)wanted < monitor->slow_count ? (size_t)wanted : monitor->slow_count;
    reply_array(call->reply, count);
    for (struct list *link = monitor->slow_calls.previous; count-- > 0; link = link->previous) {
        const struct buffer *encoded = &CONTAINER_OF(link, struct slow_call, link)->encoded.out;
        buffer_append(&call->reply->out, encoded->data, encoded->len);
    }
}

static void cmd_slowlog_len(struct call *call) {
    reply_integer(call->reply, (int64_t)trimmed_monitor(call)->slow_count);
}

static void cmd_slowlog_reset(struct call *call) {
    trim_slow_calls(call->dispatcher->monitor, 0);
    reply_ok(call->reply);
}

static void cmd_latency_latest(struct call *call) {
    size_t start = call->reply->out.len, count = 0;
    for (size_t i = 0; i < EVENTS; i++) {
        struct latency_event *event = &call->dispatcher->monitor->events[i];
        if (event->count == 0) continue;
        reply_array(call->reply, 4);
        reply_string(call->reply, event_names[i]);
        reply_integer(call->reply, latest_sample(event)->time);
        reply_integer(call->reply, latest_sample(event)->ms);
        reply_integer(call->reply, event->worst_ms);
        count++;
    }
    reply_array_at(call->reply, start, count);
}

/* NULL unless it has samples. */
static struct latency_event *find_event(const struct call *call, struct slice name) {
    struct latency_event *events = call->dispatcher->monitor->events;
    for (size_t i = 0; i < EVENTS; i++)
        if (events[i].count > 0 && slice_is(name, event_names[i])) return &events[i];
    return NULL;
}

static void cmd_latency_history(struct call *call) {
    const struct latency_event *event = find_event(call, call->argv[2]);
    size_t end = event ? event->count : 0, i = end > LATENCY_SAMPLES ? end - LATENCY_SAMPLES : 0;
    for (reply_array(call->reply, end - i); i < end; i++) {
        reply_array(call->reply, 2);
        reply_integer(call->reply, event->ring[i % LATENCY_SAMPLES].time);
        reply_integer(call->reply, event->ring[i % LATENCY_SAMPLES].ms);
    }
}

static void cmd_latency_reset(struct call *call) {
    int64_t cleared = 0;
    for (size_t i = 0; i < (call->argc > 2 ? call->argc - 2 : EVENTS); i++) {
        struct latency_event *event =
            find_event(call, call->argc > 2 ? call->argv[2 + i] : slice_of(event_names[i]));
        if (event) *event = (struct latency_event){0};
        cleared += event != NULL;
    }
    reply_integer(call->reply, cleared);
}

static const struct command commands[] = {
    {"slowlog|get", cmd_slowlog_get, 2, 3, CMD_ADMIN, .syntax = "[count]",
     .summary = "Lists slow commands, newest first."},
    {"slowlog|len", cmd_slowlog_len, 2, 2, CMD_ADMIN, .summary = "Counts the slow commands."},
    {"slowlog|reset", cmd_slowlog_reset, 2, 2, CMD_ADMIN, .summary = "Forgets the slow commands."},
    {"latency|latest", cmd_latency_latest, 2, 2, OPERATOR_ONLY,
     .summary = "Gives the latest and the worst delay of each kind."},
    {"latency|history", cmd_latency_history, 3, 3, OPERATOR_ONLY, .syntax = "event",
     .summary = "Lists the delays of one kind, with their times."},
    {"latency|reset", cmd_latency_reset, 2, 0, OPERATOR_ONLY, .syntax = "[event [event ...]]",
     .summary = "Forgets delays."},
    {0},
};

const struct command_family monitor_commands = {"server", commands};
