/* server/net/connections.h: admits connections, and gives each its turn. */
#pragma once

#include <uv.h>

#include "server/dispatch/dispatcher.h"
#include "server/net/tls.h"

struct clients;

struct clients *clients_open(uv_loop_t *loop, struct dispatcher *dispatcher); /* Or NULL. */
/* Sends what may be sent, and closes every connection. Run the loop afterwards. Accepts NULL. */
void clients_close(struct clients *clients);

/* Takes over a socket that has just been accepted. `tls` is NULL for plain text. */
void clients_admit(struct clients *clients, int fd, struct tls *tls);
/* Call it ten times a second. */
void clients_tick(struct clients *clients, int64_t now_ms);
/* From inside a busy script: gives every other connection a turn, without the loop. */
void clients_serve_aside(struct clients *clients);
/* No request runs after the current one. */
void clients_stop(struct clients *clients);
