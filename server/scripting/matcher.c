#include "server/scripting/matcher.h"

#include <ctype.h>

enum { MOST_DEPTH = 200 };

void matcher_init(struct matcher *matcher, lua_State *lua, struct slice text, struct slice pattern,
                  bool may_anchor) {
    matcher->lua = lua;
    matcher->sandbox = sandbox_of(lua);
    matcher->anchored = may_anchor && pattern.len > 0 && pattern.data[0] == '^';
    matcher->text = text.data;
    matcher->text_end = text.data + text.len;
    matcher->pattern = pattern.data + matcher->anchored;
    matcher->pattern_end = pattern.data + pattern.len;
    matcher->depth = 0;
}

static const char *fail(const struct matcher *matcher, const char *message) {
    luaL_error(matcher->lua, "%s", message);
    __builtin_unreachable();
}

/* Whether "%name" takes the byte. */
static bool class_takes(uint8_t name, uint8_t byte) {
    bool member;
    switch (tolower(name)) {
    case 'a': member = isalpha(byte); break;
    case 'c': member = iscntrl(byte); break;
    case 'd': member = isdigit(byte); break;
    case 'l': member = islower(byte); break;
    case 'p': member = ispunct(byte); break;
    case 's': member = isspace(byte); break;
    case 'u': member = isupper(byte); break;
    case 'w': member = isalnum(byte); break;
    case 'x': member = isxdigit(byte); break;
    case 'z': member = byte == 0; break;
    default: return name == byte;
    }
    return isupper(name) ? !member : member;
}

/* A piece of the pattern that takes one byte: a literal, '.', a class or a set. */
struct item {
    const char *start, *end;
};

static struct item item_at(const struct matcher *matcher, const char *start) {
    const char *at = start + 1, *end = matcher->pattern_end;
    if (*start == '%')
        return (struct item){start, at < end ? at + 1
                                             : fail(matcher, "malformed pattern (ends with '%')")};
    if (*start != '[') return (struct item){start, at};
    at += at < end && *at == '^';
    for (const char *first = at; at < end; at += *at == '%' && at + 1 < end ? 2 : 1)
        if (*at == ']' && at > first) return (struct item){start, at + 1};
    return (struct item){start, fail(matcher, "malformed pattern (missing ']')")};
}

static bool set_takes(struct item set, uint8_t byte) {
    const uint8_t *at = (const uint8_t *)set.start + 1, *end = (const uint8_t *)set.end - 1;
    bool inverted = *at == '^', member = false;
    for (at += inverted; at < end && !member; at++) {
        if (*at == '%') {
            member = class_takes(*++at, byte);
        } else if (at + 2 < end && at[1] == '-') {
            member = at[0] <= byte && byte <= at[2];
            at += 2;
        } else {
            member = *at == byte;
        }
    }
    return member != inverted;
}

static bool item_takes(const struct matcher *matcher, struct item item, const char *text) {
    sandbox_poll(matcher->sandbox);
    if (text == matcher->text_end) return false;
    switch (*item.start) {
    case '.': return true;
    case '%': return class_takes((uint8_t)item.start[1], (uint8_t)*text);
    case '[': return set_takes(item, (uint8_t)*text);
    default: return *item.start == *text;
    }
}

/* The functions that return a place in the text give NULL for no match. */
static const char *match_rest(struct matcher *matcher, const char *text, const char *pattern);

static const char *match_longest(struct matcher *matcher, const char *text, struct item item,
                                 size_t least) {
    size_t count = 0;
    while (item_takes(matcher, item, text + count)) count++;
    for (size_t tries = count + 1; tries > least; tries--) {
        const char *end = match_rest(matcher, text + tries - 1, item.end + 1);
        if (end) return end;
    }
    return NULL;
}

static const char *match_shortest(struct matcher *matcher, const char *text, struct item item) {
    const char *end;
    while (!(end = match_rest(matcher, text, item.end + 1)) && item_takes(matcher, item, text))
        text++;
    return end;
}

static const char *open_capture(struct matcher *matcher, const char *text, const char *pattern) {
    if (matcher->capture_count == MATCHER_MAX_CAPTURES) return fail(matcher, "too many captures");
    bool is_position = pattern < matcher->pattern_end && *pattern == ')';
    matcher->captures[matcher->capture_count++] =
        (struct capture){text, is_position ? text : NULL, is_position};
    const char *end = match_rest(matcher, text, pattern + is_position);
    matcher->capture_count -= !end;
    return end;
}

