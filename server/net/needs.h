/* server/net/needs.h: the parts of the server that connections work with. All are borrowed. */
#pragma once

#include <uv.h>

#include "server/dispatch/dispatcher.h"
#include "server/dispatch/metrics.h"
#include "server/dispatch/sessions.h"

struct connection_needs {
    uv_loop_t *loop;
    const struct settings *settings;
    struct journal *journal;
    struct sessions *sessions;
    struct dispatcher *dispatcher;
    struct traffic_stats *traffic;
};
