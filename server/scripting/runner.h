/* server/scripting/runner.h: compiles and runs scripts, one at a time. */
#pragma once

#include "server/dispatch/dispatcher.h"
#include "server/scripting/cache.h"

/* One script's execution. */
struct run {
    struct call *call; /* NULL between runs. */
    struct script *script;
    size_t key_count;
    unsigned origin;
    int error_line; /* 0 if unknown. */
    bool compiled, killed;
    int64_t first_tick_us;
    uint64_t writes_before;
};

struct engine {
    struct sandbox sandbox;
    struct dispatcher *dispatcher;
    bool (*serve_others)(void *context);
    void *context;
    struct run run;
    struct buffer scratch; /* For a library function that does not call back into Lua. */
    struct reply reply;    /* For redis.call. Its version is what redis.setresp chose. */
};

/* Set `dispatcher`, `serve_others` and `context` first. False without resources. */
bool engine_open(struct engine *engine);
void engine_close(struct engine *engine);

/* False, with an error replied, if it is not a valid script. */
bool engine_compile(struct engine *engine, struct call *call, struct script *script);
/* Runs it on the call's keys and arguments, which start at argv[3], and replies. */
void engine_run(struct engine *engine, struct call *call, struct script *script, size_t key_count,
                bool read_only);
/* Whether the running script has changed any data. */
bool engine_has_written(const struct engine *engine);

static inline struct engine *engine_of(struct sandbox *sandbox) {
    return CONTAINER_OF(sandbox, struct engine, sandbox);
}
