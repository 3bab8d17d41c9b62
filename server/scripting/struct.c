/* The `struct` table: pack, unpack and size, which convert between values and C's binary forms. */
#include <ctype.h>

#include "server/scripting/libraries.h"
#include "server/scripting/packed_numbers.h"

enum { MOST_INTEGER_SIZE = 32, NATURAL_ALIGNMENT = 8 };

/* A format string that is being read, and the field that it has reached. */
struct format {
    lua_State *lua;
    const char *at;
    bool big_endian;
    size_t alignment;
    char code;
    size_t size; /* 0 if the data decides it. */
};

static struct format format_start(lua_State *lua) {
    return (struct format){lua, luaL_checkstring(lua, 1), .alignment = 1};
}

static size_t read_count(struct format *format, size_t otherwise) {
    if (!isdigit((uint8_t)*format->at)) return otherwise;
    size_t count = 0;
    while (isdigit((uint8_t)*format->at))
        if ((count = count * 10 + (size_t)(*format->at++ - '0')) > INT32_MAX)
            luaL_error(format->lua, "integral size overflow");
    return count;
}

static void read_setting(struct format *format) {
    lua_State *lua = format->lua;
    if (format->code == '<' || format->code == '>') {
        format->big_endian = format->code == '>';
    } else if (format->code == '!') {
        format->alignment = read_count(format, NATURAL_ALIGNMENT);
        if (__builtin_popcountll(format->alignment) != 1)
            luaL_error(lua, "alignment %d is not a power of 2", (int)format->alignment);
    } else if (format->code != ' ') {
        luaL_argerror(lua, 1, lua_pushfstring(lua, "invalid format option '%c'", format->code));
    }
}

/* False at the end of the format. */
static bool next_field(struct format *format) {
    static const char codes[] = "bBhHlLTfdxsiIc";
    static const uint8_t sizes[] = {1, 1, 2, 2, 8, 8, 8, 4, 8, 1, 0, 4, 4, 1};
    while ((format->code = *format->at) != '\0') {
        sandbox_poll(sandbox_of(format->lua));
        format->at++;
        const char *known = strchr(codes, format->code);
        if (!known) {
            read_setting(format);
            continue;
        }
        format->size = sizes[known - codes];
        if (strchr("iIc", format->code)) format->size = read_count(format, format->size);
        if (format->code != 'c' && format->size > MOST_INTEGER_SIZE)
            luaL_error(format->lua, "integral size %d is larger than limit of %d",
                       (int)format->size, MOST_INTEGER_SIZE);
        return true;
    }
    return false;
}

/* The bytes that go before the field if it would otherwise start at `offset`. */
static size_t padding(const struct format *format, size_t offset) {
    if (format->size == 0 || format->code == 'c') return 0;
    size_t mask = (format->size < format->alignment ? format->size : format->alignment) - 1;
    return (mask + 1 - (offset & mask)) & mask;
}

static bool is_real(const struct format *format) {
    return format->code == 'f' || format->code == 'd';
}

/* C leaves a number out of range undefined, so these are the results that x86-64 gives. */
static uint64_t bits_of_integer(double number) {
    if (number >= 0x1p64) return 0;
    if (number >= 0) return (uint64_t)number;
    return (uint64_t)(number >= -0x1p63 ? (int64_t)number : INT64_MIN);
}

static void pack_number(const struct format *format, double number, luaL_Buffer *out) {
    uint64_t bits = is_real(format) ? bits_of_real(number, format->size) : bits_of_integer(number);
    for (size_t i = 0; i < format->size; i++) {
        size_t place = format->big_endian ? format->size - 1 - i : i;
        luaL_addchar(out, place < sizeof bits ? bits >> 8 * place : 0);
    }
}

/* Returns how many bytes it added. */
static size_t pack_text(const struct format *format, int index, luaL_Buffer *out) {
    struct slice text = stack_slice(format->lua, index);
    size_t size = format->size ? format->size : text.len + (format->code == 's');
    /* Lua's strings end with a NUL, which 's' takes along. */
    luaL_argcheck(format->lua, format->size <= text.len, index + 1, "string too short");
    lua_pushlstring(format->lua, text.data, size);
    luaL_addvalue(out);
    return size;
}

