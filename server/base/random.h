/* server/base/random.h: unpredictable values from the operating system. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t random_u64(void);
/* For sampling: well spread and far quicker, but predictable. */
uint64_t random_quick(void);
/* Writes `digits` hexadecimal digits and a NUL. */
void random_hex(char *out, size_t digits);
