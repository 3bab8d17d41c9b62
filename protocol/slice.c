#include "protocol/slice.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

bool slice_is(struct slice slice, const char *word) {
    return slice.len == strlen(word) && strncasecmp(slice.data, word, slice.len) == 0;
}

bool slice_to_integer(struct slice slice, int64_t *out) {
    bool negative = slice.len > 0 && slice.data[0] == '-';
    size_t digits = slice.len - negative;
    if (digits == 0 || digits > 19 || (slice.data[negative] == '0' && slice.len > 1)) return false;
    uint64_t magnitude = 0;
    for (size_t i = negative; i < slice.len; i++) {
        unsigned digit = (unsigned)slice.data[i] - '0';
        if (digit > 9) return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative) return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool slice_to_double(struct slice slice, double *out) {
    char text[512], *end;
    if (slice.len == 0 || slice.len >= sizeof text || isspace((unsigned char)slice.data[0]))
        return false;
    memcpy(text, slice.data, slice.len);
    text[slice.len] = '\0';
    errno = 0;
    *out = strtod(text, &end);
    bool out_of_range = errno == ERANGE && (*out == 0 || isinf(*out));
    return end == text + slice.len && !isnan(*out) && !out_of_range;
}

struct slice slice_from_integer(char *out, int64_t value) {
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    size_t len = 1 + (value < 0);
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10) len++;
    out[0] = '-';
    char *at = out + len;
    do *--at = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    return (struct slice){out, len};
}
