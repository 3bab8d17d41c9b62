/* server/net/connections.h: admits connections, and gives each its turn. */
#pragma once

#include <uv.h>

#include "server/net/needs.h"
#include "server/net/tls.h"

struct connections;

/* Everything that `needs` points to must outlive it. NULL without memory. */
struct connections *connections_open(const struct connection_needs *needs);
/* Sends what may be sent, and closes every connection. Run the loop afterwards. Accepts NULL. */
void connections_close(struct connections *connections);

/* Takes over a socket that has just been accepted. `tls` is NULL for plain text. */
void connections_admit(struct connections *connections, int fd, struct tls *tls);
/* Call it ten times a second. */
void connections_tick(struct connections *connections, int64_t now_ms);
/* From inside a busy script: gives every other connection a turn, without the loop. */
void connections_serve_aside(struct connections *connections);
/* No request runs after the current one. */
void connections_stop(struct connections *connections);
