/* server/net/buffers.h: keeps the memory that clients hold between them under the server's ceiling.
 * Private to this folder. */
#pragma once

#include "server/net/state.h"

/* Brings the pool's total up to date with this connection's buffers. */
void buffers_count(struct connection *connection);
void buffers_release_empty(struct connection *connection);
/* While the process is overdrawn, frees clients' buffers and marks those clients for closing. It
 * leaves alone a client whose command is running. */
void buffers_shed(struct connection_pool *pool);
