/* server/replication/commands.h: REPLICAOF, ROLE and WAIT, which operators and clients send. */
#pragma once

#include "server/replication/state.h"

/* `replication` must outlive the registry's use. */
void replication_register_commands(struct replication *replication);
