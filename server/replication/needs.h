/* server/replication/needs.h: the parts of the server that replication works with. */
#pragma once

#include <uv.h>

#include "server/base/jobs.h"
#include "server/config/config.h"
#include "server/dispatch/dispatcher.h"
#include "server/dispatch/gates.h"
#include "server/dispatch/registry.h"
#include "server/dispatch/sessions.h"

/* All of it is borrowed, and must outlive the replication. */
struct replication_needs {
    uv_loop_t *loop;
    struct config *config;
    const struct settings *settings;
    struct keyspace *keyspace;
    struct journal *journal;
    struct jobs *jobs;
    struct registry *registry;
    struct gates *gates;
    struct sessions *sessions;
    struct dispatcher *dispatcher;
    struct storage *storage;
    struct dialer *dialer;
};
