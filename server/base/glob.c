#include "server/base/glob.h"

#include <ctype.h>

enum { STEPS_PER_BYTE = 64 };

static int fold(char c, bool ignore_case) {
    return ignore_case ? tolower((uint8_t)c) : (uint8_t)c;
}

/* *at is just past the '[' and moves past the ']'. */
static bool class_matches(struct slice pattern, size_t *at, int wanted, bool ignore_case) {
    const char *p = pattern.data;
    size_t i = *at;
    bool negated = i < pattern.len && p[i] == '^', found = false;
    for (i += negated; i < pattern.len && p[i] != ']'; i++) {
        bool escaped = p[i] == '\\' && i + 1 < pattern.len;
        i += escaped;
        int from = fold(p[i], ignore_case), to = from;
        if (!escaped && i + 2 < pattern.len && p[i + 1] == '-') to = fold(p[i += 2], ignore_case);
        found |= (from <= wanted && wanted <= to) || (to <= wanted && wanted <= from);
    }
    *at = i + (i < pattern.len);
    return found != negated;
}

/* Matches one character against the element at *at, which is not '*', and moves past it. */
static bool element_matches(struct slice pattern, size_t *at, char c, bool ignore_case) {
    char first = pattern.data[(*at)++];
    if (first == '?') return true;
    if (first == '[') return class_matches(pattern, at, fold(c, ignore_case), ignore_case);
    if (first == '\\' && *at < pattern.len) first = pattern.data[(*at)++];
    return fold(first, ignore_case) == fold(c, ignore_case);
}

/* After a mismatch only the latest star needs another try: it can absorb whatever
 * an earlier one could. */
enum glob_result glob_try(struct slice pattern, struct slice text, bool ignore_case) {
    size_t p = 0, t = 0, after_star = 0, star_end = 0;
    size_t steps = 0, most_steps = (pattern.len + text.len) * STEPS_PER_BYTE;
    while (steps <= most_steps) {
        size_t element = p;
        if (p < pattern.len && pattern.data[p] == '*') {
            after_star = ++p;
            star_end = t;
            if (p == pattern.len) return GLOB_YES;
        } else if (t == text.len) {
            return p == pattern.len ? GLOB_YES : GLOB_NO;
        } else if (p < pattern.len && element_matches(pattern, &p, text.data[t], ignore_case)) {
            steps += p - element;
            t++;
        } else if (after_star > 0) {
            steps += p - element;
            p = after_star;
            t = ++star_end;
        } else {
            return GLOB_NO;
        }
    }
    return GLOB_TOO_COSTLY;
}
