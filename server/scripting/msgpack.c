/* The `cmsgpack` table: MessagePack, without its binary and extension types. */
#include <math.h>

#include "server/scripting/libraries.h"
#include "server/scripting/packed_numbers.h"
#include "server/scripting/runner.h"

/* Tables below the first depth are packed as nil, which also ends a cycle. */
enum { MOST_PACKED_DEPTH = 16, MOST_UNPACKED_DEPTH = 1000, SLOTS_PER_LEVEL = 4 };

/* The first byte of a value. A "fix" form has a small number added to it. A name that ends in a
 * width is followed by the forms for each doubling of that width. */
enum tag {
    FIX_MAP = 0x80,
    FIX_ARRAY = 0x90,
    FIX_STRING = 0xa0,
    NIL = 0xc0,
    BOOLEAN_FALSE = 0xc2,
    BOOLEAN_TRUE = 0xc3,
    REAL_32 = 0xca,
    UNSIGNED_8 = 0xcc,
    SIGNED_8 = 0xd0,
    EXTENSION = 0xd4,
    STRING_8 = 0xd9,
    ARRAY_16 = 0xdc,
    MAP_16 = 0xde,
    FIX_NEGATIVE = 0xe0,
};

struct packer {
    lua_State *lua;
    struct sandbox *sandbox;
    struct buffer *out;
};

static void put_bytes(struct packer *packer, const void *bytes, size_t size) {
    buffer_append(packer->out, bytes, size);
    if (packer->out->failed || packer->out->len > packer->sandbox->ceiling)
        sandbox_stop_for_memory(packer->sandbox);
    sandbox_poll(packer->sandbox);
}

/* A tag, and then the lowest `size` bytes of `bits`. */
static void put(struct packer *packer, uint64_t tag, uint64_t bits, size_t size) {
    uint8_t bytes[1 + sizeof bits] = {(uint8_t)tag};
    for (size_t i = size; i > 0; i--, bits >>= 8) bytes[i] = (uint8_t)bits;
    put_bytes(packer, bytes, 1 + size);
}

/* Uses the narrowest form, from `tag` of `size` bytes on, that holds `magnitude`. */
static void put_narrowest(struct packer *packer, unsigned tag, size_t size, uint64_t magnitude,
                          uint64_t bits) {
    for (; size < sizeof bits && magnitude >> 8 * size != 0; size *= 2) tag++;
    put(packer, tag, bits, size);
}

static void pack_number(struct packer *packer, double number) {
    if (number >= -0x1p63 && number < 0x1p63 && number == floor(number)) {
        int64_t integer = (int64_t)number;
        uint64_t bits = (uint64_t)integer;
        if (integer >= -32 && integer < 128)
            put(packer, bits, 0, 0);
        else if (integer > 0)
            put_narrowest(packer, UNSIGNED_8, 1, bits, bits);
        else
            put_narrowest(packer, SIGNED_8, 1, ~bits << 1, bits);
        return;
    }
    size_t size = number == (float)number ? sizeof(float) : sizeof(double);
    put(packer, REAL_32 + (size == sizeof(double)), bits_of_real(number, size), size);
}

static void pack_string(struct packer *packer, struct slice text) {
    if (text.len < 32)
        put(packer, FIX_STRING + text.len, 0, 0);
    else
        put_narrowest(packer, STRING_8, 1, text.len, text.len);
    put_bytes(packer, text.data, text.len);
}

static void pack_top(struct packer *packer, int depth);

/* A table is an array if its keys are exactly 1 to n. */
static void pack_table(struct packer *packer, int depth) {
    lua_State *lua = packer->lua;
    luaL_checkstack(lua, SLOTS_PER_LEVEL, "cmsgpack.pack");
    size_t count = 0;
    double highest = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1), count++) {
        double key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        highest = key >= 1 && key == floor(key) ? fmax(highest, key) : INFINITY;
    }
    bool is_array = highest == (double)count;
    if (count < 16)
        put(packer, (is_array ? FIX_ARRAY : FIX_MAP) + count, 0, 0);
    else
        put_narrowest(packer, is_array ? ARRAY_16 : MAP_16, 2, count, count);
    for (size_t i = 1; is_array && i <= count; i++) {
        lua_rawgeti(lua, -1, (int)i);
        pack_top(packer, depth);
    }
    if (is_array) return;
    for (lua_pushnil(lua); lua_next(lua, -2); pack_top(packer, depth)) {
        lua_pushvalue(lua, -2);
        pack_top(packer, depth);
    }
}

/* Pops it. */
static void pack_top(struct packer *packer, int depth) {
    lua_State *lua = packer->lua;
    int type = lua_type(lua, -1);
    if (type == LUA_TSTRING)
        pack_string(packer, stack_slice(lua, -1));
    else if (type == LUA_TNUMBER)
        pack_number(packer, lua_tonumber(lua, -1));
    else if (type == LUA_TBOOLEAN)
        put(packer, lua_toboolean(lua, -1) ? BOOLEAN_TRUE : BOOLEAN_FALSE, 0, 0);
    else if (type == LUA_TTABLE && depth < MOST_PACKED_DEPTH)
        pack_table(packer, depth + 1);
    else
        put(packer, NIL, 0, 0);
    lua_pop(lua, 1);
}

