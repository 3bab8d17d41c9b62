/* SLOWLOG and LATENCY. */
#include "server/commands/admin.h"
#include "server/commands/families.h"

/* With a slowlog-max-len that has just been lowered in force. */
static struct metrics *trimmed_metrics(const struct call *call) {
    metrics_trim_slow_calls(admin_of(call)->metrics, call->settings->slowlog_max_len);
    return admin_of(call)->metrics;
}

static void cmd_slowlog_get(struct call *call) {
    const struct metrics *metrics = trimmed_metrics(call);
    int64_t wanted = 10;
    if (call->argc == 3 && (!slice_to_integer(call->argv[2], &wanted) || wanted < -1)) {
        reply_error(call->reply, "ERR count should be greater than or equal to -1");
        return;
    }
    size_t count = (size_t)wanted < metrics->slow_count ? (size_t)wanted : metrics->slow_count;
    reply_array(call->reply, count);
    for (struct list *link = metrics->slow_calls.previous; count-- > 0; link = link->previous) {
        const struct buffer *encoded = &CONTAINER_OF(link, struct slow_call, link)->encoded.out;
        buffer_append(&call->reply->out, encoded->data, encoded->len);
    }
}

static void cmd_slowlog_len(struct call *call) {
    reply_integer(call->reply, (int64_t)trimmed_metrics(call)->slow_count);
}

static void cmd_slowlog_reset(struct call *call) {
    metrics_trim_slow_calls(admin_of(call)->metrics, 0);
    reply_ok(call->reply);
}

static void cmd_latency_latest(struct call *call) {
    size_t start = call->reply->out.len, count = 0;
    for (size_t i = 0; i < LATENCY_EVENTS; i++) {
        struct latency_event *event = &admin_of(call)->metrics->events[i];
        if (event->count == 0) continue;
        reply_array(call->reply, 4);
        reply_string(call->reply, latency_event_names[i]);
        reply_integer(call->reply, latency_latest(event)->time);
        reply_integer(call->reply, latency_latest(event)->ms);
        reply_integer(call->reply, event->worst_ms);
        count++;
    }
    reply_array_at(call->reply, start, count);
}

/* NULL unless it has samples. */
static struct latency_event *find_event(const struct call *call, struct slice name) {
    struct latency_event *events = admin_of(call)->metrics->events;
    for (size_t i = 0; i < LATENCY_EVENTS; i++)
        if (events[i].count > 0 && slice_is(name, latency_event_names[i])) return &events[i];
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
    for (size_t i = 0; i < (call->argc > 2 ? call->argc - 2 : LATENCY_EVENTS); i++) {
        struct latency_event *event =
            find_event(call, call->argc > 2 ? call->argv[2 + i] : slice_of(latency_event_names[i]));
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

const struct command_family slowlog_commands = {"server", commands};
