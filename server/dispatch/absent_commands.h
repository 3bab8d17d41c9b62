/* server/dispatch/absent_commands.h: commands of Redis and Valkey that Bloomery lacks. A user's
 * rules may name them, to no effect, so that rules written for Redis are accepted and typing
 * mistakes are not. */
#pragma once

#include "protocol/slice.h"

/* `name` is "command" or "command|subcommand", in any letter case. Ask the registry first. */
bool command_is_absent(struct slice name);
