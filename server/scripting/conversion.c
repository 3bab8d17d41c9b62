#include "server/scripting/conversion.h"

#include <stdlib.h>

enum { MOST_NESTING = 128, SLOTS_PER_LEVEL = 6 };

bool push_field(lua_State *lua, const char *name, int type) {
    lua_pushstring(lua, name);
    lua_rawget(lua, -2);
    if (lua_type(lua, -1) == type) return true;
    lua_pop(lua, 1);
    return false;
}

void wrap_in_table(lua_State *lua, const char *name) {
    lua_createtable(lua, 0, 1);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, name);
}

struct reading {
    lua_State *lua;
    const char *at;
};

static void push_next(struct reading *in);

static void push_aggregate(struct reading *in, char kind, int count) {
    lua_State *lua = in->lua;
    bool is_list = kind != '%' && kind != '~';
    luaL_checkstack(lua, SLOTS_PER_LEVEL, "reply");
    lua_createtable(lua, is_list ? count : 0, 0); /* A map grows as in Redis, to get its order. */
    for (int i = 1; i <= count; i++) {
        push_next(in);
        if (is_list) {
            lua_rawseti(lua, -2, i);
            continue;
        }
        if (kind == '%')
            push_next(in);
        else
            lua_pushboolean(lua, true);
        lua_rawset(lua, -3);
    }
    if (!is_list) wrap_in_table(lua, kind == '%' ? "map" : "set");
}

static void push_verbatim(lua_State *lua, struct slice body) {
    push_slice(lua, (struct slice){body.data, 3});
    wrap_in_table(lua, "format");
    push_slice(lua, (struct slice){body.data + 4, body.len - 4});
    lua_setfield(lua, -2, "string");
    wrap_in_table(lua, "verbatim_string");
}

/* The kinds whose first line is a number. */
static void push_counted(struct reading *in, char kind, int64_t number) {
    if (kind == ':') {
        lua_pushnumber(in->lua, (lua_Number)number);
    } else if (number < 0) {
        lua_pushboolean(in->lua, false);
    } else if (kind == '$' || kind == '=') {
        (kind == '$' ? push_slice : push_verbatim)(in->lua, (struct slice){in->at, (size_t)number});
        in->at += number + 2;
    } else {
        push_aggregate(in, kind, (int)number);
    }
}

static void push_next(struct reading *in) {
    char kind = *in->at;
    struct slice line = {in->at + 1, 0};
    while (line.data[line.len] != '\r') line.len++;
    in->at = line.data + line.len + 2;
    int64_t number = 0;
    switch (kind) {
    case '+':
    case '-':
        push_slice(in->lua, line);
        wrap_in_table(in->lua, kind == '+' ? "ok" : "err");
        break;
    case ',':
        lua_pushnumber(in->lua, strtod(line.data, NULL));
        wrap_in_table(in->lua, "double");
        break;
    case '#': lua_pushboolean(in->lua, line.data[0] == 't'); break;
    case '_': lua_pushnil(in->lua); break;
    default: slice_to_integer(line, &number); push_counted(in, kind, number);
    }
}

void convert_from_reply(lua_State *lua, const struct reply *reply) {
    const char *text = reply->out.data;
    if (text[0] == ':' && text[2] == '\r') /* One digit, as most filter and bit commands give. */
        lua_pushnumber(lua, text[1] - '0');
    else
        push_next(&(struct reading){lua, text});
}

struct writing {
    lua_State *lua;
    struct sandbox *sandbox;
    struct reply *reply;
    int script_version, depth;
    size_t end; /* The reply may not grow past this. */
};

static void write_top(struct writing *out);

static void need_room(struct writing *out, size_t size) {
    if (out->reply->out.len + size > out->end)
        sandbox_stop(out->sandbox, "ERR the script's reply is larger than lua-memory-limit");
}

static void write_status(struct writing *out) {
    need_room(out, lua_objlen(out->lua, -1));
    reply_status(out->reply, lua_tostring(out->lua, -1));
}

