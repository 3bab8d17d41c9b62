#include "server/base/random.h"

#include <stdlib.h>
#include <uv.h>

uint64_t random_u64(void) {
    uint64_t value;
    /* Passwords and table seeds come from here, so carrying on without it is not safe. */
    if (uv_random(NULL, NULL, &value, sizeof value, 0, NULL) != 0) abort();
    return value;
}

uint64_t random_quick(void) {
    static _Thread_local uint64_t state;
    uint64_t mixed = state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ mixed >> 32;
}

void random_hex(char *out, size_t digits) {
    uint64_t bits = 0;
    for (size_t i = 0; i < digits; i++, bits >>= 4) {
        if (i % 16 == 0) bits = random_u64();
        out[i] = "0123456789abcdef"[bits & 15];
    }
    out[digits] = '\0';
}
