/* server/dispatch/metrics.h: what the server counts about its traffic, errors and slow commands,
 * for INFO, SLOWLOG and LATENCY. Anyone may read the fields, and add to `traffic`. */
#pragma once

#include "server/dispatch/command.h"

struct traffic_stats {
    uint64_t commands, error_replies;
    uint64_t connections, rejected_connections, input_bytes, output_bytes;
    uint64_t input_limit_closes, output_limit_closes;
};

enum { LATENCY_SAMPLES = 160 };
enum { ERROR_CODES = 128, ERROR_CODE_SIZE = 32 }; /* Scripts can invent codes without end. */

enum { LATENCY_COMMAND, LATENCY_FAST_COMMAND, LATENCY_EVENTS };
extern const char *const latency_event_names[LATENCY_EVENTS];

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

struct metrics {
    struct traffic_stats traffic;
    struct list slow_calls; /* Oldest first. */
    size_t slow_count;
    int64_t next_slow_id;
    struct latency_event events[LATENCY_EVENTS];
    struct {
        char code[ERROR_CODE_SIZE];
        uint64_t count;
    } errors[ERROR_CODES];
    size_t error_count;
};

void metrics_init(struct metrics *metrics);
void metrics_release(struct metrics *metrics);

/* Whether a command that took this long belongs in SLOWLOG or LATENCY. */
static inline bool metrics_is_slow(const struct settings *settings, int64_t micros) {
    return (settings->slowlog_log_slower_than >= 0 &&
            micros >= settings->slowlog_log_slower_than) ||
           (settings->latency_monitor_threshold > 0 &&
            micros / 1000 >= settings->latency_monitor_threshold);
}

/* Without memory, the call is left out of SLOWLOG. */
void metrics_note_slow_call(struct metrics *metrics, const struct call *call, int64_t micros);
/* Forgets all but the newest `kept`. */
void metrics_trim_slow_calls(struct metrics *metrics, int64_t kept);

/* `reply` starts with an error's "-CODE ", or is empty if the error could not be written. */
void metrics_note_error(struct metrics *metrics, struct slice reply);
/* Appends INFO's errorstat lines. */
void metrics_write_errors(const struct metrics *metrics, struct buffer *out);
/* Zeroes `traffic` and the counts of errors. */
void metrics_reset_counters(struct metrics *metrics);

/* The event must have a sample. */
static inline struct latency_sample *latency_latest(struct latency_event *event) {
    return &event->ring[(event->count - 1) % LATENCY_SAMPLES];
}
