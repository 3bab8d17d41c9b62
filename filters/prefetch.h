/* filters/prefetch.h: a prefetch that the compiler keeps. */
#pragma once

/* GCC takes a function that only prefetches for one with no effect, and drops the calls to it. */
static inline void prefetch_line(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}
