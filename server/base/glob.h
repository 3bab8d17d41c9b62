/* server/base/glob.h: Redis-style patterns: *, ?, [a-z], [^a] and backslash. */
#pragma once

#include "protocol/slice.h"

/* Commands refuse longer patterns. */
enum { GLOB_MAX_PATTERN = 1024 };

enum glob_result { GLOB_NO, GLOB_YES, GLOB_TOO_COSTLY };

/* No recursion. Gives up after a few dozen steps for each byte of its input. */
enum glob_result glob_try(struct slice pattern, struct slice text, bool ignore_case);

static inline bool glob_match(struct slice pattern, struct slice text, bool ignore_case) {
    return glob_try(pattern, text, ignore_case) == GLOB_YES;
}
