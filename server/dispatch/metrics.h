/* server/dispatch/metrics.h: what SLOWLOG, LATENCY and INFO errorstats remember. */
#pragma once

#include "server/dispatch/command.h"

struct monitor;

struct monitor *monitor_create(void);          /* NULL without memory. */
void monitor_destroy(struct monitor *monitor); /* Accepts NULL. */

/* Called for a command that reached slowlog-log-slower-than or latency-monitor-threshold. */
void monitor_slow_call(struct monitor *monitor, const struct call *call, int64_t micros);
/* `reply` starts with an error's "-CODE ". */
void monitor_error(struct monitor *monitor, struct slice reply);
/* Appends INFO's errorstat lines. */
void monitor_write_errors(const struct monitor *monitor, struct buffer *out);
void monitor_forget_errors(struct monitor *monitor);