static const char *close_capture(struct matcher *matcher, const char *text, const char *pattern) {
    int index = matcher->capture_count - 1;
    while (index >= 0 && matcher->captures[index].end) index--;
    if (index < 0) return fail(matcher, "invalid pattern capture");
    matcher->captures[index].end = text;
    const char *end = match_rest(matcher, text, pattern);
    if (!end) matcher->captures[index].end = NULL;
    return end;
}

static const char *take_balanced(const struct matcher *matcher, const char *text, char open,
                                 char close) {
    if (text == matcher->text_end || *text != open) return NULL;
    for (size_t unclosed = 1; ++text < matcher->text_end;) {
        if (*text != close)
            unclosed += *text == open;
        else if (--unclosed == 0)
            return text + 1;
    }
    return NULL;
}

static const char *take_repeat(const struct matcher *matcher, const char *text, int index) {
    if (index < 0 || index >= matcher->capture_count || !matcher->captures[index].end)
        return fail(matcher, "invalid capture index");
    const struct capture *capture = &matcher->captures[index];
    size_t len = (size_t)(capture->end - capture->start);
    bool repeats = !capture->is_position && (size_t)(matcher->text_end - text) >= len &&
                   memcmp(capture->start, text, len) == 0;
    return repeats ? text + len : NULL;
}

static bool is_frontier(const struct matcher *matcher, const char *text, struct item set) {
    return !set_takes(set, text > matcher->text ? (uint8_t)text[-1] : 0) &&
           set_takes(set, text < matcher->text_end ? (uint8_t)*text : 0);
}

static bool is_special_escape(const struct matcher *matcher, const char *pattern) {
    return *pattern == '%' && pattern + 1 < matcher->pattern_end &&
           (pattern[1] == 'b' || pattern[1] == 'f' || isdigit((uint8_t)pattern[1]));
}

/* %bxy, %f[set] or %1. Moves *pattern past it. */
static const char *take_special(const struct matcher *matcher, const char *text,
                                const char **pattern) {
    char kind = (*pattern)[1];
    const char *rest = *pattern += 2;
    if (kind == 'b') {
        if (matcher->pattern_end - rest < 2) return fail(matcher, "unbalanced pattern");
        *pattern += 2;
        return take_balanced(matcher, text, rest[0], rest[1]);
    }
    if (kind != 'f') return take_repeat(matcher, text, kind - '1');
    if (rest == matcher->pattern_end || *rest != '[')
        return fail(matcher, "missing '[' after '%f' in pattern");
    struct item set = item_at(matcher, rest);
    *pattern = set.end;
    return is_frontier(matcher, text, set) ? text : NULL;
}

static const char *match_sequence(struct matcher *matcher, const char *text, const char *pattern) {
    while (text && pattern < matcher->pattern_end) {
        sandbox_poll(matcher->sandbox);
        if (*pattern == '(') return open_capture(matcher, text, pattern + 1);
        if (*pattern == ')') return close_capture(matcher, text, pattern + 1);
        if (*pattern == '$' && pattern + 1 == matcher->pattern_end)
            return text == matcher->text_end ? text : NULL;
        if (is_special_escape(matcher, pattern)) {
            text = take_special(matcher, text, &pattern);
            continue;
        }
        struct item item = item_at(matcher, pattern);
        const char *end;
        pattern = item.end;
        switch (pattern < matcher->pattern_end ? *pattern : '\0') {
        case '*': return match_longest(matcher, text, item, 0);
        case '+': return match_longest(matcher, text, item, 1);
        case '-': return match_shortest(matcher, text, item);
        case '?':
            pattern++;
            end = item_takes(matcher, item, text) ? match_rest(matcher, text + 1, pattern) : NULL;
            if (end) return end;
            break;
        default: text = item_takes(matcher, item, text) ? text + 1 : NULL;
        }
    }
    return text;
}

static const char *match_rest(struct matcher *matcher, const char *text, const char *pattern) {
    if (++matcher->depth > MOST_DEPTH) return fail(matcher, "pattern too complex");
    const char *end = match_sequence(matcher, text, pattern);
    matcher->depth--;
    return end;
}

bool matcher_search(struct matcher *matcher, size_t offset) {
    for (; offset <= (size_t)(matcher->text_end - matcher->text); offset++) {
        sandbox_poll(matcher->sandbox);
        matcher->capture_count = 0;
        matcher->start = matcher->text + offset;
        matcher->end = match_rest(matcher, matcher->start, matcher->pattern);
        if (matcher->end || matcher->anchored) return matcher->end != NULL;
    }
    return false;
}
