/* Without a counter:  | 31 bits of time              | 0 |
 * With one:           | 23 bits of time | the counter | 1 |
 *
 * So a stamp, less its counter, is the time in units of 8 ms. */
#include "server/keyspace/use.h"

#include "server/base/clock.h"
#include "server/base/random.h"

enum {
    UNIT_MS = 8,
    HAS_COUNTER = 1,
    COUNTER_BITS = 0x1ff,
    FIRST_FREQUENCY = 5,
    LOG_FACTOR = 10,
    DECAY_MS = 60 * 1000,
    /* A stamp up to this far ahead means that the clock was set back,
     * not that a year has passed. */
    MOST_UNITS_AHEAD = 24 * 3600 * 1000 / UNIT_MS,
};

static int64_t started_ms;

__attribute__((constructor)) static void note_start(void) {
    started_ms = clock_unix_ms();
}

int64_t use_idle_ms(uint32_t use, int64_t now_ms) {
    if (use == 0) use = use_at(started_ms);
    if (use & HAS_COUNTER) use &= ~(uint32_t)COUNTER_BITS;
    uint32_t units = use_at(now_ms) - use;
    return units > UINT32_MAX - MOST_UNITS_AHEAD ? 0 : (int64_t)units * UNIT_MS;
}

uint32_t use_after_idling(int64_t idle_seconds, int64_t now_ms) {
    const int64_t most_seconds = INT64_C(365) * 24 * 3600;
    return use_at(now_ms - 1000 * (idle_seconds < most_seconds ? idle_seconds : most_seconds));
}

uint8_t use_frequency(uint32_t use, int64_t now_ms) {
    int64_t counter = use & HAS_COUNTER ? (use & COUNTER_BITS) >> 1 : FIRST_FREQUENCY;
    int64_t decay = use_idle_ms(use, now_ms) / DECAY_MS;
    return (uint8_t)(counter > decay ? counter - decay : 0);
}

uint32_t use_with_frequency(uint8_t frequency, int64_t now_ms) {
    return (use_at(now_ms) & ~(uint32_t)COUNTER_BITS) | (uint32_t)frequency << 1 | HAS_COUNTER;
}

uint32_t use_counted_again(uint32_t use, int64_t now_ms) {
    uint8_t frequency = use_frequency(use, now_ms);
    uint64_t odds =
        frequency > FIRST_FREQUENCY ? (frequency - FIRST_FREQUENCY) * LOG_FACTOR + 1 : 1;
    if (frequency < UINT8_MAX && random_quick() <= UINT64_MAX / odds) frequency++;
    return use_with_frequency(frequency, now_ms);
}
