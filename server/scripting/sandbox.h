/* server/scripting/sandbox.h: a Lua interpreter that can be stopped from outside.
 *
 * It is the reference Lua 5.1, which Redis embeds too. Scripts build filter items from pairs,
 * cjson.encode and string.format, so they must get the same bytes here as there, and on every run.
 * LuaJIT is quicker at long loops, but it orders a table's keys anew in each process and rounds
 * decimals otherwise, and the short scripts of clients spend their time in commands anyway.
 *
 * A Lua error can be caught, so a limit does not raise one. It jumps straight out of the
 * interpreter, which is then thrown away. Code that runs under sandbox_run must therefore own
 * nothing that only its own stack frame points to. One thread uses a sandbox. */
#pragma once

#include <lauxlib.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>

#include "protocol/slice.h"
#include "server/scripting/block_cache.h"

struct sandbox {
    lua_State *lua;       /* NULL until the first run, and after a discard. */
    uint64_t generation;  /* Moves with each new interpreter; references do not outlive one. */
    size_t used, ceiling; /* Bytes of Lua's heap. */

    void (*prepare)(struct sandbox *sandbox); /* Fills a new interpreter. */
    void (*on_tick)(struct sandbox *sandbox); /* Every few milliseconds of a run. */

    lua_State *volatile thread; /* The coroutine that is running, or `lua`. */
    size_t collect_above;       /* The collector rests until a run's heap passes this. */
    size_t used_when_clean;     /* After the collector's last full cycle. */
    struct block_cache blocks;
    bool is_parsing;
    timer_t timer;
    volatile sig_atomic_t running, ticking, tick_due;
    const char *stop_reason;
    jmp_buf exit;
};

/* Set `prepare` and `on_tick` first, and use it from this thread only. False without resources. */
bool sandbox_open(struct sandbox *sandbox);
void sandbox_close(struct sandbox *sandbox);
/* Frees the interpreter. The next run makes a new one. */
void sandbox_discard(struct sandbox *sandbox);

/* NULL if `body` returned, or else why it was stopped, as an error reply. What `body`
 * leaves on the stack is dropped. */
const char *sandbox_run(struct sandbox *sandbox, size_t ceiling, void (*body)(struct sandbox *));

/* The rest is for code under sandbox_run. */
_Noreturn void sandbox_stop(struct sandbox *sandbox, const char *reason);
_Noreturn void sandbox_stop_for_memory(struct sandbox *sandbox);
void sandbox_tick(struct sandbox *sandbox);

/* As luaL_loadbuffer, but for source text only, since unchecked bytecode can corrupt memory.
 * `prelude` is read first, as part of the first line. */
int sandbox_load(lua_State *lua, const char *prelude, struct slice text, const char *name);

/* Lua code is interrupted by itself. C code that may take long calls this as it goes. */
static inline void sandbox_poll(struct sandbox *sandbox) {
    if (sandbox->tick_due) sandbox_tick(sandbox);
}

static inline struct sandbox *sandbox_of(lua_State *lua) {
    void *sandbox;
    lua_getallocf(lua, &sandbox);
    return sandbox;
}

/* A string or a number on the stack. Borrowed while it stays there. */
static inline struct slice stack_slice(lua_State *lua, int index) {
    struct slice text;
    text.data = luaL_checklstring(lua, index, &text.len);
    return text;
}

static inline void push_slice(lua_State *lua, struct slice text) {
    lua_pushlstring(lua, text.data, text.len);
}
