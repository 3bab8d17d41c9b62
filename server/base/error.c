#include "server/base/error.h"

#include <stdarg.h>
#include <stdio.h>

bool error_set(struct error *error, const char *format, ...) {
    struct error composed; /* The arguments may include the earlier text. */
    va_list args;
    va_start(args, format);
    vsnprintf(composed.text, sizeof composed.text, format, args);
    va_end(args);
    *error = composed;
    return false;
}
