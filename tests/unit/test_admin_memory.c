/* Fails each allocation in turn, in start-up and in the commands on users, settings and channels.
 */
#include "tests/unit/filters/support/unit.h"

#include "server/base/memory.h"
#include "server/config/text.h"
#include "server/service/core.h"

struct rig {
    uv_loop_t loop;
    struct config *config;
    struct core core;
};

static bool rig_open(struct rig *rig) {
    rig->config = config_create();
    if (!rig->config) return false;
    uv_loop_init(&rig->loop);
    struct slice text = SLICE("slowlog-log-slower-than 0\nuser app on >a ~k* &c* +@all -echo\n");
    struct error error;
    return core_open(&rig->core, &rig->loop, rig->config) &&
           config_read_text(rig->config, "text", text, &error) &&
           acl_load(rig->core.acl, NULL, NULL, &error);
}

static void rig_close(struct rig *rig) {
    if (!rig->config) return;
    core_stop(&rig->core);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    uv_loop_close(&rig->loop);
    core_release(&rig->core);
    config_destroy(rig->config);
}

static void describe_state(const struct rig *rig, struct buffer *out) {
    LIST_FOR_EACH(link, &rig->core.acl->users.all)
        acl_write_user(CONTAINER_OF(link, struct acl_user, link), out);
    const struct settings *settings = config_settings(rig->config);
    buffer_printf(out, " %s %s", settings->masteruser, settings->requirepass);
}

/* Whether it got as far as the failing allocation. */
static bool run_failing(const char *line, long successes) {
    struct rig rig;
    struct session session;
    struct words words;
    struct buffer before = EMPTY_BUFFER, after = EMPTY_BUFFER;
    assert_true(rig_open(&rig));
    assert_true(text_split(slice_of(line), &words, &(struct error){0}));
    sessions_open(&rig.core.sessions, &session, NULL);
    describe_state(&rig, &before);

    memory_fail_after(successes);
    dispatcher_run(rig.core.dispatcher, &session, &(struct request){words.at, words.count, 0}, 1);
    bool failed = !memory_fail_after(-1);

    describe_state(&rig, &after);
    assert_true(session.reply.out.len > 0 || session.reply.out.failed);
    if (session.reply.errors > 0) assert_string_equal(before.data, after.data);
    if (!failed) assert_int_equal(session.reply.errors, strstr(line, "wrong") != NULL);
    buffer_release(&before);
    buffer_release(&after);
    memory_free(words.at);
    sessions_close(&rig.core.sessions, &session);
    rig_close(&rig);
    return failed;
}

static void test_a_refused_command_changes_and_leaks_nothing(void **state) {
    (void)state;
    static const char *const lines[] = {
        "acl setuser app >b ~more &more -ping",
        "acl setuser new on ~a +@read",
        "acl list",
        "acl getuser app",
        "auth app wrong",
        "hello 3 auth app a setname me",
        "config set masteruser me requirepass secret save \"1 2\"",
        "config get *",
        "client info",
        "info all",
        "subscribe a b c d e f",
        "psubscribe a* b*",
    };
    size_t used = memory_used();
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        long successes = 0;
        while (run_failing(lines[i], successes)) successes++;
        assert_true(successes > 0);
        assert_int_equal(memory_used(), used);
    }
}

static void test_a_failed_start_leaks_nothing(void **state) {
    (void)state;
    size_t used = memory_used();
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        struct rig rig;
        memory_fail_after(successes);
        bool opened = rig_open(&rig);
        failed = !memory_fail_after(-1);
        if (!failed) assert_true(opened);
        if (opened) assert_non_null(acl_users_find(&rig.core.acl->users, SLICE("app")));
        rig_close(&rig);
        assert_int_equal(memory_used(), used);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_refused_command_changes_and_leaks_nothing),
        cmocka_unit_test(test_a_failed_start_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
