#include "server/scripting/sandbox.h"

#include <errno.h>
#include <unistd.h>

enum {
    TICK_NS = 5 * 1000 * 1000,
    SOURCE_PIECE_SIZE = 4096,
    UNCOLLECTED_GROWTH = 1 << 20, /* What a run may take before the collector wakes. */
    LEAST_GARBAGE = 128 << 10,    /* Less is not worth a cycle between runs. */
    LEAST_STEP_KB = 64,
};

static const char no_memory[] = "OOM the script needs more memory than lua-memory-limit";

void sandbox_stop(struct sandbox *sandbox, const char *reason) {
    sandbox->stop_reason = reason;
    longjmp(sandbox->exit, 1);
}

void sandbox_stop_for_memory(struct sandbox *sandbox) {
    sandbox_stop(sandbox, no_memory);
}

struct reading {
    struct slice prelude, rest;
};

/* False, with stop_reason set, where sandbox_poll would have ended the run. */
static bool poll_without_leaving(struct sandbox *sandbox) {
    jmp_buf outer;
    memcpy(outer, sandbox->exit, sizeof outer);
    if (!setjmp(sandbox->exit)) sandbox_poll(sandbox);
    memcpy(sandbox->exit, outer, sizeof outer);
    return !sandbox->stop_reason;
}

/* The parser calls no hook and can take quadratic time, so it gets its text in pieces. */
static const char *next_source_piece(lua_State *lua, void *context, size_t *size) {
    struct reading *reading = context;
    struct slice *part = reading->prelude.len > 0 ? &reading->prelude : &reading->rest;
    if (!poll_without_leaving(sandbox_of(lua))) return NULL;
    const char *piece = part->data;
    *size = part->len < SOURCE_PIECE_SIZE ? part->len : SOURCE_PIECE_SIZE;
    *part = (struct slice){piece + *size, part->len - *size};
    return piece;
}

/* The parser frees its buffer only when it returns, so a stop waits until then. */
int sandbox_load(lua_State *lua, const char *prelude, struct slice text, const char *name) {
    if (text.len > 0 && text.data[0] == LUA_SIGNATURE[0]) {
        lua_pushliteral(lua, "attempt to load a binary chunk");
        return LUA_ERRSYNTAX;
    }
    struct sandbox *sandbox = sandbox_of(lua);
    sandbox->stop_reason = NULL;
    sandbox->is_parsing = true;
    int status = lua_load(lua, next_source_piece, &(struct reading){slice_of(prelude), text}, name);
    sandbox->is_parsing = false;
    if (sandbox->stop_reason) sandbox_stop(sandbox, sandbox->stop_reason);
    return status;
}

static void *refuse_block(struct sandbox *sandbox) {
    if (!sandbox->is_parsing) sandbox_stop_for_memory(sandbox);
    sandbox->stop_reason = no_memory;
    return NULL;
}

static void *limited_allocate(void *context, void *block, size_t size, size_t new_size) {
    struct sandbox *sandbox = context;
    size_t used = sandbox->used - size + new_size;
    if (new_size == 0) {
        block_cache_give(&sandbox->blocks, block, size);
        sandbox->used = used;
        return NULL;
    }
    if (new_size > size && used > sandbox->ceiling) return refuse_block(sandbox);
    if (used > sandbox->collect_above) {
        sandbox->collect_above = SIZE_MAX;
        lua_gc(sandbox->lua, LUA_GCRESTART, 0); /* It only sets a threshold, so it is safe here. */
    }
    void *resized = block_cache_resize(&sandbox->blocks, block, size, new_size);
    if (!resized && sandbox->lua) return refuse_block(sandbox);
    if (resized) sandbox->used = used;
    return resized;
}

/* Outside lua_pcall, only a string or a table too large for Lua raises an error. */
static int on_panic(lua_State *lua) {
    sandbox_stop_for_memory(sandbox_of(lua));
}

void sandbox_tick(struct sandbox *sandbox) {
    sandbox->tick_due = false;
    lua_sethook(sandbox->thread, NULL, 0, 0);
    sandbox->on_tick(sandbox);
}

static void on_hook(lua_State *lua, lua_Debug *where) {
    (void)where;
    lua_sethook(lua, NULL, 0, 0); /* A new coroutine inherits the hook. */
    sandbox_tick(sandbox_of(lua));
}

