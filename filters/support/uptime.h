/* filters/support/uptime.h: the clock by which sliding windows forget.
 *
 * The wall clock can be wrong in either direction, and a jump forward would forget items early. So
 * windows count the machine's uptime, which never steps and goes on while a process is stopped. */
#pragma once

#include <stdint.h>

/* Two readings can be compared only if they are of the same clock. */
struct filter_time {
    uint64_t clock; /* Names one boot of one machine. 0 stands for no reading at all. */
    int64_t ms;
};

#define FILTER_NO_TIME ((struct filter_time){0})

/* Safe from any thread. The first call reads two files under /proc. */
struct filter_time filter_uptime(void);
