/* server/scripting/conversion.h: between replies and Lua values, by Redis's rules. For code under
 * sandbox_run. No metamethod is ever called. */
#pragma once

#include "protocol/reply.h"
#include "server/scripting/sandbox.h"

/* Pushes the value of one whole reply that this server encoded. */
void convert_from_reply(lua_State *lua, const struct reply *reply);

/* Pops a value and writes it as one reply. `script_version` is the protocol that the script chose.
 * Stops the sandbox if the reply would pass `most` bytes or nest too deeply. */
void convert_to_reply(lua_State *lua, struct reply *reply, int script_version, size_t most);

/* Pushes that field of the table on top, if it has that type. */
bool push_field(lua_State *lua, const char *name, int type);
/* Replaces the value on top with {name = value}. */
void wrap_in_table(lua_State *lua, const char *name);
