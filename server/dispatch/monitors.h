/* server/dispatch/monitors.h: shows each command to the clients that have sent MONITOR. */
#pragma once

#include "server/dispatch/pushes.h"

struct monitors {
    struct push_limits limits;
    struct list watching;
};

void monitors_init(struct monitors *monitors, struct push_limits limits);
/* False without memory. A session leaves by itself when it closes. */
bool monitors_join(struct monitors *monitors, struct session *session);
/* Harmless if it is not watching. */
void monitors_leave(struct monitors *monitors, struct session *session);

static inline bool monitors_are_watching(const struct monitors *monitors) {
    return !list_is_empty(&monitors->watching);
}

/* Administrative commands are left out, and so is every argument that may be a password. */
void monitors_show(struct monitors *monitors, const struct call *call);
