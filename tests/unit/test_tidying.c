#include "server/values/string.h"
#include "server/values/types.h"
#include "tests/unit/filters/support/unit.h"

enum { BUDGET = 10, KEYS_A_TURN = 100, TURNS = 100 };

static void put(struct keyspace *keyspace, int64_t number, int64_t expires_ms) {
    char digits[INTEGER_TEXT_SIZE];
    struct value value;
    assert_true(string_value_create(SLICE("v"), &value));
    assert_non_null(
        keyspace_put(keyspace, 0, slice_from_integer(digits, number), value, expires_ms, false));
}

static void expiry_keeps_up_with_a_client_that_outruns_its_budget(void **state) {
    (void)state;
    struct keyspace *keyspace = keyspace_create(1, NULL, value_type_by_id);
    for (int64_t turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < KEYS_A_TURN; i++) put(keyspace, turn * KEYS_A_TURN + i, turn);
        keyspace_set_time(keyspace, turn + 1);
        keyspace_tidy(keyspace, BUDGET);
        assert_in_range(keyspace_counts(keyspace, 0).keys, 0, KEYS_A_TURN);
    }
    keyspace_destroy(keyspace);
}

static void keys_that_expire_at_once_leave_a_few_at_a_time(void **state) {
    (void)state;
    struct keyspace *keyspace = keyspace_create(1, NULL, value_type_by_id);
    for (int i = 0; i < BUDGET * TURNS; i++) put(keyspace, i, 1);
    keyspace_set_time(keyspace, 2);
    for (int turn = 1; turn <= TURNS; turn++) {
        assert_int_equal(keyspace_tidy(keyspace, BUDGET), turn < TURNS);
        assert_int_equal(keyspace_stats(keyspace)->expired, turn * BUDGET);
    }
    keyspace_destroy(keyspace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expiry_keeps_up_with_a_client_that_outruns_its_budget),
        cmocka_unit_test(keys_that_expire_at_once_leave_a_few_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
