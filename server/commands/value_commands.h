/* server/commands/value_commands.h: the commands on strings, bitmaps and hashes. */
#pragma once

#include "server/dispatch/dispatcher.h"

extern const struct command_family string_set_commands, string_commands, string_batch_commands,
    counter_commands, bitmap_commands, bitfield_commands, hash_commands;

void value_commands_register(struct dispatcher *dispatcher);
