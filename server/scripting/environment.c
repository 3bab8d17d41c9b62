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

void environment_check_writable(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    if (!luaL_getmetafield(lua, 1, "__newindex")) return;
    if (lua_tocfunction(lua, -1) == refuse_write) refuse_write(lua);
    lua_pop(lua, 1);
}

static int refuse_unknown_global(lua_State *lua) {
    return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
                      luaL_checkstring(lua, 2));
}

/* `kept` names the functions that are taken from Lua's own library,
 * and `complete` adds the rest. */
struct library {
    const char *name;
    lua_CFunction open;
    const char *kept;
    void (*complete)(lua_State *lua);
};

static const struct library base_library = {
    "_G", luaopen_base,
    "_VERSION assert collectgarbage error gcinfo getmetatable ipairs next pairs rawequal rawget "
    "select setmetatable tonumber type xpcall",
    base_library_mend};

static const struct library string_library = {
    "string", luaopen_string, "byte char format len lower reverse sub upper", string_library_mend};

static const struct library other_libraries[] = {
    {"coroutine", NULL, "create resume running status wrap yield", coroutine_library_mend},
    {"table", luaopen_table, "concat foreach foreachi getn maxn setn sort", table_library_mend},
    {"math", luaopen_math,
     "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max "
     "min mod modf pi pow rad sin sinh sqrt tan tanh",
     math_library_mend},
    {"os", luaopen_os, "clock", NULL},
    {"redis", NULL, "", redis_library_fill},
    {"bit", NULL, "", bit_library_fill},
    {"cjson", NULL, "", json_library_fill},
    {"cmsgpack", NULL, "", msgpack_library_fill},
    {"struct", NULL, "", struct_library_fill},
};

static void push_library(lua_State *lua, const struct library *library) {
    if (library->open) {
        lua_pushcfunction(lua, library->open);
        lua_call(lua, 0, 0);
    }
    lua_getglobal(lua, library->name);
    lua_newtable(lua);
    for (const char *name = library->kept; *name; name += strspn(name, " ")) {
        size_t len = strcspn(name, " ");
        lua_pushlstring(lua, name, len);
        lua_pushvalue(lua, -1);
        lua_rawget(lua, -4);
        lua_rawset(lua, -3);
        name += len;
    }
    if (library->complete) library->complete(lua);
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
    set_string_methods(lua);
    publish(lua, "string");

    lua_pushvalue(lua, -1);
    make_view(lua);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, -3, "_G");
    lua_replace(lua, LUA_GLOBALSINDEX);

    lua_pushcfunction(lua, refuse_unknown_global);
    wrap_in_table(lua, "__index");
    lua_setmetatable(lua, -2);
}
