/* What only the native cuckoo filter promises. */
#include "filters/cuckoo/cuckoo.h"
#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/unit.h"

enum { MILLION = 1000000 };

static struct filter *cuckoo_made(uint64_t capacity, double rate) {
    static struct filter_mem mem;
    mem = filter_system_mem();
    return filter_made(params_for(FILTER_CUCKOO, capacity, rate), &mem);
}

static uint64_t count_of(const struct filter *filter, uint64_t id) {
    return filter_count(filter, id_item(&id));
}

static void remove_ids(struct filter *filter, uint64_t first, uint64_t count) {
    for (uint64_t id = first; id < first + count; id++)
        assert_true(filter_remove(filter, id_item(&id), NULL));
}

static void a_million_items_fit_one_small_table_and_repeats_cost_a_counter(void **state) {
    (void)state;
    struct filter *filter = cuckoo_made(MILLION, 0.001);
    uint64_t size = filter_info(filter).size;
    assert_in_range(size, 0, 2500000);
    ids_add(filter, 0, MILLION, NULL);
    for (int i = 0; i < 99; i++) ids_add(filter, 7, 1, NULL);
    assert_int_equal(count_of(filter, 7), 100);
    assert_int_equal(filter_info(filter).layers, 1);
    assert_int_equal(filter_info(filter).size, size);
    ids_assert_present(filter, 0, MILLION);
    assert_true(ids_false_rate(filter, MILLION) <= 0.001);
    filter_destroy(filter);
}

static void hints_are_echoed_and_do_not_shape_the_table(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    struct filter_params params = params_for(FILTER_CUCKOO, 5000, 0.001);
    uint64_t usual_size = filter_planned_size(&params);
    params.bucket_size = params.max_iterations = 1;
    params.expansion = FILTER_MAX_EXPANSION;
    struct filter *filter = filter_made(params, &mem);
    ids_add(filter, 0, 5000, NULL);
    struct filter_info info = filter_info(filter);
    assert_int_equal(info.size, usual_size);
    assert_int_equal(info.params.bucket_size, 1);
    assert_int_equal(info.params.max_iterations, 1);
    assert_int_equal(info.params.expansion, FILTER_MAX_EXPANSION);
    ids_add(filter, 5000, 100, NULL);
    assert_int_equal(filter_info(filter).layers, 2);
    assert_in_range(filter_info(filter).size, usual_size, 7 * usual_size);
    filter_destroy(filter);
}

/* Buckets are compared a word at a time, and each width falls on words differently. */
static void every_fingerprint_width_finds_exactly_what_it_holds(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    uint64_t random = 1;
    for (unsigned bits = CUCKOO_MIN_BITS; bits <= CUCKOO_MAX_BITS; bits++) {
        struct cuckoo_shape shape = {.capacity = 1, .half = 3, .bits = (uint8_t)bits};
        struct cuckoo_table table;
        assert_true(cuckoo_table_create(&table, shape, &mem));
        const uint64_t values[] = {0, 1, 2, 3, table.mask, table.mask - 1, table.mask / 2 + 1};
        uint64_t slots[6 * CUCKOO_BUCKET_SLOTS] = {0};
        for (int step = 0; step < 2000; step++) {
            uint64_t slot = draw_below(&random, sizeof slots / sizeof *slots);
            slots[slot] = values[draw_below(&random, 7)];
            cuckoo_table_set(&table, slot * bits, slots[slot]);
            struct cuckoo_place place = {.fingerprint = values[draw_below(&random, 7)]};
            place.left = draw_below(&random, 3);
            place.right = 3 + draw_below(&random, 3);
            bool held = false;
            for (size_t i = 0; i < CUCKOO_BUCKET_SLOTS; i++)
                held |= slots[place.left * CUCKOO_BUCKET_SLOTS + i] == place.fingerprint ||
                        slots[place.right * CUCKOO_BUCKET_SLOTS + i] == place.fingerprint;
            uint64_t found = cuckoo_table_find(&table, place, place.fingerprint);
            assert_int_equal(cuckoo_table_has(&table, place), held);
            assert_int_equal(found != CUCKOO_NO_SLOT, held);
            if (held) assert_int_equal(slots[found / bits], place.fingerprint);
        }
        region_release(&table.slots, &mem);
    }
}

/* Evictions go on after the counts have moved to a byte for each slot, and some overflow it. */
static void counts_are_exact_however_many_items_repeat(void **state) {
    (void)state;
    enum { ITEMS = 20000 };
    struct filter *filter = cuckoo_made(ITEMS, 1e-9);
    uint64_t size = filter_info(filter).size;
    for (uint64_t id = 0; id < ITEMS; id++)
        for (uint64_t copy = 0; copy <= id % (id % 50 ? 3 : 700); copy++)
            ids_add(filter, id, 1, NULL);
    assert_int_equal(filter_info(filter).layers, 1);
    assert_in_range(filter_info(filter).size, size, 2 * size);
    for (uint64_t id = 0; id < ITEMS; id++) {
        uint64_t copies = 1 + id % (id % 50 ? 3 : 700);
        assert_int_equal(count_of(filter, id), copies);
        while (copies-- > 0) remove_ids(filter, id, 1);
        assert_int_equal(count_of(filter, id), 0);
    }
    assert_int_equal(filter_info(filter).items, 0);
    filter_destroy(filter);
}

