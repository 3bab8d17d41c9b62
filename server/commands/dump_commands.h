/* server/commands/dump_commands.h: moving values in and out, whole or in chunks. */
#pragma once

#include "server/dispatch/dispatcher.h"

/* DUMP, RESTORE, and every filter's SCANDUMP and LOADCHUNK. */
void dump_commands_register(struct dispatcher *dispatcher);
/* Frees the bounded table of SCANDUMPs that were begun and never finished. */
void chunk_commands_release(void);

/* For those commands' own use. */
void chunk_commands_register(struct dispatcher *dispatcher);
/* False, with an error replied, if the filter is only partly loaded. */
bool dump_check_whole(struct call *call, const struct filter *filter);
/* Replies with a bulk string of `size` bytes, for the caller to fill in. NULL if the reply has
 * failed. */
uint8_t *dump_reply_room(struct reply *reply, size_t size);
