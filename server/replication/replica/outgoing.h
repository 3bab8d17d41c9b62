/* server/replication/replica/outgoing.h: sends requests to a source. Without memory nothing is
 * sent, and the silence ends the connection in due course. */
#pragma once

#include "server/replication/needs.h"

struct dial;

void outgoing_send(const struct replication_needs *server, struct dial *dial,
                   const struct slice *words, size_t count);
/* REPLCONF with one option. */
void outgoing_tell(const struct replication_needs *server, struct dial *dial, const char *option,
                   uint64_t number);
/* Sends AUTH, and returns true, if the settings have a password for the source. */
bool outgoing_log_in(const struct replication_needs *server, struct dial *dial);
