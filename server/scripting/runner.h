/* server/scripting/runner.h: compiles and runs scripts, one at a time. */
#pragma once

#include "server/dispatch/dispatcher.h"
#include "server/scripting/cache.h"
#include "server/scripting/scripting.h"

/* One script's execution. */
struct run {
    struct call *call; /* NULL between runs. */
    struct script *script;
    size_t key_count;
    unsigned origin;
    int error_line; /* 0 if unknown. */
    bool compiled, killed;
    unsigned named_objects; /* Tables and functions that tostring has given a number. */
    int64_t first_tick_us;
    uint64_t writes_before;
};

struct runner {
    struct sandbox sandbox;
    struct scripting_needs server;
    struct run run;
    struct buffer scratch;    /* For a library function that does not call back into Lua. */
    struct reply reply;       /* For redis.call. Its version is what redis.setresp chose. */
    unsigned short random[3]; /* The state of math.random, which outlasts a run as in Redis. */
};

/* Set `server` first. False without resources. */
bool runner_open(struct runner *runner);
void runner_close(struct runner *runner);

/* False, with an error replied, if it is not a valid script. */
bool runner_compile(struct runner *runner, struct call *call, struct script *script);
/* Runs it on the call's keys and arguments, which start at argv[3], and replies. Its
 * commands get `origin`. */
void runner_run(struct runner *runner, struct call *call, struct script *script, size_t key_count,
                unsigned origin);
/* Whether the running script has changed any data. */
bool runner_has_written(const struct runner *runner);

static inline struct runner *runner_of(struct sandbox *sandbox) {
    return CONTAINER_OF(sandbox, struct runner, sandbox);
}
