/* server/values/bits.h: whole-bitmap arithmetic. Bit 0 is the highest bit of byte 0, and
 * a range includes both ends, which lie within the bitmap. */
#pragma once

#include "protocol/slice.h"

uint64_t bits_count(struct slice bitmap, uint64_t first, uint64_t last);
/* The first position that holds `bit`, or -1. */
int64_t bits_find(struct slice bitmap, bool bit, uint64_t first, uint64_t last);

/* DIFF, DIFF1 and ANDOR set the first source against the union of the rest. The numbers are
 * stored in logs. */
enum bits_operation {
    BITS_AND,
    BITS_OR,
    BITS_XOR,
    BITS_NOT,
    BITS_DIFF,
    BITS_DIFF1,
    BITS_ANDOR,
    BITS_ONE,
};

/* `out` is `size` zeroed bytes, as long as the longest source; pages that stay zero are not
 * touched. Shorter sources count as padded with zeros. Reorders `sources`. */
void bits_combine(enum bits_operation operation, struct slice *sources, size_t count, uint8_t *out,
                  size_t size);
