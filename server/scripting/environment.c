/* The globals of a script: Lua 5.1's harmless functions, behind read-only views. */
#include <lualib.h>

#include "server/scripting/conversion.h"
#include "server/scripting/libraries.h"

static const char read_only[] = "Attempt to modify a readonly table";

static int refuse_write(lua_State *lua) {
    return luaL_error(lua, read_only);
}

/* Replaces the table on top with an empty one that reads from it. */
static void make_view(lua_State *lua) {
    wrap_in_table(lua, "__index");
    lua_pushcfunction(lua, refuse_write);
    lua_setfield(lua, -2, "__newindex");
    lua_pushboolean(lua, false);
    lua_setfield(lua, -2, "__metatable");
    lua_newtable(lua);
    lua_insert(lua, -2);
    lua_setmetatable(lua, -2);
}

/* For the functions that would write past __newindex. */
static void check_writable(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    if (!luaL_getmetafield(lua, 1, "__newindex")) return;
    if (lua_tocfunction(lua, -1) == refuse_write) refuse_write(lua);
    lua_pop(lua, 1);
}

static int refuse_unknown_global(lua_State *lua) {
    return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
                      luaL_checkstring(lua, 2));
}

/* The replacements below have the function that they replace as their upvalue. */
static int call_original(lua_State *lua) {
    sandbox_check_depth(sandbox_of(lua));
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

/* Lua 5.1 puts the position before the message, and LuaJIT does not. */
static int base_assert(lua_State *lua) {
    if (lua_toboolean(lua, 1)) return lua_gettop(lua);
    luaL_checkany(lua, 1);
    return luaL_error(lua, "%s", luaL_optstring(lua, 2, "assertion failed!"));
}

/* As in Redis, an error table is caught as its text. */
static int base_pcall(lua_State *lua) {
    int results = call_original(lua);
    if (!lua_toboolean(lua, 1) && lua_istable(lua, 2) && push_field(lua, "err", LUA_TSTRING))
        lua_replace(lua, 2);
    return results;
}

static int base_rawset(lua_State *lua) {
    check_writable(lua);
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
    if (sandbox_load(lua, text, luaL_optstring(lua, 2, text.data)) == 0) return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

static int coroutine_wrap(lua_State *lua) {
    call_original(lua);
    lua_pushcclosure(lua, call_original, 1);
    return 1;
}

/* A position far below 1 makes billions of moves. */
static int table_insert_value(lua_State *lua) {
    check_writable(lua);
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

static int compare_and_poll(lua_State *lua) {
    sandbox_poll(sandbox_of(lua));
    if (!lua_isnil(lua, lua_upvalueindex(1))) return call_original(lua);
    lua_pushboolean(lua, lua_lessthan(lua, 1, 2));
    return 1;
}

static int table_sort(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 2);
    lua_pushcclosure(lua, compare_and_poll, 1);
    return call_original(lua);
}

/* `functions` are taken from LuaJIT's library, and `replacements` stand in for its others. */
struct library {
    const char *name;
    lua_CFunction open;
    const char *functions;
    luaL_Reg replacements[7];
};

static const struct library base_library = {
    "_G",
    luaopen_base,
    "_VERSION error gcinfo getmetatable ipairs next pairs rawequal rawget select setmetatable "
    "tonumber tostring type unpack xpcall",
    {{"assert", base_assert},
     {"collectgarbage", base_collectgarbage},
     {"load", base_loadstring},
     {"loadstring", base_loadstring},
     {"pcall", base_pcall},
     {"rawset", base_rawset}}};

static const struct library string_library = {
    "string", luaopen_string, "byte char format len lower rep reverse sub upper", {{0}}};

static const struct library other_libraries[] = {
    {"coroutine",
     NULL,
     "create running status yield",
     {{"resume", call_original}, {"wrap", coroutine_wrap}}},
    {"table",
     luaopen_table,
     "concat foreach foreachi getn maxn remove",
     {{"insert", table_insert_value}, {"sort", table_sort}}},
    {"math",
     luaopen_math,
     "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max "
     "min modf pi pow rad random randomseed sin sinh sqrt tan tanh",
     {{0}}},
    {"bit",
     luaopen_bit,
     "arshift band bnot bor bswap bxor lshift rol ror rshift tobit tohex",
     {{0}}},
    {"os", luaopen_os, "clock", {{0}}},
};

static void push_library(lua_State *lua, const struct library *library) {
    if (library->open) {
        lua_pushcfunction(lua, library->open);
        lua_call(lua, 0, 0);
    }
    lua_getglobal(lua, library->name);
    lua_newtable(lua);
    for (const char *name = library->functions; *name; name += strspn(name, " ")) {
        size_t len = strcspn(name, " ");
        lua_pushlstring(lua, name, len);
        lua_pushvalue(lua, -1);
        lua_rawget(lua, -4);
        lua_rawset(lua, -3);
        name += len;
    }
    for (const luaL_Reg *replacement = library->replacements; replacement->name; replacement++) {
        lua_getfield(lua, -2, replacement->name);
        lua_pushcclosure(lua, replacement->func, 1);
        lua_setfield(lua, -2, replacement->name);
    }
    lua_remove(lua, -2);
}

/* Pops a library, and makes a view of it a field of the table below. */
static void publish(lua_State *lua, const char *name) {
    make_view(lua);
    lua_setfield(lua, -2, name);
}

/* The table on top becomes the methods of every string. */
static void set_string_methods(lua_State *lua) {
    lua_pushliteral(lua, "");
    lua_pushvalue(lua, -2);
    wrap_in_table(lua, "__index");
    lua_pushboolean(lua, false);
    lua_setfield(lua, -2, "__metatable");
    lua_setmetatable(lua, -2);
    lua_pop(lua, 1);
}

void environment_install(lua_State *lua) {
    push_library(lua, &base_library);
    for (size_t i = 0; i < sizeof other_libraries / sizeof *other_libraries; i++) {
        push_library(lua, &other_libraries[i]);
        publish(lua, other_libraries[i].name);
    }
    push_library(lua, &string_library);
    patterns_install(lua);
    set_string_methods(lua);
    publish(lua, "string");
    redis_library_push(lua);
    publish(lua, "redis");
    json_library_push(lua);
    publish(lua, "cjson");

    lua_pushvalue(lua, -1);
    make_view(lua);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, -3, "_G");
    lua_replace(lua, LUA_GLOBALSINDEX);

    lua_pushcfunction(lua, refuse_unknown_global);
    wrap_in_table(lua, "__index");
    lua_setmetatable(lua, -2);
}
