/* What only the counting Bloom filter promises. */
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/unit.h"

enum { SATURATED = 15 };

static void it_takes_about_four_times_a_bloom_filters_memory(void **state) {
    (void)state;
    static const double rates[] = {0.03, 0.01, 0.003, 0.001, 1e-4, 1e-5, 1e-6};
    for (size_t i = 0; i < sizeof rates / sizeof *rates; i++) {
        struct filter_params bloom = params_for(FILTER_BLOOM, 1000000, rates[i]);
        struct filter_params counting = params_for(FILTER_COUNTING, 1000000, rates[i]);
        assert_in_range(100 * filter_planned_size(&counting) / filter_planned_size(&bloom), 370,
                        430);
    }
}

static void counters_count_until_they_saturate_and_then_stay_put(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    for (uint64_t copies = 1; copies <= 40; copies++) {
        struct filter *filter = filter_made(params_for(FILTER_COUNTING, 100, 0.001), &mem);
        struct filter_item item = id_item(&copies);
        for (uint64_t i = 0; i < copies; i++) ids_add(filter, copies, 1, NULL);
        assert_int_equal(filter_count(filter, item), copies < SATURATED ? copies : SATURATED);
        for (uint64_t i = 0; i < copies; i++) assert_true(filter_remove(filter, item, NULL));
        assert_int_equal(filter_count(filter, item), copies < SATURATED ? 0 : SATURATED);
        filter_destroy(filter);
    }
}

/* Saturated counters never empty, so they must count towards a layer being full. */
static void saturation_costs_no_item_and_leaves_the_rate_intact(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    struct filter *filter = filter_made(params_for(FILTER_COUNTING, 1000, 0.01), &mem);
    ids_add(filter, 0, 500, NULL);
    for (uint64_t id = 500; id < 8000; id++) {
        for (int i = 0; i < 20; i++) ids_add(filter, id, 1, NULL);
        for (int i = 0; i < 20; i++) assert_true(filter_remove(filter, id_item(&id), NULL));
    }
    ids_assert_present(filter, 0, 500);
    assert_true(ids_false_rate(filter, 500000) <= 0.01);
    filter_destroy(filter);
}

static void it_grows_as_a_bloom_filter_does(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    struct filter_params params = params_for(FILTER_COUNTING, 100, 0.001);
    for (params.expansion = 1; params.expansion <= 4; params.expansion++) {
        struct filter *filter = filter_made(params, &mem);
        ids_add(filter, 0, 20000, NULL);
        ids_assert_present(filter, 0, 20000);
        assert_int_equal(filter_layer_info(filter, 2).capacity,
                         100 * params.expansion * params.expansion);
        assert_in_range(filter_info(filter).layers, 3, 40);
        assert_true(ids_false_rate(filter, 100000) <= 0.001);
        filter_destroy(filter);
    }
}

static void repeats_do_not_use_up_capacity(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    struct filter_params params = params_for(FILTER_COUNTING, 1000, 0.01);
    params.nonscaling = true;
    struct filter *filter = filter_made(params, &mem);
    for (int round = 0; round < 3; round++) ids_add(filter, 0, 1000, NULL);
    assert_int_equal(filter_info(filter).items, 3000);
    filter_destroy(filter);
}

static void churn_of_repeated_items_neither_fills_nor_empties_it(void **state) {
    (void)state;
    enum { CAPACITY = 100, HELD = 80, COPIES = 2 };
    struct filter_mem mem = filter_system_mem();
    struct filter_params params = params_for(FILTER_COUNTING, CAPACITY, 0.1);
    params.nonscaling = true;
    struct filter *filter = filter_made(params, &mem);
    for (uint64_t id = 0; id < 100000; id++) {
        for (int i = 0; i < COPIES; i++) ids_add(filter, id, 1, NULL);
        if (id < HELD) continue;
        uint64_t oldest = id - HELD;
        for (int i = 0; i < COPIES; i++) assert_true(filter_remove(filter, id_item(&oldest), NULL));
        assert_in_range(filter_layer_info(filter, 0).items, HELD / 2, CAPACITY - 1);
    }
    filter_destroy(filter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_about_four_times_a_bloom_filters_memory),
        cmocka_unit_test(counters_count_until_they_saturate_and_then_stay_put),
        cmocka_unit_test(saturation_costs_no_item_and_leaves_the_rate_intact),
        cmocka_unit_test(it_grows_as_a_bloom_filter_does),
        cmocka_unit_test(repeats_do_not_use_up_capacity),
        cmocka_unit_test(churn_of_repeated_items_neither_fills_nor_empties_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
