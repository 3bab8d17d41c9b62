/* cjson.encode, decode and null, as Redis sets that library up. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "server/scripting/libraries.h"
#include "server/scripting/runner.h"

enum { MOST_NESTING = 1000, SLOTS_PER_LEVEL = 4, ALWAYS_DENSE = 10 };

/* Characters with a short escape, and the letter of each. */
static const char escaped[] = "\"\\/\b\f\n\r\t", letters[] = "\"\\/bfnrt";

struct json {
    lua_State *lua;
    struct sandbox *sandbox;
    struct buffer *out;
    const char *start, *at, *end; /* When decoding. A NUL follows the text. */
};

static struct json json_start(lua_State *lua) {
    luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
    struct sandbox *sandbox = sandbox_of(lua);
    struct buffer *out = &runner_of(sandbox)->scratch;
    out->len = 0;
    return (struct json){lua, sandbox, .out = out};
}

static void check_limits(struct json *json) {
    if (json->out->failed || json->out->len > json->sandbox->ceiling)
        sandbox_stop_for_memory(json->sandbox);
    sandbox_poll(json->sandbox);
}

static void put(struct json *json, char byte) {
    buffer_append(json->out, &byte, 1);
    check_limits(json);
}

static void push_output(struct json *json) {
    check_limits(json);
    push_slice(json->lua, json->out->len > 0 ? buffer_slice(json->out) : SLICE(""));
    json->out->len = 0;
}

static void refuse(struct json *json, int index, const char *why) {
    luaL_error(json->lua, "Cannot serialise %s: %s", luaL_typename(json->lua, index), why);
}

static void encode_string(struct json *json, int index) {
    struct slice text = stack_slice(json->lua, index);
    put(json, '"');
    for (size_t i = 0; i < text.len; i++) {
        const char *special = memchr(escaped, text.data[i], sizeof escaped - 1);
        if (special) {
            put(json, '\\');
            put(json, letters[special - escaped]);
        } else if (iscntrl((uint8_t)text.data[i])) {
            buffer_printf(json->out, "\\u%04x", (unsigned)text.data[i]);
            check_limits(json);
        } else {
            put(json, text.data[i]);
        }
    }
    put(json, '"');
}

static void encode_number(struct json *json, int index) {
    double number = lua_tonumber(json->lua, index);
    if (!isfinite(number)) refuse(json, index, "must not be NaN or Inf");
    buffer_printf(json->out, "%.14g", number);
}

/* The highest key of the table on top if all are positive integers, or else 0. */
static int array_length(struct json *json) {
    lua_State *lua = json->lua;
    double highest = 0, count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1), count++) {
        double key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        if (key < 1 || key != floor(key)) {
            lua_pop(lua, 2);
            return 0;
        }
        highest = fmax(highest, key);
    }
    if (highest > ALWAYS_DENSE && highest > 2 * count) refuse(json, -1, "excessively sparse array");
    return (int)highest;
}

static void encode_top(struct json *json, int depth);

static void encode_key(struct json *json) {
    if (lua_type(json->lua, -2) == LUA_TSTRING) {
        encode_string(json, -2);
    } else if (lua_type(json->lua, -2) == LUA_TNUMBER) {
        put(json, '"');
        encode_number(json, -2);
        put(json, '"');
    } else {
        refuse(json, -2, "table key must be a number or string");
    }
    put(json, ':');
}

static void encode_table(struct json *json, int depth) {
    lua_State *lua = json->lua;
    if (depth > MOST_NESTING || !lua_checkstack(lua, SLOTS_PER_LEVEL))
        luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    int length = array_length(json);
    put(json, length > 0 ? '[' : '{');
    for (int i = 1; i <= length; i++) {
        if (i > 1) put(json, ',');
        lua_rawgeti(lua, -1, i);
        encode_top(json, depth);
    }
    if (length == 0) {
        lua_pushnil(lua);
        for (bool first = true; lua_next(lua, -2); first = false) {
            if (!first) put(json, ',');
            encode_key(json);
            encode_top(json, depth);
        }
    }
    put(json, length > 0 ? ']' : '}');
}

