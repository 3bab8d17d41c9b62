/* server/config/directives.h: what one line of a file, or one flag, does at start-up. A directive
 * is a setting, `loadmodule`, or a setting of Redis that is passed over. */
#pragma once

#include "server/config/state.h"

struct directive {
    struct slice name;
    const struct slice *words; /* Those after the name. */
    size_t count;
    const char *place; /* Such as "a.conf, line 3" or "--port". */
    enum { FROM_FLAG, FROM_MAIN_FILE, FROM_INCLUDED_FILE } source;
};

/* As much of the start of `word` as could be a name. A message repeats only that, because
 * "requirepass=secret" must not reach the log. */
struct slice directive_name(struct slice word);
bool directive_is_known(struct slice name);
/* Applies a directive whose name is known. The error does not repeat its name or place. */
bool directive_apply(struct config *config, const struct directive *directive, struct error *error);
