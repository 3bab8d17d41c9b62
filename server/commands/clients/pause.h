/* server/commands/clients/pause.h: CLIENT PAUSE, which makes clients' commands wait for a while. No
 * key expires meanwhile, so the data stands still and replicas can catch up with it. */
#pragma once

#include "server/dispatch/gates.h"

struct pause {
    struct gates *gates;
    struct keyspace *keyspace;
    struct checkpoint checkpoint; /* Posted while the pause lasts. */
    struct list waiting;
    int64_t until_us; /* Steady. */
    bool holds_reads;
};

/* Both must outlive it. It needs no release. */
void pause_init(struct pause *pause, struct gates *gates, struct keyspace *keyspace);
/* Ends a pause whose time is up. Call it several times a second. */
void pause_tick(struct pause *pause);
