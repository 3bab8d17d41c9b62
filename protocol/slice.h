/* protocol/slice.h: borrowed bytes. Not NUL-terminated. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data;
    size_t len;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

/* For "%.*s", cut short so that a client's text cannot swell a message. */
#define SLICE_PRINTF(s) (int)((s).len < 128 ? (s).len : 128), (s).data

static inline struct slice slice_of(const char *text) {
    return (struct slice){text, strlen(text)};
}

static inline bool slice_equals(struct slice a, struct slice b) {
    return a.len == b.len && (a.len == 0 || a.data == b.data || memcmp(a.data, b.data, a.len) == 0);
}

/* Whether it spells `word`, in any letter case. */
bool slice_is(struct slice slice, const char *word);

/* As strict as Redis: no spaces, no '+' and no leading zeros. */
bool slice_to_integer(struct slice slice, int64_t *out);
/* No spaces and no NaN; infinities pass. */
bool slice_to_double(struct slice slice, double *out);

enum { INTEGER_TEXT_SIZE = 20 };
/* Writes up to INTEGER_TEXT_SIZE characters, with no NUL. */
struct slice slice_from_integer(char *out, int64_t value);
