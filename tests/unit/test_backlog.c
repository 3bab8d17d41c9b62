#include "server/base/memory.h"
#include "server/replication/history.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/dice.h"

enum { STREAM_SIZE = 4 << 20, BASE = 1234, SLACK = 64 * 1024 };

static char stream[STREAM_SIZE];

static void assert_holds_stream(const struct backlog *backlog, uint64_t offset) {
    for (struct slice bytes; (bytes = backlog_read(backlog, offset)).len > 0; offset += bytes.len)
        assert_true(slice_equals(bytes, (struct slice){stream + offset - BASE, bytes.len}));
    assert_int_equal(offset, backlog->end);
}

static void it_holds_the_tail_whatever_fails(void **state) {
    (void)state;
    struct dice dice = {1};
    for (size_t i = 0; i < STREAM_SIZE; i++) stream[i] = (char)dice_below(&dice, 256);
    size_t used = memory_used(), failures = 0;
    struct backlog backlog = {0};
    backlog_reset(&backlog, BASE);
    for (size_t at = 0, size; at < STREAM_SIZE - 3 * SLACK; at += size) {
        size = dice_below(&dice, 8) == 0 ? SLACK * dice_below(&dice, 3) : dice_below(&dice, 9000);
        memory_fail_after(dice_below(&dice, 5) == 0 ? 0 : -1);
        bool kept = backlog_append(&backlog, (struct slice){stream + at, size});
        memory_fail_after(-1);
        failures += !kept;
        assert_int_equal(backlog.end, BASE + at + size);
        assert_true(kept || backlog.start == backlog.end);

        uint64_t oldest = backlog.start + dice_below(&dice, (backlog.end - backlog.start) / 3 + 1);
        backlog_trim(&backlog, oldest);
        assert_in_range(oldest - backlog.start, 0, SLACK - 1);
        assert_holds_stream(&backlog, oldest);
    }
    assert_true(failures > 0);
    backlog_reset(&backlog, 0);
    assert_int_equal(memory_used(), used);
}

static void a_branch_answers_to_its_parent_only_up_to_the_fork(void **state) {
    (void)state;
    struct history history = {0};
    struct history_id primary = {"0123456789012345678901234567890123456789"};
    history_adopt(&history, &(struct charter){.id = primary}, BASE);
    assert_true(history_append(&history, (struct record){1, "theirs", strlen("theirs")}, true));
    uint64_t fork = history_offset(&history);
    history_branch(&history);
    assert_true(history_append(&history, (struct record){1, "ours", strlen("ours")}, true));
    uint64_t end = history_offset(&history);
    struct history_id own = history.charter.id;

    assert_false(history_reaches(&history, &primary, BASE - 1));
    assert_true(history_reaches(&history, &primary, BASE));
    assert_true(history_reaches(&history, &primary, fork));
    assert_false(history_reaches(&history, &primary, end));
    assert_true(history_reaches(&history, &own, end));
    assert_false(history_reaches(&history, &own, end + 1));

    history_restart(&history, 1);
    assert_false(history_reaches(&history, &own, history_offset(&history)));
    assert_false(history_reaches(&history, &primary, fork));
    history_release(&history);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_the_tail_whatever_fails),
        cmocka_unit_test(a_branch_answers_to_its_parent_only_up_to_the_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
