/* server/dispatch/apply.h: runs a command that has already happened on another server.
 *
 * Nothing may refuse or delay such a command, so it meets no gate, checkpoint or access rule, and
 * nothing is evicted for it. It is not counted as a client's. Only the loop's thread may use it. */
#pragma once

#include "server/dispatch/dispatcher.h"

/* `keyspace` need not be the server's, and its time is left as it is. The command's reply, which is
 * an error if it is unknown or failed, is appended to `reply`. */
void dispatcher_apply(struct dispatcher *dispatcher, struct keyspace *keyspace, unsigned db,
                      struct request request, struct reply *reply);
