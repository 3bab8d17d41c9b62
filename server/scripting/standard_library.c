/* Stand-ins for the functions of Lua's base, coroutine, table and math libraries that a script must
 * not have as they are. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/scripting/conversion.h"
#include "server/scripting/libraries.h"
#include "server/scripting/runner.h"

/* Replaces a function of the table on top with one that has the original as its upvalue. */
static void wrap_function(lua_State *lua, const char *name, lua_CFunction wrapper) {
    lua_getfield(lua, -1, name);
    lua_pushcclosure(lua, wrapper, 1);
    lua_setfield(lua, -2, name);
}

static int call_original(lua_State *lua) {
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

/* As in Redis, an error table is caught as its text. */
static int base_pcall(lua_State *lua) {
    luaL_checkany(lua, 1);
    lua_pushboolean(lua, true);
    lua_insert(lua, 1);
    if (lua_pcall(lua, lua_gettop(lua) - 2, LUA_MULTRET, 0) == 0) return lua_gettop(lua);
    if (lua_istable(lua, -1)) push_field(lua, "err", LUA_TSTRING);
    lua_pushboolean(lua, false);
    lua_insert(lua, -2);
    return 2;
}

static int base_rawset(lua_State *lua) {
    environment_check_writable(lua);
    luaL_checkany(lua, 3);
    lua_settop(lua, 3);
    lua_rawset(lua, 1);
    return 1;
}

/* The other options would change how later scripts run. */
static int base_collectgarbage(lua_State *lua) {
    luaL_checkoption(lua, 1, "collect", (const char *const[]){"collect", "count", "step", NULL});
    return call_original(lua);
}

static int base_loadstring(lua_State *lua) {
    struct slice text = stack_slice(lua, 1);
    if (sandbox_load(lua, "", text, luaL_optstring(lua, 2, text.data)) == 0) return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

/* Lua's own overflows an int on a very wide range, and then writes past its stack. */
static int base_unpack(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    int64_t first = luaL_optint(lua, 2, 1);
    int64_t last = luaL_optint(lua, 3, (lua_Integer)lua_objlen(lua, 1));
    if (first > last) return 0;
    if (last - first >= INT32_MAX || !lua_checkstack(lua, (int)(last - first + 1)))
        return luaL_error(lua, "too many results to unpack");
    for (int64_t i = first; i <= last; i++) lua_rawgeti(lua, 1, (int)i);
    return (int)(last - first + 1);
}

/* Numbers the tables, functions and coroutines in the order in which a run asks for them. The
 * upvalue maps each to its number, and has weak keys. */
static int number_object(lua_State *lua) {
    struct run *run = &runner_of(sandbox_of(lua))->run;
    if (run->named_objects == 0) {
        lua_newtable(lua);
        lua_pushliteral(lua, "k");
        wrap_in_table(lua, "__mode");
        lua_setmetatable(lua, -2);
        lua_replace(lua, lua_upvalueindex(1));
    }
    lua_pushvalue(lua, 1);
    lua_rawget(lua, lua_upvalueindex(1));
    if (!lua_isnil(lua, -1)) return (int)lua_tointeger(lua, -1);
    lua_pushvalue(lua, 1);
    lua_pushinteger(lua, ++run->named_objects);
    lua_rawset(lua, lua_upvalueindex(1));
    return (int)run->named_objects;
}

/* Lua's own shows an address, which differs from run to run. */
static int base_tostring(lua_State *lua) {
    char text[32];
    luaL_checkany(lua, 1);
    if (luaL_callmeta(lua, 1, "__tostring")) return 1;
    switch (lua_type(lua, 1)) {
    case LUA_TNUMBER:
    case LUA_TSTRING: push_slice(lua, stack_slice(lua, 1)); break;
    case LUA_TBOOLEAN: lua_pushstring(lua, lua_toboolean(lua, 1) ? "true" : "false"); break;
    case LUA_TNIL: lua_pushliteral(lua, "nil"); break;
    case LUA_TLIGHTUSERDATA: lua_pushliteral(lua, "userdata: (nil)"); break;
    default:
        snprintf(text, sizeof text, "%s: 0x%012x", luaL_typename(lua, 1), number_object(lua));
        lua_pushstring(lua, text);
    }
    return 1;
}

void base_library_mend(lua_State *lua) {
    static const luaL_Reg functions[] = {{"load", base_loadstring}, {"loadstring", base_loadstring},
                                         {"pcall", base_pcall},     {"rawset", base_rawset},
                                         {"unpack", base_unpack},   {0}};
    luaL_register(lua, NULL, functions);
    wrap_function(lua, "collectgarbage", base_collectgarbage);
    wrap_function(lua, "tostring", base_tostring);
}

/* Each coroutine has a hook of its own, so the sandbox must know which one is running. */
static int call_original_in(lua_State *lua, lua_State *coroutine) {
    struct sandbox *sandbox = sandbox_of(lua);
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    sandbox->thread = coroutine;
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    sandbox->thread = lua;
    return status == 0 ? lua_gettop(lua) : lua_error(lua);
}

/* The coroutine is kept in an upvalue meanwhile, so it cannot be collected while it is `thread`. */
static int resume_wrapped(lua_State *lua) {
    return call_original_in(lua, lua_tothread(lua, lua_upvalueindex(2)));
}

static int coroutine_resume(lua_State *lua) {
    luaL_argcheck(lua, lua_isthread(lua, 1), 1, "coroutine expected");
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_pushvalue(lua, 1);
    lua_pushcclosure(lua, resume_wrapped, 2);
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

static int coroutine_wrap(lua_State *lua) {
    call_original(lua);
    lua_getupvalue(lua, -1, 1);
    lua_pushcclosure(lua, resume_wrapped, 2);
    return 1;
}

void coroutine_library_mend(lua_State *lua) {
    wrap_function(lua, "resume", coroutine_resume);
    wrap_function(lua, "wrap", coroutine_wrap);
}

/* A position far below 1 makes billions of moves. */
static int table_insert_value(lua_State *lua) {
    environment_check_writable(lua);
    int end = (int)lua_objlen(lua, 1), arguments = lua_gettop(lua);
    if (arguments != 2 && arguments != 3)
        return luaL_error(lua, "wrong number of arguments to 'insert'");
    if (end == INT32_MAX) return luaL_error(lua, "table overflow");
    int position = arguments == 3 ? luaL_checkint(lua, 2) : end + 1;
    for (int i = end; i >= position; i--) {
        sandbox_poll(sandbox_of(lua));
        lua_rawgeti(lua, 1, i);
        lua_rawseti(lua, 1, i + 1);
        if (i == INT32_MIN) break;
    }
    lua_rawseti(lua, 1, position);
    return 0;
}

/* A table with a few well-placed keys has a length of half a billion. */
static int table_remove_value(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    int end = (int)lua_objlen(lua, 1), position = luaL_optint(lua, 2, end);
    if (position < 1 || position > end) return 0;
    lua_rawgeti(lua, 1, position);
    for (; position < end; position++) {
        sandbox_poll(sandbox_of(lua));
        lua_rawgeti(lua, 1, position + 1);
        lua_rawseti(lua, 1, position);
    }
    lua_pushnil(lua);
    lua_rawseti(lua, 1, end);
    return 1;
}

static int less_than(lua_State *lua) {
    lua_pushboolean(lua, lua_lessthan(lua, 1, 2));
    return 1;
}

/* The hook runs only if the comparison is a call. */
static int table_sort(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    if (lua_isnoneornil(lua, 2)) {
        lua_settop(lua, 1);
        lua_pushcfunction(lua, less_than);
    }
    return call_original(lua);
}

void table_library_mend(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"insert", table_insert_value}, {"remove", table_remove_value}, {0}};
    luaL_register(lua, NULL, functions);
    wrap_function(lua, "sort", table_sort);
}

/* Redis draws from the generator that POSIX fixes for lrand48. */
static void seed_random(unsigned short state[3], uint32_t seed) {
    state[0] = 0x330e;
    state[1] = (unsigned short)seed;
    state[2] = (unsigned short)(seed >> 16);
}

void math_random_reset(unsigned short state[3]) {
    seed_random(state, 0x1234abcd);
}

static int math_randomseed(lua_State *lua) {
    seed_random(runner_of(sandbox_of(lua))->random, (uint32_t)luaL_checkint(lua, 1));
    return 0;
}

static int math_random(lua_State *lua) {
    double share = (double)(nrand48(runner_of(sandbox_of(lua))->random) % INT32_MAX) / INT32_MAX;
    int count = lua_gettop(lua);
    if (count > 2) return luaL_error(lua, "wrong number of arguments");
    if (count == 0) {
        lua_pushnumber(lua, share);
        return 1;
    }
    int least = count == 2 ? luaL_checkint(lua, 1) : 1, most = luaL_checkint(lua, count);
    luaL_argcheck(lua, least <= most, count, "interval is empty");
    /* The width wraps around in 32 bits, as it does in Redis. */
    int32_t width = (int32_t)((uint32_t)most - (uint32_t)least + 1);
    lua_pushnumber(lua, floor(share * width) + least);
    return 1;
}

void math_library_mend(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"random", math_random}, {"randomseed", math_randomseed}, {0}};
    luaL_register(lua, NULL, functions);
}
