/* A connection's held replies, against a model that knows the offset of every byte. */
#include "server/net/holds.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/dice.h"

static void no_reply_goes_early_and_all_go_in_the_end(void **state) {
    (void)state;
    enum { TURNS = 2000, MOST_FRESH = 5 };
    static uint64_t needs[TURNS * MOST_FRESH];
    struct dice dice = {1};
    struct holds holds = {0};
    size_t written = 0, sent = 0;
    uint64_t write_offset = 0, acknowledged = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        write_offset += dice_below(&dice, 3);
        for (uint64_t i = dice_below(&dice, MOST_FRESH); i > 0; i--)
            needs[written++] = write_offset;
        if (dice_below(&dice, 6) == 0)
            acknowledged += dice_below(&dice, write_offset - acknowledged + 1);
        holds_update(&holds, written - sent, write_offset, acknowledged);
        assert_int_equal(holds.sendable + holds.held, written - sent);
        if (holds.sendable > 0) assert_true(needs[sent + holds.sendable - 1] <= acknowledged);
        size_t share = dice_below(&dice, holds.sendable + 1);
        holds.sendable -= share;
        sent += share;
    }
    holds_update(&holds, written - sent, write_offset, write_offset);
    assert_int_equal(holds.sendable, written - sent);
}

static void a_client_that_never_stops_writing_is_answered(void **state) {
    (void)state;
    enum { LAG = 2 * MOST_HOLDS };
    struct holds holds = {0};
    size_t unsent = 0;
    for (uint64_t offset = LAG; offset < 1000; offset++) {
        holds_update(&holds, ++unsent, offset, offset - LAG);
        unsent -= holds.sendable;
        holds.sendable = 0;
        assert_in_range(unsent, 1, 2 * LAG);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_reply_goes_early_and_all_go_in_the_end),
        cmocka_unit_test(a_client_that_never_stops_writing_is_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
