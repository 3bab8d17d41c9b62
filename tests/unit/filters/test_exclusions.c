/* Confirmed false positives. */
#include <stdlib.h>

#include "filters/exclusions.h"
#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/specimens.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/tape.h"
#include "tests/unit/filters/support/unit.h"

static struct checked_mem mem;

static struct filter *filled(uint64_t count) {
    struct filter *filter = filter_made(params_for(FILTER_BLOOM, count, 0.1), &mem.mem);
    ids_add(filter, 0, count, NULL);
    return filter;
}

static bool exclude(struct filter *filter, uint64_t id, enum filter_status expected,
                    struct filter_journal *journal) {
    bool excluded;
    assert_int_equal(filter_exclude(filter, ids_now, id_item(&id), &excluded, journal), expected);
    return excluded;
}

static void false_positives_go_until_they_are_added(void **state) {
    (void)state;
    struct filter *filter = filled(5000);
    size_t plain_size = mem.bytes;
    uint64_t plain = state_digest(filter), hidden[1000];
    for (uint64_t i = 0, id = FIRST_STRANGER; i < COUNT_OF(hidden); i++) {
        hidden[i] = id = id_next_found(filter, id);
        assert_true(exclude(filter, id, FILTER_OK, NULL));
        assert_false(exclude(filter, id, FILTER_OK, NULL));
    }
    assert_int_equal(ids_found(filter, FIRST_STRANGER, hidden[999] - FIRST_STRANGER + 1), 0);
    ids_assert_present(filter, 0, 5000);
    assert_int_equal(filter_info(filter).exclusions, 1000);
    assert_int_equal(filter_info(filter).size, mem.bytes);
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        struct filter_item twice[] = {id_item(&hidden[i]), id_item(&hidden[i])};
        uint8_t outcomes[2];
        filter_insert(filter, twice, 2, false, outcomes, NULL);
        assert_int_equal(outcomes[0], FILTER_ITEM_ADDED);
        assert_int_equal(outcomes[1], FILTER_ITEM_PRESENT);
        assert_true(id_found(filter, hidden[i]));
    }
    assert_int_equal(mem.bytes, plain_size);
    assert_int_equal(state_digest(filter), plain);
    filter_destroy(filter);
}

static void an_absent_item_is_not_recorded(void **state) {
    (void)state;
    struct filter *filter = filter_made(params_for(FILTER_BLOOM, 100, 0.1), &mem.mem);
    size_t before = mem.bytes;
    assert_false(exclude(filter, 1, FILTER_OK, NULL));
    assert_int_equal(mem.bytes, before);
    filter_destroy(filter);
}

static void an_item_with_the_same_hash_is_not_hidden(void **state) {
    (void)state;
    struct filter_item excluded = {"ab", 2}, others[] = {{"aa", 2}, {"abc", 3}, {"a", 1}, {"", 0}};
    struct filter_exclusions *set = NULL;
    assert_int_equal(exclusions_add(&set, &mem.mem, 5, excluded), FILTER_OK);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(exclusions_contain(set, 5, others[i]));
        assert_false(exclusions_remove(&set, &mem.mem, 5, others[i]));
    }
    assert_true(exclusions_remove(&set, &mem.mem, 5, excluded));
    assert_null(set);
}

static void the_number_is_bounded(void **state) {
    (void)state;
    struct filter *filter = filled(FILTER_MAX_EXCLUSIONS + 1);
    for (uint64_t id = 0; id < FILTER_MAX_EXCLUSIONS; id++) exclude(filter, id, FILTER_OK, NULL);
    assert_false(exclude(filter, FILTER_MAX_EXCLUSIONS, FILTER_FULL, NULL));
    struct filter *copy = filter_copied(filter);
    assert_int_equal(ids_found(copy, 0, FILTER_MAX_EXCLUSIONS + 1), 1);
    id_insert(copy, 0, NULL);
    assert_true(exclude(copy, FILTER_MAX_EXCLUSIONS, FILTER_OK, NULL));
    filter_destroy(copy);
    filter_destroy(filter);
}

