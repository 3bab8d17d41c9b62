/* server/replication/replica/handshake.h: the requests that lead up to a sync, as wire.h gives
 * them. They also find out what the source is. A failure closes the link. */
#pragma once

#include "server/replication/replica/link.h"

/* For a link that has just connected. */
void handshake_begin(struct link *link);
/* Takes what it can off the front of *input. True if another step may follow at once. */
bool handshake_step(struct link *link, struct slice *input);