/* Pops it. */
static void encode_top(struct json *json, int depth) {
    lua_State *lua = json->lua;
    switch (lua_type(lua, -1)) {
    case LUA_TSTRING: encode_string(json, -1); break;
    case LUA_TNUMBER: encode_number(json, -1); break;
    case LUA_TTABLE: encode_table(json, depth + 1); break;
    case LUA_TBOOLEAN:
        buffer_printf(json->out, "%s", lua_toboolean(lua, -1) ? "true" : "false");
        break;
    case LUA_TNIL:
    case LUA_TLIGHTUSERDATA: buffer_printf(json->out, "null"); break;
    default: refuse(json, -1, "type not supported");
    }
    lua_pop(lua, 1);
}

static int json_encode(lua_State *lua) {
    struct json json = json_start(lua);
    encode_top(&json, 0);
    push_output(&json);
    return 1;
}

static void expected(struct json *json, const char *what) {
    luaL_error(json->lua, "Expected %s but found %s at character %d", what,
               json->at == json->end ? "the end" : "invalid token",
               (int)(json->at - json->start) + 1);
}

/* Skips white space, and then `word` if it is next. */
static bool take(struct json *json, const char *word) {
    json->at += strspn(json->at, " \t\r\n");
    bool found = strncmp(json->at, word, strlen(word)) == 0;
    if (found) json->at += strlen(word);
    return found;
}

static uint32_t decode_code_unit(struct json *json) {
    char digits[5] = "";
    if (strncmp(json->at, "\\u", 2) == 0) strncat(digits, json->at + 2, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") != 4) expected(json, "a unicode escape");
    json->at += 6;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static void decode_unicode(struct json *json) {
    uint32_t code = decode_code_unit(json);
    if (code >= 0xd800 && code < 0xe000) {
        uint32_t low = decode_code_unit(json);
        if (code >= 0xdc00 || low < 0xdc00 || low >= 0xe000) expected(json, "a surrogate pair");
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    }
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    put(json, (char)(leads[more] | code >> 6 * more));
    while (more-- > 0) put(json, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

/* From after the opening quote. */
static void decode_string(struct json *json) {
    while (*json->at != '"') {
        if (*json->at == '\0') expected(json, "the end of the string");
        if (*json->at != '\\') {
            put(json, *json->at++);
            continue;
        }
        const char *letter = memchr(letters, json->at[1], sizeof letters - 1);
        if (letter) {
            put(json, escaped[letter - letters]);
            json->at += 2;
        } else {
            decode_unicode(json);
        }
    }
    json->at++;
    push_output(json);
}

static void decode_value(struct json *json, int depth);

/* From after the opening bracket. */
static void decode_table(struct json *json, bool is_object, int depth) {
    lua_State *lua = json->lua;
    const char *closer = is_object ? "}" : "]";
    if (depth > MOST_NESTING || !lua_checkstack(lua, SLOTS_PER_LEVEL))
        luaL_error(lua, "Found too many nested data structures (%d)", depth);
    lua_newtable(lua);
    for (int index = 1; !take(json, closer); index++) {
        if (index > 1 && !take(json, ",")) expected(json, "comma");
        if (is_object) {
            if (!take(json, "\"")) expected(json, "object key string");
            decode_string(json);
            if (!take(json, ":")) expected(json, "colon");
        } else {
            lua_pushinteger(lua, index);
        }
        decode_value(json, depth);
        lua_rawset(lua, -3);
    }
}

static void decode_value(struct json *json, int depth) {
    sandbox_poll(json->sandbox);
    if (take(json, "\"")) {
        decode_string(json);
    } else if (take(json, "{") || take(json, "[")) {
        decode_table(json, json->at[-1] == '{', depth + 1);
    } else if (take(json, "true")) {
        lua_pushboolean(json->lua, true);
    } else if (take(json, "false")) {
        lua_pushboolean(json->lua, false);
    } else if (take(json, "null")) {
        lua_pushlightuserdata(json->lua, NULL);
    } else {
        char *end;
        double number = strtod(json->at, &end);
        if (end == json->at) expected(json, "value");
        json->at = end;
        lua_pushnumber(json->lua, number);
    }
}

static int json_decode(lua_State *lua) {
    struct json json = json_start(lua);
    struct slice text = stack_slice(lua, 1);
    json.start = json.at = text.data;
    json.end = text.data + text.len;
    decode_value(&json, 0);
    take(&json, "");
    if (json.at != json.end) expected(&json, "the end");
    return 1;
}

void json_library_fill(lua_State *lua) {
    static const luaL_Reg functions[] = {{"encode", json_encode}, {"decode", json_decode}, {0}};
    luaL_register(lua, NULL, functions);
    lua_pushlightuserdata(lua, NULL);
    lua_setfield(lua, -2, "null");
}
