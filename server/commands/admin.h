/* server/commands/admin.h: what the commands on clients and on the server itself work with. */
#pragma once

#include "server/config/config.h"
#include "server/dispatch/gates.h"
#include "server/dispatch/metrics.h"
#include "server/dispatch/monitors.h"
#include "server/dispatch/permission.h"
#include "server/dispatch/tracking.h"

/* Clients choose their features by this, so it names the Redis whose replies we give. */
#define COMPATIBLE_REDIS_VERSION "8.0.0"
enum { COMPATIBLE_MODULE_VERSION = 80000 };

/* All of it is borrowed. */
struct admin {
    struct config *config;
    struct keyspace *keyspace;
    struct registry *registry;
    struct gates *gates;
    struct sessions *sessions;
    struct acl *acl;
    struct metrics *metrics;
    struct monitors *monitors;
    struct tracking *tracking;
};

static inline const struct admin *admin_of(const struct call *call) {
    return call->context;
}
