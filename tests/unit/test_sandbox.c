#include <lualib.h>

#include "server/scripting/sandbox.h"
#include "tests/unit/filters/support/unit.h"

enum { TRIALS = 40 };

static const char stopped[] = "stopped";
static bool stop_at_next_tick;

static void open_libraries(struct sandbox *sandbox) {
    lua_cpcall(sandbox->lua, luaopen_base, NULL);
}

static void stop_if_wanted(struct sandbox *sandbox) {
    if (stop_at_next_tick) sandbox_stop(sandbox, stopped);
}

static void idle_hook(lua_State *lua, lua_Debug *where) {
    (void)lua, (void)where;
}

/* Ticks until the timer fires in the middle of one, and then runs a long loop. */
static void loop_after_an_interrupted_tick(struct sandbox *sandbox) {
    stop_at_next_tick = false;
    if (sandbox_load(sandbox->lua, "", SLICE("for i = 1, 2e9 do end"), "loop") != 0) return;
    do {
        lua_sethook(sandbox->lua, idle_hook, LUA_MASKCOUNT, 1);
        sandbox_tick(sandbox);
    } while (!sandbox->tick_due);
    stop_at_next_tick = true;
    lua_call(sandbox->lua, 0, 0);
}

static void a_script_can_be_stopped_whenever_the_timer_fired(void **state) {
    (void)state;
    static struct sandbox sandbox = {.prepare = open_libraries, .on_tick = stop_if_wanted};
    assert_true(sandbox_open(&sandbox));
    for (int trial = 0; trial < TRIALS; trial++)
        assert_ptr_equal(sandbox_run(&sandbox, SIZE_MAX, loop_after_an_interrupted_tick), stopped);
    sandbox_close(&sandbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_script_can_be_stopped_whenever_the_timer_fired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