static int struct_pack(lua_State *lua) {
    struct format format = format_start(lua);
    luaL_Buffer out;
    lua_pushnil(lua); /* A missing argument must not be read from the buffer's part of the stack. */
    luaL_buffinit(lua, &out);
    size_t offset = 0;
    for (int index = 2; next_field(&format);) {
        for (size_t gap = padding(&format, offset); gap > 0; gap--, offset++) luaL_addchar(&out, 0);
        if (format.code == 'c' || format.code == 's') {
            offset += pack_text(&format, index++, &out);
        } else {
            pack_number(&format, format.code == 'x' ? 0 : luaL_checknumber(lua, index++), &out);
            offset += format.size;
        }
    }
    luaL_pushresult(&out);
    return 1;
}

static double unpack_number(const struct format *format, const char *bytes) {
    uint64_t bits = 0;
    for (size_t i = 0; i < format->size; i++)
        bits = bits << 8 | (uint8_t)bytes[format->big_endian ? i : format->size - 1 - i];
    if (is_real(format)) return real_of_bits(bits, format->size);
    if (format->size == 0 || isupper((uint8_t)format->code)) return (double)bits;
    return (double)signed_of_bits(bits, format->size);
}

/* "c0" takes its size from the value before it, and replaces that value. */
static size_t take_size(lua_State *lua, int first_result) {
    if (lua_gettop(lua) < first_result || !lua_isnumber(lua, -1))
        luaL_error(lua, "format 'c0' needs a previous size");
    size_t size = bits_of_integer(lua_tonumber(lua, -1));
    lua_pop(lua, 1);
    return size;
}

static int struct_unpack(lua_State *lua) {
    struct format format = format_start(lua);
    struct slice data = stack_slice(lua, 2);
    size_t offset = (size_t)luaL_optinteger(lua, 3, 1);
    luaL_argcheck(lua, offset > 0, 3, "offset must be 1 or greater");
    offset--;
    luaL_argcheck(lua, offset <= data.len || *format.at == '\0', 2, "data string too short");
    int first_result = lua_gettop(lua) + 1;
    while (next_field(&format)) {
        offset += padding(&format, offset);
        luaL_argcheck(lua, offset <= data.len, 2, "data string too short");
        if (format.code == 'c' && format.size == 0) format.size = take_size(lua, first_result);
        luaL_argcheck(lua, format.size <= data.len - offset, 2, "data string too short");
        luaL_checkstack(lua, 2, "too many results");
        const char *bytes = data.data + offset;
        if (format.code == 's') {
            format.size = strlen(bytes) + 1;
            if (format.size > data.len - offset) luaL_error(lua, "unfinished string in data");
            lua_pushstring(lua, bytes);
        } else if (format.code == 'c') {
            lua_pushlstring(lua, bytes, format.size);
        } else if (format.code != 'x') {
            lua_pushnumber(lua, unpack_number(&format, bytes));
        }
        offset += format.size;
    }
    lua_pushinteger(lua, (lua_Integer)(offset + 1));
    return lua_gettop(lua) - first_result + 1;
}

static int struct_size(lua_State *lua) {
    struct format format = format_start(lua);
    size_t offset = 0;
    while (next_field(&format)) {
        luaL_argcheck(lua, format.code != 's', 1, "option 's' has no fixed size");
        luaL_argcheck(lua, format.code != 'c' || format.size > 0, 1,
                      "option 'c0' has no fixed size");
        offset += padding(&format, offset) + format.size;
    }
    lua_pushinteger(lua, (lua_Integer)offset);
    return 1;
}

void struct_library_fill(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"pack", struct_pack}, {"unpack", struct_unpack}, {"size", struct_size}, {0}};
    luaL_register(lua, NULL, functions);
}
