/* server/base/clock.h */
#pragma once

#include <stdint.h>

int64_t clock_unix_us(void);
int64_t clock_unix_ms(void);
/* Never steps; for durations. */
int64_t clock_steady_us(void);
