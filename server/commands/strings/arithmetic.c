#include "server/commands/strings/arithmetic.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

bool counter_parse_decimal(struct slice text, long double *out) {
    char copy[DECIMAL_TEXT_SIZE], *end;
    if (text.len == 0 || text.len >= sizeof copy || isspace((unsigned char)*text.data))
        return false;
    snprintf(copy, sizeof copy, "%.*s", (int)text.len, text.data);
    errno = 0;
    *out = strtold(copy, &end);
    if (errno == ERANGE && (*out == 0 || isinf(*out))) return false;
    return end == copy + text.len && !isnan(*out);
}

bool counter_add(struct call *call, int64_t *total, int64_t step) {
    if (!__builtin_add_overflow(*total, step, total)) return true;
    reply_error(call->reply, "ERR increment or decrement would overflow");
    return false;
}

bool counter_add_decimal(struct call *call, long double total, long double step, char *room,
                         struct slice *sum) {
    total += step;
    if (!isfinite(total)) {
        reply_error(call->reply, "ERR increment would produce NaN or Infinity");
        return false;
    }
    /* Seventeen places hide the extended type's rounding, so 0.1 + 0.2 reads as 0.3. */
    size_t len = (size_t)snprintf(room, DECIMAL_TEXT_SIZE, "%.17Lf", total);
    while (room[len - 1] == '0') len--;
    if (room[len - 1] == '.') len--;
    *sum = (struct slice){room, len};
    if (slice_equals(*sum, SLICE("-0"))) *sum = SLICE("0");
    return true;
}
