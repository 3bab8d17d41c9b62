/* server/base/error.h: why something failed, in words for the operator. */
#pragma once

#include <stdbool.h>

struct error {
    char text[1024];
};

/* Returns false, for `return error_set(...)`. */
__attribute__((format(printf, 2, 3))) bool error_set(struct error *error, const char *format, ...);
