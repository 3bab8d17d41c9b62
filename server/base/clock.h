/* server/base/clock.h */
#pragma once

#include <stdint.h>

int64_t clock_unix_us(void);
int64_t clock_unix_ms(void);
/* Never steps; for durations. */
int64_t clock_steady_us(void);
/* The same, but it also counts the time for which the machine was suspended. For leases. */
int64_t clock_boot_us(void);
