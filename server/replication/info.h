/* server/replication/info.h: INFO's lines on replication, under the names that Sentinel and
 * redis_exporter look for. */
#pragma once

#include "server/replication/state.h"

/* `replication` must outlive the registry's use. */
void replication_register_info(struct replication *replication);
