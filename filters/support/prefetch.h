/* filters/support/prefetch.h: a prefetch that the compiler and the CPU keep. */
#pragma once

/* Into the second-level cache: in a long burst, AMD's cores drop many of those meant for the first.
 * GCC takes a function that only prefetches for one with no effect, and drops the calls to it. */
static inline void prefetch_line(const void *address) {
    __builtin_prefetch(address, 0, 2);
    __asm__ volatile("");
}
