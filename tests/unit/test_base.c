#include <fnmatch.h>
#include <stdio.h>

#include "server/base/glob.h"
#include "server/base/table.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/dice.h"

enum { NODES = 20000 };

struct item {
    struct table_node node;
    bool present;
    int visits;
    char key[8];
};

static struct item items[NODES];

static struct slice key_of(size_t index, char *out) {
    return (struct slice){out, (size_t)snprintf(out, 8, "%u", (unsigned)(index % NODES))};
}

static void count_visit(void *context, struct table_node *node) {
    (void)context;
    ((struct item *)node)->visits++;
}

static void the_table_agrees_with_an_array_and_never_leaps(void **state) {
    (void)state;
    struct dice dice = {2};
    struct table table;
    table_init(&table, offsetof(struct item, key));
    for (int step = 0; step < 40 * NODES; step++) {
        bool filling = step / (10 * NODES) % 2 == 0;
        size_t index = dice_below(&dice, NODES), buckets = table.bucket_count;
        char text[8];
        struct slice key = key_of(index, text);
        struct item *item = &items[index];
        assert_ptr_equal(table_find(&table, key), item->present ? &item->node : NULL);
        if (filling && !item->present) table_insert(&table, &item->node, key);
        if (!filling && item->present) table_remove(&table, &item->node);
        item->present = filling;
        assert_in_range(table.bucket_count + 8, buckets, buckets + 16);
        if (step % (3 * NODES) != 0) continue;
        for (size_t i = 0; i < NODES; i++) items[i].visits = 0;
        table_for_each(&table, count_visit, NULL);
        for (size_t i = 0; i < NODES; i++) assert_int_equal(items[i].visits, items[i].present);
    }
    assert_in_range(table.bucket_count, 0, NODES / 10);
    table_release(&table);
}

static void patterns_agree_with_the_c_library(void **state) {
    (void)state;
    static const char *const elements[] = {"a", "b",    "c",    "*",     "*",
                                           "?", "[ab]", "[^a]", "[b-c]", "\\*"};
    struct dice dice = {3};
    int matches = 0;
    for (int round = 0; round < 100000; round++) {
        char pattern[64] = "", text[8] = "", *end = pattern;
        for (size_t left = dice_below(&dice, 6); left > 0; left--)
            end = stpcpy(end, elements[dice_below(&dice, COUNT_OF(elements))]);
        for (size_t i = 0, length = dice_below(&dice, 7); i < length; i++)
            text[i] = "abc*"[dice_below(&dice, 4)];
        bool expected = fnmatch(pattern, text, 0) == 0;
        assert_int_equal(glob_match(slice_of(pattern), slice_of(text), false), expected);
        matches += expected;
    }
    assert_in_range(matches, 5000, 95000);
    assert_true(glob_match(SLICE("BF-[D-F]*"), SLICE("bf-error-rate"), true));
}

static void integers_are_read_as_strictly_as_redis_reads_them(void **state) {
    (void)state;
    static const int64_t good[] = {0, -1, 10, INT64_MAX, INT64_MIN};
    static const char *const bad[] = {"",
                                      "-",
                                      "-0",
                                      "01",
                                      "+1",
                                      " 1",
                                      "1 ",
                                      "1.0",
                                      "9223372036854775808",
                                      "-9223372036854775809"};
    char text[INTEGER_TEXT_SIZE];
    int64_t number;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(slice_to_integer(slice_from_integer(text, good[i]), &number));
        assert_true(number == good[i]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(slice_to_integer(slice_of(bad[i]), &number));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_agrees_with_an_array_and_never_leaps),
        cmocka_unit_test(patterns_agree_with_the_c_library),
        cmocka_unit_test(integers_are_read_as_strictly_as_redis_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