static void set_ticking(struct sandbox *sandbox, bool ticking) {
    struct timespec period = {.tv_nsec = ticking ? TICK_NS : 0};
    sandbox->ticking = ticking;
    timer_settime(sandbox->timer, 0, &(struct itimerspec){period, period}, NULL);
}

/* A standing count hook would slow every instruction, and one instruction can take long. So a
 * timer sets the hook, which Lua allows from a signal handler. The timer is left running after a
 * script, to save two system calls for each, and stops when it finds none. */
static void on_timer(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_code != SI_TIMER) return;
    struct sandbox *sandbox = info->si_value.sival_ptr;
    int saved_errno = errno;
    if (sandbox->running) {
        sandbox->tick_due = true;
        /* Calls are hooked too, for library loops that call only C functions. */
        lua_sethook(sandbox->thread, on_hook, LUA_MASKCOUNT | LUA_MASKCALL, 1);
    } else {
        set_ticking(sandbox, false);
    }
    errno = saved_errno;
}

/* The manual gives the field this name, which musl defines and older glibc does not. */
#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

bool sandbox_open(struct sandbox *sandbox) {
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = SIGRTMIN,
                             .sigev_value.sival_ptr = sandbox,
                             .sigev_notify_thread_id = gettid()};
    return sigaction(SIGRTMIN, &action, NULL) == 0 &&
           timer_create(CLOCK_MONOTONIC, &event, &sandbox->timer) == 0;
}

void sandbox_discard(struct sandbox *sandbox) {
    if (!sandbox->lua) return;
    sandbox->ceiling = sandbox->collect_above = SIZE_MAX;
    lua_close(sandbox->lua);
    sandbox->lua = NULL;
}

void sandbox_close(struct sandbox *sandbox) {
    timer_delete(sandbox->timer);
    sandbox_discard(sandbox);
    block_cache_release(&sandbox->blocks);
}

static void create_interpreter(struct sandbox *sandbox) {
    size_t ceiling = sandbox->ceiling;
    sandbox->ceiling = sandbox->collect_above = SIZE_MAX;
    sandbox->used = 0;
    if (!(sandbox->lua = lua_newstate(limited_allocate, sandbox))) sandbox_stop_for_memory(sandbox);
    sandbox->generation++;
    lua_atpanic(sandbox->lua, on_panic);
    sandbox->prepare(sandbox);
    sandbox->ceiling = ceiling;
    sandbox->used_when_clean = sandbox->used;
}

/* When the collector runs shows in a script's results: in weak tables, and in where a key that was
 * removed and set again is listed. So it works between runs, and earlier scripts have no bearing on
 * one that takes little memory. A step does work in proportion to the garbage just made. */
static void collect_between_runs(struct sandbox *sandbox, size_t used_before) {
    sandbox->ceiling = sandbox->collect_above = SIZE_MAX;
    if (sandbox->used < 2 * sandbox->used_when_clean + LEAST_GARBAGE) return;
    size_t made_kb = sandbox->used > used_before ? (sandbox->used - used_before) >> 10 : 0;
    if (lua_gc(sandbox->lua, LUA_GCSTEP, (int)(LEAST_STEP_KB + 2 * made_kb)))
        sandbox->used_when_clean = sandbox->used;
}

const char *sandbox_run(struct sandbox *sandbox, size_t ceiling, void (*body)(struct sandbox *)) {
    sandbox->ceiling = ceiling;
    if (setjmp(sandbox->exit)) {
        sandbox->running = sandbox->is_parsing = false;
        sandbox_discard(sandbox);
        return sandbox->stop_reason;
    }
    if (!sandbox->lua) create_interpreter(sandbox);
    size_t used_before = sandbox->used;
    int top = lua_gettop(sandbox->lua);
    lua_gc(sandbox->lua, LUA_GCSTOP, 0);
    sandbox->collect_above =
        used_before + (ceiling / 16 < UNCOLLECTED_GROWTH ? ceiling / 16 : UNCOLLECTED_GROWTH);
    sandbox->thread = sandbox->lua;
    sandbox->running = true;
    if (!sandbox->ticking) set_ticking(sandbox, true);
    body(sandbox);
    sandbox->running = false;
    if (lua_gettop(sandbox->lua) > top) lua_settop(sandbox->lua, top);
    collect_between_runs(sandbox, used_before);
    return NULL;
}
