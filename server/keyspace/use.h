/* server/keyspace/use.h: when a key was last used, and how often, packed into 32 bits.
 *
 * A stamp holds a time, to 16 ms, and it repeats after about a year. Under an LFU policy it gives
 * up its finest bits for a counter. That counter behaves as Redis's does by default: it starts at
 * 5, grows with the logarithm of the uses up to 255, and loses 1 for each idle minute. Stamps are
 * not stored or replicated. Times are Unix milliseconds. Only the loop's thread may call these. */
#pragma once

#include <stdint.h>

/* The stamp of a key that is used at this time and has no counter. A time of 0, as the keyspace has
 * while it loads, stands for the start of the process. */
static inline uint32_t use_at(int64_t time_ms) {
    return (uint32_t)((uint64_t)time_ms >> 4 << 1);
}

/* The stamp of a key that has been idle for this long, or for as long as a stamp can tell. */
uint32_t use_after_idling(int64_t idle_seconds, int64_t now_ms);
/* The stamp of a key that is used now and has this counter. */
uint32_t use_with_frequency(uint8_t frequency, int64_t now_ms);
/* The stamp that follows `use` when the key is used once more and uses are being counted. */
uint32_t use_counted_again(uint32_t use, int64_t now_ms);

int64_t use_idle_ms(uint32_t use, int64_t now_ms);
uint8_t use_frequency(uint32_t use, int64_t now_ms);
