/* string.find, match, gmatch, gsub and rep, which unlike Lua's own can be stopped. */
#include <ctype.h>

#include "server/scripting/libraries.h"
#include "server/scripting/matcher.h"

static void push_span(lua_State *lua, const char *start, const char *end) {
    lua_pushlstring(lua, start, (size_t)(end - start));
}

/* A pattern with no captures captures its whole match. */
static void push_capture(const struct matcher *matcher, int index) {
    lua_State *lua = matcher->lua;
    const struct capture *capture = &matcher->captures[index];
    if (index == 0 && matcher->capture_count == 0)
        push_span(lua, matcher->start, matcher->end);
    else if (index >= matcher->capture_count)
        luaL_error(lua, "invalid capture index");
    else if (!capture->end)
        luaL_error(lua, "unfinished capture");
    else if (capture->is_position)
        lua_pushinteger(lua, capture->start - matcher->text + 1);
    else
        push_span(lua, capture->start, capture->end);
}

static int push_captures(const struct matcher *matcher, int least) {
    int count = matcher->capture_count > least ? matcher->capture_count : least;
    luaL_checkstack(matcher->lua, count, "too many captures");
    for (int i = 0; i < count; i++) push_capture(matcher, i);
    return count;
}

/* Where the next search starts: an empty match must not be found twice. */
static size_t offset_after(const struct matcher *matcher) {
    return (size_t)(matcher->end - matcher->text) + (matcher->end == matcher->start);
}

static size_t start_offset(lua_State *lua, size_t len) {
    lua_Integer position = luaL_optinteger(lua, 3, 1);
    if (position < 0) position += (lua_Integer)len + 1;
    if (position < 1) return 0;
    return (size_t)position > len ? len : (size_t)position - 1;
}

static int return_nil(lua_State *lua) {
    lua_pushnil(lua);
    return 1;
}

static int string_find(lua_State *lua) {
    struct slice text = stack_slice(lua, 1), pattern = stack_slice(lua, 2);
    size_t offset = start_offset(lua, text.len);
    struct matcher matcher;
    matcher_init(&matcher, lua, text, pattern, true);
    if (lua_toboolean(lua, 4) || !strpbrk(pattern.data, "^$*+?.([%-")) {
        matcher.start = memmem(text.data + offset, text.len - offset, pattern.data, pattern.len);
        if (!matcher.start) return return_nil(lua);
        matcher.end = matcher.start + pattern.len;
        matcher.capture_count = 0;
    } else if (!matcher_search(&matcher, offset)) {
        return return_nil(lua);
    }
    lua_pushinteger(lua, matcher.start - text.data + 1);
    lua_pushinteger(lua, matcher.end - text.data);
    return 2 + push_captures(&matcher, 0);
}

static int string_match(lua_State *lua) {
    struct slice text = stack_slice(lua, 1);
    struct matcher matcher;
    matcher_init(&matcher, lua, text, stack_slice(lua, 2), true);
    if (!matcher_search(&matcher, start_offset(lua, text.len))) return return_nil(lua);
    return push_captures(&matcher, 1);
}

/* Its upvalues are the text, the pattern and the offset. */
static int next_match(lua_State *lua) {
    struct matcher matcher;
    matcher_init(&matcher, lua, stack_slice(lua, lua_upvalueindex(1)),
                 stack_slice(lua, lua_upvalueindex(2)), false);
    if (!matcher_search(&matcher, (size_t)lua_tointeger(lua, lua_upvalueindex(3)))) return 0;
    lua_pushinteger(lua, (lua_Integer)offset_after(&matcher));
    lua_replace(lua, lua_upvalueindex(3));
    return push_captures(&matcher, 1);
}

static int string_gmatch(lua_State *lua) {
    luaL_checkstring(lua, 1);
    luaL_checkstring(lua, 2);
    lua_settop(lua, 2);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, next_match, 3);
    return 1;
}

/* luaL_addlstring goes a byte at a time, and joins its pieces again and again. */
static void add_span(luaL_Buffer *out, const char *start, const char *end) {
    if (end - start < LUAL_BUFFERSIZE) {
        luaL_addlstring(out, start, (size_t)(end - start));
        return;
    }
    push_span(out->L, start, end);
    luaL_addvalue(out);
}

static void add_template(const struct matcher *matcher, luaL_Buffer *out) {
    struct slice template = stack_slice(matcher->lua, 3);
    for (size_t i = 0; i < template.len; i++) {
        sandbox_poll(matcher->sandbox);
        bool escaped = template.data[i] == '%';
        char byte = template.data[i += escaped]; /* Lua's strings end with a NUL. */
        if (!escaped || !isdigit((uint8_t)byte)) {
            luaL_addchar(out, byte);
        } else if (byte == '0') {
            add_span(out, matcher->start, matcher->end);
        } else {
            push_capture(matcher, byte - '1');
            luaL_addvalue(out);
        }
    }
}

static void add_computed(const struct matcher *matcher, luaL_Buffer *out) {
    lua_State *lua = matcher->lua;
    if (lua_istable(lua, 3)) {
        push_capture(matcher, 0);
        lua_gettable(lua, 3);
    } else {
        lua_pushvalue(lua, 3);
        lua_call(lua, push_captures(matcher, 1), 1);
    }
    if (!lua_toboolean(lua, -1)) {
        lua_pop(lua, 1);
        push_span(lua, matcher->start, matcher->end);
    } else if (!lua_isstring(lua, -1)) {
        luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    }
    luaL_addvalue(out);
}

static int string_gsub(lua_State *lua) {
    struct slice text = stack_slice(lua, 1);
    struct matcher matcher;
    matcher_init(&matcher, lua, text, stack_slice(lua, 2), true);
    bool is_template = lua_isstring(lua, 3);
    luaL_argcheck(lua, is_template || lua_istable(lua, 3) || lua_isfunction(lua, 3), 3,
                  "string/function/table expected");
    lua_Integer most = luaL_optinteger(lua, 4, (lua_Integer)text.len + 1), count = 0;
    if (matcher.anchored && most > 1) most = 1;

    luaL_Buffer out;
    luaL_buffinit(lua, &out);
    const char *copied = text.data;
    for (size_t offset = 0; count < most && matcher_search(&matcher, offset); count++) {
        add_span(&out, copied, matcher.start);
        (is_template ? add_template : add_computed)(&matcher, &out);
        copied = matcher.end;
        offset = offset_after(&matcher);
    }
    add_span(&out, copied, matcher.text_end);
    luaL_pushresult(&out);
    lua_pushinteger(lua, count);
    return 2;
}

/* Lua's own goes a byte at a time, and takes seconds to repeat nothing. This one doubles. */
static int string_rep(lua_State *lua) {
    luaL_checkstring(lua, 1);
    int count = luaL_checkint(lua, 2);
    lua_settop(lua, 1);
    lua_pushliteral(lua, "");
    for (int bit = 30; count > 0 && bit >= 0; bit--) {
        if (count >> bit == 0) continue;
        lua_pushvalue(lua, 2);
        if (count >> bit & 1) lua_pushvalue(lua, 1);
        lua_concat(lua, lua_gettop(lua) - 1);
    }
    return 1;
}

void string_library_mend(lua_State *lua) {
    static const luaL_Reg functions[] = {{"find", string_find},
                                         {"match", string_match},
                                         {"gmatch", string_gmatch},
                                         {"gfind", string_gmatch},
                                         {"gsub", string_gsub},
                                         {"rep", string_rep},
                                         {0}};
    luaL_register(lua, NULL, functions);
}
