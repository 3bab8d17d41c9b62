#include "server/scripting/sandbox.h"

#include <errno.h>
#include <luajit.h>
#include <unistd.h>

enum { TICK_NS = 5 * 1000 * 1000, C_STACK_LIMIT = 1 << 20, SOURCE_PIECE_SIZE = 4096 };

static const char no_memory[] = "OOM the script needs more memory than lua-memory-limit";

void sandbox_stop(struct sandbox *sandbox, const char *reason) {
    sandbox->stop_reason = reason;
    longjmp(sandbox->exit, 1);
}

void sandbox_stop_for_memory(struct sandbox *sandbox) {
    sandbox_stop(sandbox, no_memory);
}

void sandbox_check_depth(struct sandbox *sandbox) {
    if (sandbox->stack_start - (uintptr_t)__builtin_frame_address(0) > C_STACK_LIMIT)
        sandbox_stop(sandbox, "ERR C stack overflow");
}

/* The parser calls no hook and can take quadratic time, so it gets its text in pieces. */
static const char *next_source_piece(lua_State *lua, void *context, size_t *size) {
    struct slice *rest = context;
    sandbox_poll(sandbox_of(lua));
    const char *piece = rest->data;
    *size = rest->len < SOURCE_PIECE_SIZE ? rest->len : SOURCE_PIECE_SIZE;
    *rest = (struct slice){piece + *size, rest->len - *size};
    return piece;
}

int sandbox_load(lua_State *lua, struct slice text, const char *name) {
    int status = lua_loadx(lua, next_source_piece, &text, name, "t");
    /* LuaJIT's parser opens the FFI by itself when it meets such a number. */
    lua_getfield(lua, LUA_REGISTRYINDEX, "_LOADED");
    lua_getfield(lua, -1, "ffi");
    if (!lua_isnil(lua, -1))
        sandbox_stop(sandbox_of(lua), "ERR malformed number: Lua 5.1 has no LL, ULL or i suffix");
    lua_pop(lua, 2);
    return status;
}

/* Wraps LuaJIT's own allocator, whose addresses are sure to fit its tagged pointers. */
static void *limited_allocate(void *context, void *block, size_t size, size_t new_size) {
    struct sandbox *sandbox = context;
    size_t used = sandbox->used - size + new_size;
    if (new_size > size) {
        if (used > sandbox->ceiling) sandbox_stop_for_memory(sandbox);
        sandbox_check_depth(sandbox);
    }
    void *resized = sandbox->allocate(sandbox->heap, block, size, new_size);
    if (!resized && new_size > 0) sandbox_stop_for_memory(sandbox);
    sandbox->used = used;
    return resized;
}

/* Outside lua_pcall, only a string or a table too large for Lua raises an error. */
static int on_panic(lua_State *lua) {
    sandbox_stop_for_memory(sandbox_of(lua));
}

void sandbox_tick(struct sandbox *sandbox) {
    sandbox->tick_due = false;
    lua_sethook(sandbox->lua, NULL, 0, 0);
    sandbox->on_tick(sandbox);
}

static void on_hook(lua_State *lua, lua_Debug *where) {
    (void)where;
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
        /* A signal that lands while the hook is being cleared leaves it set but never called, and
         * LuaJIT mends that only when the hook changes. */
        lua_sethook(sandbox->lua, NULL, 0, 0);
        lua_sethook(sandbox->lua, on_hook, LUA_MASKCOUNT, 1);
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
    lua_sethook(sandbox->lua, NULL, 0, 0);
    lua_setallocf(sandbox->lua, sandbox->allocate, sandbox->heap);
    lua_close(sandbox->lua);
    sandbox->lua = NULL;
    sandbox->used = 0;
}

void sandbox_close(struct sandbox *sandbox) {
    timer_delete(sandbox->timer);
    sandbox_discard(sandbox);
}

static void create_interpreter(struct sandbox *sandbox) {
    lua_State *lua = sandbox->lua = luaL_newstate();
    if (!lua) sandbox_stop_for_memory(sandbox);
    sandbox->generation++;
    sandbox->used = (size_t)lua_gc(lua, LUA_GCCOUNT, 0) * 1024 + lua_gc(lua, LUA_GCCOUNTB, 0);
    sandbox->allocate = lua_getallocf(lua, &sandbox->heap);
    lua_setallocf(lua, limited_allocate, sandbox);
    lua_atpanic(lua, on_panic);
    /* Compiled traces would skip the hook. */
    luaJIT_setmode(lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF);
    sandbox->prepare(sandbox);
}

const char *sandbox_run(struct sandbox *sandbox, size_t ceiling, void (*body)(struct sandbox *)) {
    sandbox->ceiling = ceiling;
    sandbox->stack_start = (uintptr_t)__builtin_frame_address(0);
    if (setjmp(sandbox->exit)) {
        sandbox->running = false;
        sandbox_discard(sandbox);
        return sandbox->stop_reason;
    }
    if (!sandbox->lua) create_interpreter(sandbox);
    sandbox->running = true;
    if (!sandbox->ticking) set_ticking(sandbox, true);
    body(sandbox);
    sandbox->running = false;
    return NULL;
}
