/* server/commands/clients/client.h: the names that a client gives itself. */
#pragma once

#include "server/dispatch/command.h"

enum { CLIENT_MAX_LABEL = 1024 };

/* Whether `text` can stand in a line of CLIENT LIST. If not, replies an error about `what`. */
bool client_check_label(struct call *call, const char *what, struct slice text);
/* Replaces *label; empty text makes it NULL. False, with an error replied, without memory. */
bool client_set_label(struct call *call, char **label, struct slice text);