static void the_bytes_are_bounded(void **state) {
    (void)state;
    char *text = calloc(1, FILTER_MAX_EXCLUDED_BYTES + 1);
    struct filter_item items[] = {
        {text, FILTER_MAX_EXCLUDED_BYTES + 1}, {text, FILTER_MAX_EXCLUDED_BYTES}, {text, 1}};
    struct filter *filter = filled(100);
    uint8_t outcomes[COUNT_OF(items)];
    filter_insert(filter, items, COUNT_OF(items), false, outcomes, NULL);
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        bool excluded;
        assert_int_equal(filter_exclude(filter, ids_now, items[i], &excluded, NULL),
                         i == 1 ? FILTER_OK : FILTER_FULL);
    }
    filter_destroy(filter);
    free(text);
}

static void a_window_makes_room_from_lapsed_exclusions(void **state) {
    (void)state;
    struct filter_params params = params_for(FILTER_BLOOM, FILTER_MAX_EXCLUSIONS, 1e-9);
    params.window_ms = 60000;
    struct filter *filter = filter_made(params, &mem.mem), *follower = filter_copied(filter);
    struct tape tape = tape_make();
    for (uint64_t id = 0; id <= FILTER_MAX_EXCLUSIONS; id++) {
        ids_set_time(id < 4000 ? 10000 : 50000);
        id_insert(filter, id, &tape.journal);
        exclude(filter, id, id < FILTER_MAX_EXCLUSIONS ? FILTER_OK : FILTER_FULL, &tape.journal);
    }
    ids_set_time(80000);
    assert_true(exclude(filter, FILTER_MAX_EXCLUSIONS, FILTER_OK, &tape.journal));
    assert_int_equal(filter_info(filter).exclusions, FILTER_MAX_EXCLUSIONS - 4000 + 1);
    assert_int_equal(ids_found(filter, 0, FILTER_MAX_EXCLUSIONS + 1), 0);
    tape_play(&tape, follower);
    assert_same_state(filter, follower);
    tape_release(&tape);
    filter_destroy(filter);
    filter_destroy(follower);
}

static void each_failed_allocation_changes_nothing(void **state) {
    (void)state;
    struct filter *filter = filled(100);
    for (uint64_t id = 0; id < 40; id++) {
        uint64_t before = state_digest(filter);
        bool excluded;
        for (size_t granted = 0;; granted++) {
            mem.granted = granted;
            if (filter_exclude(filter, ids_now, id_item(&id), &excluded, NULL) != FILTER_NO_MEMORY)
                break;
            assert_int_equal(state_digest(filter), before);
        }
        assert_true(excluded);
    }
    mem.granted = 0;
    assert_int_equal(ids_insert(filter, 0, 100, NULL).added, 40);
    mem.granted = SIZE_MAX;
    filter_destroy(filter);
    checked_mem_assert_empty(&mem);
}

static void other_kinds_and_layouts_refuse(void **state) {
    (void)state;
    for (size_t i = 0; i < SPECIMEN_COUNT; i++) {
        struct filter_params params = specimen_at(i).params;
        bool able = params.kind == FILTER_BLOOM && params.layout == FILTER_NATIVE;
        struct filter *filter = filter_made(params, &mem.mem);
        id_insert(filter, 1, NULL);
        exclude(filter, 1, able ? FILTER_OK : FILTER_UNSUPPORTED, NULL);
        assert_int_equal(id_found(filter, 1), !able);
        filter_destroy(filter);
    }
}

int main(void) {
    mem = checked_mem_make();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(false_positives_go_until_they_are_added),
        cmocka_unit_test(an_absent_item_is_not_recorded),
        cmocka_unit_test(an_item_with_the_same_hash_is_not_hidden),
        cmocka_unit_test(the_number_is_bounded),
        cmocka_unit_test(the_bytes_are_bounded),
        cmocka_unit_test(a_window_makes_room_from_lapsed_exclusions),
        cmocka_unit_test(each_failed_allocation_changes_nothing),
        cmocka_unit_test(other_kinds_and_layouts_refuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
