/* server/commands/admin_commands.h: the commands on connections and on the server itself: HELLO,
 * CLIENT, COMMAND, CONFIG, INFO, ACL, SLOWLOG, LATENCY, pub/sub and their kin. */
#pragma once

#include "server/config/config.h"
#include "server/dispatch/dispatcher.h"

struct admin;

/* Registers those commands and their INFO sections. NULL without memory. */
struct admin *admin_open(struct dispatcher *dispatcher, struct config *config);
void admin_tick(struct admin *admin);  /* Every 100 ms. */
void admin_close(struct admin *admin); /* Accepts NULL. */
