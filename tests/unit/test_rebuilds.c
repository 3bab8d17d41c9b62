/* Aborting every rebuild of one keyspace. */
#include "server/base/memory.h"
#include "server/values/filter.h"
#include "tests/unit/filters/support/unit.h"

static struct filter *new_filter(void) {
    struct filter_params params = {.capacity = 10, .error_rate = 0.01, .expansion = 2};
    struct filter *filter;
    assert_int_equal(filter_create(&params, memory_for_data(), &filter), FILTER_OK);
    return filter;
}

static struct entry *put_rebuilding(struct keyspace *keyspace, unsigned db, struct slice key) {
    struct entry *entry =
        keyspace_put(keyspace, db, key, filter_value_of(new_filter()), NO_EXPIRY, true);
    assert_true(rebuild_start(keyspace, entry, new_filter(), (struct rebuild_driver){7, 1}));
    return entry;
}

static bool is_rebuilding(struct keyspace *keyspace, unsigned db, struct slice key) {
    return keyspace_peek(keyspace, db, key)->value.replacement != NULL;
}

static void catch_up(struct keyspace *follower, struct journal *journal) {
    assert_int_equal(keyspace_replay(follower, buffer_slice(&journal->batch)), VALUE_OK);
    journal_flush(journal);
}

static void it_finds_moved_keys_spares_other_keyspaces_and_is_journalled(void **state) {
    (void)state;
    struct journal journal;
    journal_init(&journal);
    struct keyspace *keyspace = keyspace_create(2, &journal, value_type_by_id);
    struct keyspace *follower = keyspace_create(2, NULL, value_type_by_id);
    put_rebuilding(keyspace, 1, SLICE("flushed"));
    keyspace_flush(keyspace, 1);
    keyspace_delete(keyspace, put_rebuilding(keyspace, 0, SLICE("deleted")));
    put_rebuilding(keyspace, 0, SLICE("still"));
    assert_true(keyspace_move(keyspace, put_rebuilding(keyspace, 0, SLICE("a")), 1, SLICE("b")));
    catch_up(follower, &journal);

    assert_int_equal(rebuild_abort_all(keyspace), 2);
    assert_false(is_rebuilding(keyspace, 0, SLICE("still")));
    assert_true(is_rebuilding(follower, 0, SLICE("still")));
    catch_up(follower, &journal);
    assert_false(is_rebuilding(follower, 0, SLICE("still")));
    assert_false(is_rebuilding(follower, 1, SLICE("b")));
    assert_int_equal(rebuild_abort_all(follower), 0);
    keyspace_destroy(keyspace);
    keyspace_destroy(follower);
    journal_release(&journal);
}

static void it_finds_keys_that_were_loaded_elsewhere_and_adopted(void **state) {
    (void)state;
    struct keyspace *keyspace = keyspace_create(1, NULL, value_type_by_id);
    struct keyspace *loaded = keyspace_create(1, NULL, value_type_by_id);
    struct buffer stored = EMPTY_BUFFER;
    value_write(&put_rebuilding(keyspace, 0, SLICE("k"))->value, false, &stored);
    struct decoder in = decoder_of(buffer_slice(&stored));
    struct value value;
    assert_int_equal(value_read(&in, value_type_by_id, &value), VALUE_OK);
    assert_non_null(keyspace_put(loaded, 0, SLICE("k"), value, NO_EXPIRY, false));
    keyspace_adopt(keyspace, loaded);
    assert_int_equal(rebuild_abort_all(keyspace), 1);
    assert_false(is_rebuilding(keyspace, 0, SLICE("k")));
    buffer_release(&stored);
    keyspace_destroy(keyspace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_moved_keys_spares_other_keyspaces_and_is_journalled),
        cmocka_unit_test(it_finds_keys_that_were_loaded_elsewhere_and_adopted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
