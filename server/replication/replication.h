/* server/replication/replication.h: feeds replicas, and follows a Bloomery or Redis primary. */
#pragma once

#include <uv.h>

#include "server/base/error.h"
#include "server/config/config.h"
#include "server/dispatch/dispatcher.h"

struct dialer;
struct replication;
struct storage;

/* Registers its commands and INFO lines, and takes the role that the settings give. Everything
 * passed must outlive it. NULL on failure. */
struct replication *replication_open(uv_loop_t *loop, struct dispatcher *dispatcher,
                                     struct config *config, struct storage *storage,
                                     struct dialer *dialer, struct error *error);
/* Run the loop afterwards, so that its handles can close. Accepts NULL. */
void replication_close(struct replication *replication);
