#include "server/dispatch/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/base/clock.h"
#include "server/base/memory.h"

enum { SHOWN_ARGUMENTS = 32, SHOWN_BYTES = 128 };

const char *const latency_event_names[LATENCY_EVENTS] = {"command", "fast-command"};

void metrics_init(struct metrics *metrics) {
    *metrics = (struct metrics){0};
    list_init(&metrics->slow_calls);
}

static void free_slow_call(struct slow_call *slow) {
    buffer_release(&slow->encoded.out);
    memory_free(slow);
}

void metrics_trim_slow_calls(struct metrics *metrics, int64_t kept) {
    LIST_FOR_EACH(link, &metrics->slow_calls) {
        if (metrics->slow_count <= (size_t)kept) return;
        list_remove(link);
        metrics->slow_count--;
        free_slow_call(CONTAINER_OF(link, struct slow_call, link));
    }
}

void metrics_release(struct metrics *metrics) {
    metrics_trim_slow_calls(metrics, 0);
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
    size_t shown = is_cut ? SHOWN_ARGUMENTS - 1 : call->argc, public = call_public_arguments(call);
    reply_array(out, shown + is_cut);
    for (size_t i = 0; i < shown; i++)
        encode_argument(out, i < public ? call->argv[i] : SLICE("(redacted)"));
    if (!is_cut) return;
    char note[48];
    snprintf(note, sizeof note, "... (%zu more arguments)", call->argc - shown);
    reply_string(out, note);
}

static void add_slow_call(struct metrics *metrics, const struct call *call, int64_t micros) {
    struct slow_call *slow = memory_allocate(sizeof *slow);
    if (!slow) return;
    struct reply *out = &slow->encoded;
    *out = (struct reply){.out = EMPTY_BUFFER, .version = 2};
    reply_array(out, 6);
    reply_integer(out, metrics->next_slow_id++);
    reply_integer(out, clock_unix_ms() / 1000);
    reply_integer(out, micros);
    encode_arguments(out, call);
    reply_string(out, call->session->address);
    reply_string(out, call->session->name ? call->session->name : "");
    if (out->out.failed) {
        free_slow_call(slow);
        return;
    }
    list_append(&metrics->slow_calls, &slow->link);
    metrics->slow_count++;
    metrics_trim_slow_calls(metrics, call->settings->slowlog_max_len);
}

static void add_latency(struct latency_event *event, int64_t ms) {
    int64_t now = clock_unix_ms() / 1000;
    if (event->count == 0 || latency_latest(event)->time != now)
        event->ring[event->count++ % LATENCY_SAMPLES] = (struct latency_sample){now, ms};
    if (ms > latency_latest(event)->ms) latency_latest(event)->ms = ms;
    if (ms > event->worst_ms) event->worst_ms = ms;
}

void metrics_note_slow_call(struct metrics *metrics, const struct call *call, int64_t micros) {
    int64_t slow_us = call->settings->slowlog_log_slower_than;
    int64_t late_ms = call->settings->latency_monitor_threshold;
    int event = call->command->flags & CMD_FAST ? LATENCY_FAST_COMMAND : LATENCY_COMMAND;
    if (slow_us >= 0 && micros >= slow_us) add_slow_call(metrics, call, micros);
    if (late_ms > 0 && micros / 1000 >= late_ms)
        add_latency(&metrics->events[event], micros / 1000);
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

void metrics_note_error(struct metrics *metrics, struct slice reply) {
    metrics->traffic.error_replies++;
    if (reply.len == 0) return;
    struct slice code = error_code(reply);
    size_t i = 0;
    while (i < metrics->error_count && !slice_equals(slice_of(metrics->errors[i].code), code)) i++;
    if (i == ERROR_CODES) return;
    if (i == metrics->error_count)
        memcpy(metrics->errors[metrics->error_count++].code, code.data, code.len);
    metrics->errors[i].count++;
}

void metrics_write_errors(const struct metrics *metrics, struct buffer *out) {
    for (size_t i = 0; i < metrics->error_count; i++)
        buffer_printf(out, "errorstat_%s:count=%" PRIu64 "\r\n", metrics->errors[i].code,
                      metrics->errors[i].count);
}

void metrics_reset_counters(struct metrics *metrics) {
    metrics->traffic = (struct traffic_stats){0};
    memset(metrics->errors, 0, sizeof metrics->errors);
    metrics->error_count = 0;
}
