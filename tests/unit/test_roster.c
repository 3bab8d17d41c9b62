/* What makes a quorum, and that a note has room for the longest charter. */
#include "server/replication/charter.h"
#include "server/storage/note.h"
#include "tests/unit/filters/support/unit.h"

enum { NODES = 5, GROUPS = 1 << NODES };

/* Node 1 is bit 0 of a group. */
static bool is_quorum(const struct roster *roster, unsigned group) {
    uint64_t values[ROSTER_MOST_SEATS];
    for (size_t i = 0; i < roster->count; i++)
        values[i] = (group >> (roster->seats[i].node - 1)) & 1;
    return roster_agreed(roster, values) == 1;
}

static void propose(struct roster *roster, unsigned group, unsigned primary) {
    for (unsigned i = 0; i < NODES; i++)
        roster_propose(roster, i + 1, 0,
                       i == primary ? PRIMARY_VOTES
                                    : (uint8_t)(((group >> i) & 1) * REPLICA_VOTES));
}

static struct roster settled(unsigned group, unsigned primary) {
    struct roster roster = {0};
    propose(&roster, group, primary);
    roster_settle(&roster);
    return roster;
}

static void small_groups_need_what_the_manual_says(void **state) {
    (void)state;
    struct roster pair = settled(0x3, 0), three = settled(0x7, 0), four = settled(0xf, 0);
    assert_false(is_quorum(&pair, 0x1));
    assert_true(is_quorum(&pair, 0x2));
    for (unsigned group = 0; group < 8; group++)
        assert_int_equal(is_quorum(&three, group), __builtin_popcount(group) >= 2);
    assert_false(is_quorum(&four, 0x3));
    assert_true(is_quorum(&four, 0x6));
}

static void assert_quorums_meet(const struct roster *one, const struct roster *other) {
    for (unsigned group = 0; group < GROUPS; group++)
        assert_false(is_quorum(one, group) && is_quorum(other, ~group));
}

static void quorums_meet_across_each_step_of_any_change(void **state) {
    (void)state;
    for (unsigned from = 0; from < GROUPS; from++) {
        for (unsigned to = 0; to < GROUPS * NODES; to++) {
            struct roster before = settled(from, 0), changing = before;
            propose(&changing, to % GROUPS, to / GROUPS);
            struct roster after = changing;
            roster_settle(&after);
            assert_true(is_quorum(&changing, GROUPS - 1));
            assert_quorums_meet(&before, &changing);
            assert_quorums_meet(&changing, &after);
            assert_quorums_meet(&after, &after);
        }
    }
}

static void the_longest_charter_leaves_room_for_an_identity(void **state) {
    (void)state;
    enum { LONGEST_IDENTITY = 100 };
    struct charter charter = {.family = NAME_MOST, .epoch = INT32_MAX, .id = charter_draw_id()};
    for (unsigned i = 0; i < 2 * ROSTER_MOST_SEATS; i++) {
        charter_branch(&charter, charter_draw_id(), FIELD_MOST);
        roster_propose(&charter.roster, NAME_MOST - i, UINT32_MAX, REPLICA_VOTES);
    }
    struct fields text = {0};
    charter_write(&charter, &text);
    assert_true(text.size + LONGEST_IDENTITY < NOTE_LIMIT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_groups_need_what_the_manual_says),
        cmocka_unit_test(quorums_meet_across_each_step_of_any_change),
        cmocka_unit_test(the_longest_charter_leaves_room_for_an_identity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