static void write_error(struct writing *out) {
    need_room(out, lua_objlen(out->lua, -1));
    reply_error(out->reply, "%s", lua_tostring(out->lua, -1));
}

static void write_double(struct writing *out) {
    reply_double(out->reply, lua_tonumber(out->lua, -1));
}

/* Big numbers go this way too, since some clients cannot decode them. */
static void write_string(struct writing *out) {
    struct slice text = stack_slice(out->lua, -1);
    need_room(out, text.len);
    reply_bulk(out->reply, text);
}

static void write_verbatim(struct writing *out) {
    if (!push_field(out->lua, "string", LUA_TSTRING)) lua_pushliteral(out->lua, "");
    struct slice text = stack_slice(out->lua, -1);
    need_room(out, text.len);
    reply_text(out->reply, text);
    lua_pop(out->lua, 1);
}

static void write_members(struct writing *out, bool with_values) {
    lua_State *lua = out->lua;
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) count++;
    (with_values ? reply_map : reply_set)(out->reply, count);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_pushvalue(lua, -2);
        write_top(out);
        if (with_values)
            write_top(out);
        else
            lua_pop(lua, 1);
    }
}

static void write_map(struct writing *out) {
    write_members(out, true);
}

static void write_set(struct writing *out) {
    write_members(out, false);
}

/* An array ends at its first nil. */
static void write_array(struct writing *out) {
    lua_State *lua = out->lua;
    int count = 0;
    for (; lua_rawgeti(lua, -1, count + 1), !lua_isnil(lua, -1); lua_pop(lua, 1)) count++;
    lua_pop(lua, 1);
    reply_array(out->reply, (size_t)count);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(lua, -1, i);
        write_top(out);
    }
}

static void write_table(struct writing *out) {
    static const struct {
        const char *field;
        int type;
        void (*write)(struct writing *out);
    } forms[] = {
        {"err", LUA_TSTRING, write_error},
        {"ok", LUA_TSTRING, write_status},
        {"double", LUA_TNUMBER, write_double},
        {"big_number", LUA_TSTRING, write_string},
        {"verbatim_string", LUA_TTABLE, write_verbatim},
        {"map", LUA_TTABLE, write_map},
        {"set", LUA_TTABLE, write_set},
    };
    if (out->depth > MOST_NESTING || !lua_checkstack(out->lua, SLOTS_PER_LEVEL))
        sandbox_stop(out->sandbox, "ERR reached lua stack limit: the reply nests too deeply");
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (!push_field(out->lua, forms[i].field, forms[i].type)) continue;
        forms[i].write(out);
        lua_pop(out->lua, 1);
        return;
    }
    write_array(out);
}

static int64_t truncated(double number) {
    return number >= -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}

static void write_boolean(struct writing *out, bool value) {
    if (out->script_version == 3)
        reply_bool(out->reply, value);
    else if (value)
        reply_integer(out->reply, 1);
    else
        reply_null(out->reply);
}

static void write_top(struct writing *out) {
    lua_State *lua = out->lua;
    /* Tables that share their parts can spell a reply far larger than themselves. */
    need_room(out, 0);
    if (out->reply->out.failed) sandbox_stop_for_memory(out->sandbox);
    sandbox_poll(out->sandbox);
    out->depth++;
    switch (lua_type(lua, -1)) {
    case LUA_TNUMBER: reply_integer(out->reply, truncated(lua_tonumber(lua, -1))); break;
    case LUA_TSTRING: write_string(out); break;
    case LUA_TBOOLEAN: write_boolean(out, lua_toboolean(lua, -1)); break;
    case LUA_TTABLE: write_table(out); break;
    default: reply_null(out->reply);
    }
    out->depth--;
    lua_pop(lua, 1);
}

void convert_to_reply(lua_State *lua, struct reply *reply, int script_version, size_t most) {
    write_top(&(struct writing){lua, sandbox_of(lua), reply, script_version,
                                .end = reply->out.len + most});
}
