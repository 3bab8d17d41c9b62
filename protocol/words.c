#include <ctype.h>

#include "protocol/request.h"

static bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

/* `at` is just past a backslash inside double quotes, and before `end`. */
static const char *unescape(const char *at, const char *end, char *out) {
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
    if (*at == 'x' && end - at > 2 && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
        *out = (char)(hex_value(at[1]) * 16 + hex_value(at[2]));
        return at + 3;
    }
    const char *letter = memchr(letters, *at, sizeof letters - 1);
    *out = letter ? meanings[letter - letters] : *at;
    return at + 1;
}

/* `at` is on the opening quote. Returns what follows the closing one, or NULL. */
static const char *unquote(const char *at, const char *end, char **out) {
    char quote = *at++;
    while (at < end && *at != quote) {
        bool escape = *at == '\\' && end - at > 1 && (quote == '"' || at[1] == '\'');
        if (escape)
            at = unescape(at + 1, end, (*out)++);
        else
            *(*out)++ = *at++;
    }
    return at < end ? at + 1 : NULL;
}

enum word_status word_next(struct slice *line, char *out, struct slice *word) {
    const char *at = line->data, *end = at + line->len;
    while (at < end && is_blank(*at)) at++;
    if (at == end) return WORD_NONE;
    word->data = out;
    while (at < end && !is_blank(*at) && *at != '"' && *at != '\'') *out++ = *at++;
    if (at < end && !is_blank(*at)) {
        at = unquote(at, end, &out);
        if (!at || (at < end && !is_blank(*at))) return WORD_BAD_QUOTES;
    }
    word->len = (size_t)(out - word->data);
    *line = (struct slice){at, (size_t)(end - at)};
    return WORD_FOUND;
}
