/* server/scripting/packed_numbers.h: Lua numbers as the bits of C numbers, for struct and cmsgpack.
 * A `size` is in bytes. */
#pragma once

#include <stdint.h>
#include <string.h>

/* `size` is that of a float or of a double. */
static inline uint64_t bits_of_real(double number, size_t size) {
    float narrow = (float)number;
    uint32_t narrow_bits;
    uint64_t bits;
    memcpy(&narrow_bits, &narrow, sizeof narrow);
    memcpy(&bits, &number, sizeof number);
    return size == sizeof narrow ? narrow_bits : bits;
}

static inline double real_of_bits(uint64_t bits, size_t size) {
    uint32_t narrow_bits = (uint32_t)bits;
    float narrow;
    double number;
    memcpy(&narrow, &narrow_bits, sizeof narrow);
    memcpy(&number, &bits, sizeof number);
    return size == sizeof narrow ? narrow : number;
}

/* The bits above `size` are ignored. */
static inline int64_t signed_of_bits(uint64_t bits, size_t size) {
    unsigned spare = size > 0 && size < sizeof bits ? 64 - 8 * (unsigned)size : 0;
    return (int64_t)(bits << spare) >> spare;
}
