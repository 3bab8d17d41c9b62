/* server/net/output.h: sends a client's replies, and limits how many may wait.
 * Private to this folder. */
#pragma once

#include "server/net/state.h"

/* How long its reply buffer may grow while the next commands run. */
size_t output_reply_limit(const struct connection *connection);
/* Whether more is waiting than its limits or the server's memory allow. */
bool output_is_excessive(struct connection *connection);
/* Sends some of what its holds have released. A broken socket marks the session as killed. */
void output_send(struct connection *connection);
/* Whether every reply has reached the socket. */
bool output_is_flushed(struct connection *connection);
