/* server/commands/strings/arithmetic.h: arithmetic on numbers kept as text,
 * in strings and hash fields. */
#pragma once

#include "server/dispatch/command.h"

/* Holds any finite long double, written without an exponent. */
enum { DECIMAL_TEXT_SIZE = 5 * 1024 };

/* No spaces and no NaN; infinities pass. */
bool counter_parse_decimal(struct slice text, long double *out);

/* These return false, with the error replied, if the sum does not fit. */
bool counter_add(struct call *call, int64_t *total, int64_t step);
/* `*sum` is written in `room`, which has DECIMAL_TEXT_SIZE bytes. */
bool counter_add_decimal(struct call *call, long double total, long double step, char *room,
                         struct slice *sum);
