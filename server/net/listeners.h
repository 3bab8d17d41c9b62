/* server/net/listeners.h: the sockets that clients connect to. */
#pragma once

#include "server/net/connections.h"

struct listeners;

/* Binds every address that the settings name.
 * Connections wait until the loop runs. NULL on failure. */
struct listeners *listeners_open(uv_loop_t *loop, const struct settings *settings, struct tls *tls,
                                 struct connections *connections, struct error *error);
/* Also removes the Unix socket. Run the loop afterwards. Accepts NULL. */
void listeners_close(struct listeners *listeners);

/* Accepts whoever is waiting, without the loop. A listener that has run out of descriptors rests
 * until this is called. */
void listeners_accept(struct listeners *listeners);
/* Whether other machines can connect. */
bool listeners_are_public(const struct listeners *listeners);