static int msgpack_pack(lua_State *lua) {
    int count = lua_gettop(lua);
    luaL_argcheck(lua, count > 0, 0, "MessagePack pack needs input.");
    struct packer packer = {lua, sandbox_of(lua), &runner_of(sandbox_of(lua))->scratch};
    packer.out->len = 0;
    for (int i = 1; i <= count; i++) {
        lua_pushvalue(lua, i);
        pack_top(&packer, 0);
    }
    push_slice(lua, buffer_slice(packer.out));
    return 1;
}

struct unpacker {
    lua_State *lua;
    struct slice rest;
};

static const char *take_bytes(struct unpacker *in, size_t size) {
    if (size > in->rest.len) luaL_error(in->lua, "Missing bytes in input.");
    const char *bytes = in->rest.data;
    in->rest = (struct slice){bytes + size, in->rest.len - size};
    return bytes;
}

static uint64_t take_bits(struct unpacker *in, size_t size) {
    const char *bytes = take_bytes(in, size);
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++) bits = bits << 8 | (uint8_t)bytes[i];
    return bits;
}

static void unpack_value(struct unpacker *in, int depth);

static void unpack_table(struct unpacker *in, bool is_map, uint64_t count, int depth) {
    if (depth > MOST_UNPACKED_DEPTH) luaL_error(in->lua, "Too many nested values in input.");
    lua_newtable(in->lua);
    for (uint64_t i = 1; i <= count; i++) {
        if (is_map)
            unpack_value(in, depth);
        else
            lua_pushnumber(in->lua, (double)i);
        unpack_value(in, depth);
        lua_rawset(in->lua, -3);
    }
}

static void unpack_string(struct unpacker *in, size_t size) {
    lua_pushlstring(in->lua, take_bytes(in, size), size);
}

static double unpack_wide_number(struct unpacker *in, unsigned tag) {
    size_t size = tag < UNSIGNED_8 ? 4U << (tag - REAL_32) : 1U << (tag - UNSIGNED_8) % 4;
    uint64_t bits = take_bits(in, size);
    if (tag < UNSIGNED_8) return real_of_bits(bits, size);
    return tag < SIGNED_8 ? (double)bits : (double)signed_of_bits(bits, size);
}

static void unpack_value(struct unpacker *in, int depth) {
    lua_State *lua = in->lua;
    sandbox_poll(sandbox_of(lua));
    luaL_checkstack(lua, SLOTS_PER_LEVEL,
                    "too many return values at once; use unpack_one or unpack_limit instead.");
    unsigned tag = (unsigned)take_bits(in, 1);
    if (tag < FIX_MAP || tag >= FIX_NEGATIVE)
        lua_pushnumber(lua, (int8_t)tag);
    else if (tag < FIX_STRING)
        unpack_table(in, tag < FIX_ARRAY, tag % 16, depth + 1);
    else if (tag < NIL)
        unpack_string(in, tag - FIX_STRING);
    else if (tag == NIL)
        lua_pushnil(lua);
    else if (tag == BOOLEAN_FALSE || tag == BOOLEAN_TRUE)
        lua_pushboolean(lua, tag == BOOLEAN_TRUE);
    else if (tag >= REAL_32 && tag < EXTENSION)
        lua_pushnumber(lua, unpack_wide_number(in, tag));
    else if (tag >= ARRAY_16)
        unpack_table(in, tag >= MAP_16, take_bits(in, 2U << tag % 2), depth + 1);
    else if (tag >= STRING_8)
        unpack_string(in, take_bits(in, 1U << (tag - STRING_8)));
    else
        luaL_error(lua, "Bad data format in input.");
}

static int msgpack_unpack(lua_State *lua) {
    struct unpacker in = {lua, stack_slice(lua, 1)};
    lua_settop(lua, 1);
    while (in.rest.len > 0) unpack_value(&in, 0);
    return lua_gettop(lua) - 1;
}

/* Returns the offset of the next value, or -1 at the end, and then up to `limit` values. */
static int unpack_some(lua_State *lua, int limit, int offset) {
    struct slice text = stack_slice(lua, 1);
    if (limit == 0 && offset == 0) return msgpack_unpack(lua);
    if (offset < 0 || limit < 0)
        return luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.",
                          offset, limit);
    if ((size_t)offset > text.len)
        return luaL_error(lua, "Start offset %d greater than input length %d.", offset,
                          (int)text.len);
    struct unpacker in = {lua, {text.data + offset, text.len - (size_t)offset}};
    lua_settop(lua, 2);
    for (int i = 0; i < limit && in.rest.len > 0; i++) unpack_value(&in, 0);
    lua_pushinteger(lua, in.rest.len > 0 ? in.rest.data - text.data : -1);
    lua_replace(lua, 2);
    return lua_gettop(lua) - 1;
}

static int msgpack_unpack_one(lua_State *lua) {
    return unpack_some(lua, 1, luaL_optint(lua, 2, 0));
}

static int msgpack_unpack_limit(lua_State *lua) {
    return unpack_some(lua, luaL_checkint(lua, 2), luaL_optint(lua, 3, 0));
}

void msgpack_library_fill(lua_State *lua) {
    static const luaL_Reg functions[] = {{"pack", msgpack_pack},
                                         {"unpack", msgpack_unpack},
                                         {"unpack_one", msgpack_unpack_one},
                                         {"unpack_limit", msgpack_unpack_limit},
                                         {0}};
    luaL_register(lua, NULL, functions);
}
