/* server/scripting/matcher.h: Lua's patterns. Backtracking can take for ever, so this matcher
 * polls the sandbox as it goes. A malformed pattern raises a Lua error. */
#pragma once

#include "server/scripting/sandbox.h"

enum { MATCHER_MAX_CAPTURES = 32 };

struct capture {
    const char *start, *end; /* `end` is NULL while it is open. */
    bool is_position;
};

struct matcher {
    lua_State *lua;
    struct sandbox *sandbox;
    const char *text, *text_end, *pattern, *pattern_end;
    bool anchored;
    int depth, capture_count;
    struct capture captures[MATCHER_MAX_CAPTURES];
    const char *start, *end; /* Of the latest match. */
};

/* Both are borrowed. With `may_anchor`, a leading '^' ties the match to where the search starts. */
void matcher_init(struct matcher *matcher, lua_State *lua, struct slice text, struct slice pattern,
                  bool may_anchor);
/* Finds the first match at or after `offset`. */
bool matcher_search(struct matcher *matcher, size_t offset);
