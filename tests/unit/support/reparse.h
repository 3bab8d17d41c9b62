/* Drives the request parser as a connection does. */
#pragma once

#include "protocol/request.h"

/* Feeds `input` in `step` bytes at a time, and appends each request to `out` as a RESP array.
 * Returns the parser's error, which lasts until the next call, or NULL. */
const char *reparse(struct slice input, size_t step, const struct request_limits *limits,
                    struct buffer *out);
