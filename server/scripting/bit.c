/* The `bit` table: LuaBitOp's operations on 32-bit integers. */
#include "server/scripting/libraries.h"

enum operation {
    TOBIT,
    BNOT,
    BSWAP,
    BAND,
    BOR,
    BXOR,
    LSHIFT,
    RSHIFT,
    ARSHIFT,
    ROL,
    ROR,
    OPERATIONS
};

/* Adding 2^52 + 2^51 rounds the number and leaves it, modulo 2^32, in the lowest bits. Larger
 * numbers give what they give in Redis. */
static uint32_t word_at(lua_State *lua, int index) {
    double shifted = luaL_checknumber(lua, index) + 0x1.8p52;
    uint64_t raw;
    memcpy(&raw, &shifted, sizeof raw);
    return (uint32_t)raw;
}

static uint32_t combine(enum operation operation, uint32_t word, uint32_t other) {
    unsigned places = other & 31, back = -other & 31;
    switch (operation) {
    case BAND: return word & other;
    case BOR: return word | other;
    case BXOR: return word ^ other;
    case LSHIFT: return word << places;
    case RSHIFT: return word >> places;
    case ARSHIFT: return (uint32_t)((int32_t)word >> places);
    case ROL: return word << places | word >> back;
    default: return word >> places | word << back;
    }
}

/* Its upvalue is the operation. */
static int operate(lua_State *lua) {
    enum operation operation = (enum operation)lua_tointeger(lua, lua_upvalueindex(1));
    uint32_t word = word_at(lua, 1);
    if (operation == BNOT) word = ~word;
    if (operation == BSWAP) word = __builtin_bswap32(word);
    int operands = operation < BAND ? 1 : operation < LSHIFT ? lua_gettop(lua) : 2;
    for (int i = 2; i <= operands; i++) word = combine(operation, word, word_at(lua, i));
    lua_pushnumber(lua, (int32_t)word);
    return 1;
}

/* A negative count of digits asks for capitals. */
static int bit_tohex(lua_State *lua) {
    char text[8];
    uint32_t word = word_at(lua, 1);
    int64_t wanted = lua_isnone(lua, 2) ? 8 : (int32_t)word_at(lua, 2);
    const char *digits = wanted < 0 ? "0123456789ABCDEF" : "0123456789abcdef";
    size_t count = (size_t)(wanted < 0 ? -wanted : wanted);
    if (count > sizeof text) count = sizeof text;
    for (size_t i = count; i-- > 0; word >>= 4) text[i] = digits[word & 15];
    lua_pushlstring(lua, text, count);
    return 1;
}

void bit_library_fill(lua_State *lua) {
    static const char *const names[OPERATIONS] = {"tobit",   "bnot", "bswap",  "band",
                                                  "bor",     "bxor", "lshift", "rshift",
                                                  "arshift", "rol",  "ror"};
    for (int operation = 0; operation < OPERATIONS; operation++) {
        lua_pushinteger(lua, operation);
        lua_pushcclosure(lua, operate, 1);
        lua_setfield(lua, -2, names[operation]);
    }
    lua_pushcfunction(lua, bit_tohex);
    lua_setfield(lua, -2, "tohex");
}
