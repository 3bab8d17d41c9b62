/* server/commands/core_commands.h: keys, transactions and filters. */
#pragma once

#include "server/dispatch/dispatcher.h"

extern const struct command_family key_commands, expiry_commands, memory_commands;
extern const struct command_family bloom_commands, counting_commands, cuckoo_commands;
extern const struct command_family bloom_upkeep_commands;

void core_commands_register(struct dispatcher *dispatcher);