static void adding_only_if_absent_stores_one_copy(void **state) {
    (void)state;
    struct filter *filter = cuckoo_made(100, 0.001);
    const struct filter_item items[] = {{"a", 1}, {"b", 1}, {"a", 1}};
    uint8_t outcomes[3];
    filter_insert(filter, items, 3, true, outcomes, NULL);
    assert_memory_equal(outcomes, "\1\1\0", 3);
    assert_int_equal(filter_count(filter, items[0]), 1);
    filter_destroy(filter);
}

static void count_bytes(void *total, size_t offset, const uint8_t *bytes, size_t size) {
    (void)offset;
    (void)bytes;
    *(size_t *)total += size;
}

/* A capture hears of each part of the table just before it is first written. */
static void a_delete_writes_only_near_its_slot(void **state) {
    (void)state;
    struct filter_mem mem = filter_system_mem();
    struct filter *filter = cuckoo_made(200000, 1e-6);
    ids_add(filter, 0, 210000, NULL);
    struct region *table = filter_region(filter, 0);
    for (uint64_t id = 0; id < 200000; id += 2) {
        size_t written = 0;
        struct region_capture *capture = region_capture_begin(table, &mem, count_bytes, &written);
        remove_ids(filter, id, 1);
        region_capture_end(capture);
        assert_in_range(written, 1, table->size / 20);
    }
    assert_int_equal(filter_info(filter).layers, 2);
    filter_destroy(filter);
}

static void compacting_frees_the_tables_that_deletes_emptied(void **state) {
    (void)state;
    struct filter *filter = cuckoo_made(100, 1e-6);
    ids_add(filter, 0, 20000, NULL);
    struct filter_info grown = filter_info(filter);
    filter_compact(filter, NULL);
    assert_int_equal(filter_info(filter).size, grown.size);
    remove_ids(filter, 50, 19900);
    filter_compact(filter, NULL);
    assert_int_equal(filter_info(filter).layers, 2);
    ids_assert_present(filter, 19950, 50);
    remove_ids(filter, 19950, 50);
    filter_compact(filter, NULL);
    assert_int_equal(filter_info(filter).layers, 1);
    assert_in_range(filter_info(filter).size, 0, grown.size / 50);
    ids_add(filter, 50, 20000, NULL);
    ids_assert_present(filter, 0, 20050);
    filter_destroy(filter);
}

/* A dump taken under writes can understate the slots in use. */
static void compacting_trusts_the_table_over_its_count(void **state) {
    (void)state;
    struct filter *filter = cuckoo_made(100, 0.001);
    ids_add(filter, 0, 200, NULL);
    ((struct cuckoo *)filter)->layers[0].used = 0;
    filter_compact(filter, NULL);
    ids_assert_present(filter, 0, 200);
    filter_destroy(filter);
}

static void compacting_keeps_an_add_to_a_table_that_was_swept_before_it(void **state) {
    (void)state;
    struct filter *filter = cuckoo_made(100, 1e-6);
    ids_add(filter, 0, 200, NULL);
    remove_ids(filter, 100, 100);
    struct cuckoo_layer *layer = cuckoo_newest((struct cuckoo *)filter);
    layer->swept = layer->table.slots.size;
    ids_add(filter, 200, 1, NULL);
    layer->used = 0;
    filter_compact(filter, NULL);
    ids_assert_present(filter, 200, 1);
    filter_destroy(filter);
}

/* Or a restart would replay a compaction differently. */
static void a_stored_filter_keeps_the_progress_of_its_compaction(void **state) {
    (void)state;
    struct filter *filter = cuckoo_made(100, 1e-6);
    ids_add(filter, 0, 200, NULL);
    remove_ids(filter, 100, 100);
    struct cuckoo_layer *emptied = cuckoo_newest((struct cuckoo *)filter);
    emptied->swept = emptied->table.slots.size / 2;
    struct filter *copy = filter_copied(filter);
    assert_same_state(copy, filter);
    filter_destroy(copy);
    filter_destroy(filter);
}

static void growth_ends_only_with_the_memory(void **state) {
    (void)state;
    struct checked_mem mem = checked_mem_make();
    struct filter *filter = filter_made(params_for(FILTER_CUCKOO, 1, 0.001), &mem.mem);
    mem.limit = 200000;
    struct id_outcomes outcomes = ids_insert(filter, 0, 100000, NULL);
    assert_int_equal(outcomes.full, 0);
    assert_in_range(outcomes.added, 30000, 99999);
    mem.limit = SIZE_MAX;
    ids_add(filter, 100000, 100000, NULL);
    ids_assert_present(filter, 0, 30000);
    filter_destroy(filter);
    checked_mem_assert_empty(&mem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_million_items_fit_one_small_table_and_repeats_cost_a_counter),
        cmocka_unit_test(hints_are_echoed_and_do_not_shape_the_table),
        cmocka_unit_test(every_fingerprint_width_finds_exactly_what_it_holds),
        cmocka_unit_test(counts_are_exact_however_many_items_repeat),
        cmocka_unit_test(adding_only_if_absent_stores_one_copy),
        cmocka_unit_test(a_delete_writes_only_near_its_slot),
        cmocka_unit_test(compacting_frees_the_tables_that_deletes_emptied),
        cmocka_unit_test(compacting_trusts_the_table_over_its_count),
        cmocka_unit_test(compacting_keeps_an_add_to_a_table_that_was_swept_before_it),
        cmocka_unit_test(a_stored_filter_keeps_the_progress_of_its_compaction),
        cmocka_unit_test(growth_ends_only_with_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
