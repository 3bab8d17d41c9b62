#include "server/commands/clients/pause.h"

#include "server/base/clock.h"
#include "server/commands/families.h"
#include "server/dispatch/deferred.h"

static void set_paused(struct pause *pause, bool paused) {
    gates_post(pause->gates, &pause->checkpoint, paused);
    keyspace_hold_expiry(pause->keyspace, paused);
    if (paused) return;
    pause->until_us = 0;
    pause->holds_reads = false;
    calls_retry(&pause->waiting);
}

void pause_tick(struct pause *pause) {
    if (pause->until_us > 0 && clock_steady_us() >= pause->until_us) set_paused(pause, false);
}

static void cmd_unpause(struct call *call) {
    set_paused(call->context, false);
    reply_ok(call->reply);
}

/* A script that may write has CMD_GROWS. */
static bool is_held(const struct pause *pause, const struct call *call, unsigned flags) {
    if ((call->session->flags & SESSION_REPLICA) || call->command->run == cmd_unpause) return false;
    return pause->holds_reads || (flags & (CMD_WRITE | CMD_GROWS)) ||
           strcmp(call->command->name, "publish") == 0;
}

static bool stops(struct checkpoint *checkpoint, struct call *call, unsigned flags) {
    struct pause *pause = CONTAINER_OF(checkpoint, struct pause, checkpoint);
    pause_tick(pause);
    if (pause->until_us == 0 || !is_held(pause, call, flags)) return false;
    int64_t left_us = pause->until_us - clock_steady_us();
    call_retry_later(call, &pause->waiting, left_us > 1000 ? (uint64_t)left_us / 1000 : 1);
    return true;
}

void pause_init(struct pause *pause, struct gates *gates, struct keyspace *keyspace) {
    *pause = (struct pause){.gates = gates, .keyspace = keyspace, .checkpoint.stops = stops};
    list_init(&pause->checkpoint.link);
    list_init(&pause->waiting);
}

/* A second pause can lengthen or widen the first, but never shortens it. */
static void cmd_pause(struct call *call) {
    struct pause *pause = call->context;
    bool all = call->argc == 3 || slice_is(call->argv[3], "all");
    int64_t timeout_ms;
    if (!all && !slice_is(call->argv[3], "write")) {
        reply_error(call->reply, "ERR CLIENT PAUSE mode must be WRITE or ALL");
    } else if (!slice_to_integer(call->argv[2], &timeout_ms) || timeout_ms > INT64_MAX / 2000) {
        reply_error(call->reply, "ERR timeout is not an integer or out of range");
    } else if (timeout_ms < 0) {
        reply_error(call->reply, "ERR timeout is negative");
    } else {
        int64_t until_us = clock_steady_us() + timeout_ms * 1000;
        if (until_us > pause->until_us) pause->until_us = until_us;
        pause->holds_reads |= all;
        set_paused(pause, true);
        reply_ok(call->reply);
    }
}

static const struct command commands[] = {
    {"client|pause", cmd_pause, 3, 4, OPERATOR_ONLY, .syntax = "timeout [WRITE | ALL]",
     .summary = "Makes clients' writes, or all their commands, wait for some milliseconds."},
    {"client|unpause", cmd_unpause, 2, 2, OPERATOR_ONLY, .summary = "Ends a pause."},
    {0},
};

const struct command_family pause_commands = {"connection", commands};
