/* server/commands/admin/info_sections.h: INFO's sections on the process,
 * its clients and its keys. */
#pragma once

#include "server/commands/admin.h"
#include "server/dispatch/pubsub.h"

enum { RUN_ID_DIGITS = 40, TRAFFIC_SAMPLES = 16 };

struct vitals {
    const struct admin *admin;
    const struct pubsub *pubsub;
    char run_id[RUN_ID_DIGITS + 1];
    int64_t started_us;
    size_t startup_memory;
    struct traffic_sample {
        int64_t time_us;
        struct traffic_stats stats;
    } samples[TRAFFIC_SAMPLES];
    size_t oldest_sample;
};

/* Adds the sections to the registry. Everything passed must outlive its use. */
void vitals_start(struct vitals *vitals, const struct admin *admin, const struct pubsub *pubsub);
/* Rates are measured over the last TRAFFIC_SAMPLES calls. */
void vitals_sample(struct vitals *vitals);
