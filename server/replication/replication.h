/* server/replication/replication.h: feeds replicas, and follows a Bloomery or Redis primary. */
#pragma once

#include "server/base/error.h"
#include "server/replication/needs.h"

struct replication;

/* Registers its commands and INFO lines, and takes the role that the settings give. NULL on
 * failure. */
struct replication *replication_open(const struct replication_needs *needs, struct error *error);
/* Run the loop afterwards, so that its handles can close. Accepts NULL. */
void replication_close(struct replication *replication);
