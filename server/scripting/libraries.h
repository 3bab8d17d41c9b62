/* server/scripting/libraries.h: what scripts can see. For code under sandbox_run.
 *
 * Redis's add-on libraries are written anew here, because the originals take memory and time that
 * the sandbox could not limit. Each gives the same bytes as its original. */
#pragma once

#include "server/scripting/sandbox.h"

/* Gives a new interpreter its read-only globals, and pushes the writable table behind them. */
void environment_install(lua_State *lua);
/* Raises an error unless argument 1 is a table that scripts may change. It is for the functions
 * that would write past __newindex. */
void environment_check_writable(lua_State *lua);

/* Each of these sets functions in the table on top. The first five replace those of Lua's own
 * library that are unsafe, cannot be stopped, or differ from Redis's. */
void base_library_mend(lua_State *lua);
void coroutine_library_mend(lua_State *lua);
void table_library_mend(lua_State *lua);
void math_library_mend(lua_State *lua);
void string_library_mend(lua_State *lua);
void redis_library_fill(lua_State *lua);
void bit_library_fill(lua_State *lua);
void json_library_fill(lua_State *lua);
void msgpack_library_fill(lua_State *lua);
void struct_library_fill(lua_State *lua);

/* Sets the state that math.random has before any seed is given. */
void math_random_reset(unsigned short state[3]);
