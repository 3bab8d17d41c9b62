/* server/replication/primary/requests.h: REPLCONF and PSYNC, which only replicas send. wire.h says
 * what they mean. */
#pragma once

#include "server/replication/primary/tenure.h"

/* `tenure` must outlive the registry's use. */
void requests_register(struct registry *registry, struct tenure *tenure);
