/* server/scripting/libraries.h: what scripts can see. For code under sandbox_run. */
#pragma once

#include "server/scripting/sandbox.h"

/* Gives a new interpreter its read-only globals, and pushes the writable table behind them. */
void environment_install(lua_State *lua);

/* These push the tables `redis` and `cjson`. */
void redis_library_push(lua_State *lua);
void json_library_push(lua_State *lua);
/* Sets find, match, gmatch and gsub in the table on top. Unlike LuaJIT's they can be stopped. */
void patterns_install(lua_State *lua);
