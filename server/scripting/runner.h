/* server/scripting/runner.h: compiles and runs scripts, one at a time, on the loop's thread.
 *
 * A script is atomic, yet one that never ends must not take the server with it. So a runner is in
 * one of three states:
 *
 *   - Idle. `run.call` is NULL.
 *   - Running. The loop stands still, as it does for any command. The sandbox ticks every few
 *     milliseconds, and the first tick past busy-reply-threshold makes the script busy.
 *   - Busy. Each tick now answers other clients from inside the script. GATE_BUSY refuses all but
 *     a few of their commands, such as SCRIPT KILL and SHUTDOWN NOSAVE.
 *
 * It is idle again when the script returns, raises an error or is stopped. The invariant is that
 * nobody sees a part of a script's changes. While it is busy, journal.mid_command keeps them from
 * the log, the replicas and snapshots, and holds off expiry and eviction. SCRIPT KILL works only
 * before the first change, and a shutdown drops the changes with the unflushed batch. */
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

/* Set `server` first, and keep the runner in place. False without resources; there is nothing to
 * close then. */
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
