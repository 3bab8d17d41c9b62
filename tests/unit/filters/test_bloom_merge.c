/* Unions of native Bloom filters. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/specimens.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/unit.h"

enum { CAPACITY = 10000 };
#define RATE 0.01

static struct checked_mem mem;

static struct filter *filled(struct filter_params params, uint64_t first, uint64_t count) {
    struct filter *filter = filter_made(params, &mem.mem);
    ids_add(filter, first, count, NULL);
    return filter;
}

static struct filter *part(uint64_t first, uint64_t count) {
    return filled(params_for(FILTER_BLOOM, CAPACITY, RATE), first, count);
}

static enum filter_status merge(struct filter *dest, const struct filter *source) {
    const char *reason;
    return filter_merge(dest, &source, 1, false, &reason);
}

/* Destroys the source. */
static void assert_refused(struct filter *dest, struct filter *source, enum filter_status status,
                           const char *words) {
    uint64_t before = state_digest(dest);
    const char *reason;
    assert_int_equal(filter_merge(dest, (const struct filter *[]){source}, 1, false, &reason),
                     status);
    assert_non_null(strstr(reason, words));
    assert_int_equal(state_digest(dest), before);
    filter_destroy(source);
}

static void parts_merge_into_the_bits_of_the_whole(void **state) {
    (void)state;
    for (uint32_t expansion = 0; expansion <= 2; expansion += 2) {
        struct filter_params params = params_for(FILTER_BLOOM, CAPACITY, RATE);
        params.expansion = expansion;
        struct filter *whole = filled(params, 0, CAPACITY), *parts[20];
        for (size_t i = 0; i < COUNT_OF(parts); i++) parts[i] = filled(params, i * 500, 500);
        const char *reason;
        assert_int_equal(filter_merge(parts[0], (const struct filter *const *)parts,
                                      COUNT_OF(parts), false, &reason),
                         FILTER_OK);
        assert_memory_equal(filter_region(parts[0], 0)->bytes, filter_region(whole, 0)->bytes,
                            filter_region(whole, 0)->size);
        assert_in_range(filter_info(parts[0]).items, CAPACITY - 20, CAPACITY);
        for (size_t i = 0; i < COUNT_OF(parts); i++) filter_destroy(parts[i]);
        filter_destroy(whole);
    }
}

static void shared_items_count_once(void **state) {
    (void)state;
    struct filter *a = part(0, 8000), *b = part(1000, 8000);
    assert_int_equal(merge(a, b), FILTER_OK);
    ids_assert_present(a, 0, 9000);
    assert_in_range(filter_info(a).items, 8900, 9100);
    uint64_t before = state_digest(a);
    const char *reason;
    assert_int_equal(filter_merge(a, (const struct filter *[]){b, a, b}, 3, false, &reason),
                     FILTER_OK);
    assert_int_equal(state_digest(a), before);
    filter_destroy(a);
    filter_destroy(b);
}

static void a_grown_filter_merges_into_an_empty_one(void **state) {
    (void)state;
    struct filter *dest = part(0, 0), *grown = part(0, 5 * CAPACITY);
    assert_int_equal(merge(dest, grown), FILTER_OK);
    assert_same_state(dest, grown);
    assert_refused(dest, part(5 * CAPACITY, 5 * CAPACITY), FILTER_FULL, "error rate");
    filter_destroy(dest);
    filter_destroy(grown);
}

/* Feeds a filter small parts until it refuses one, then lets it grow. */
static void the_rate_holds_up_to_the_last_merge_and_after(void **state) {
    (void)state;
    static const uint64_t steps[] = {25, 400, 3000};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct filter *dest = part(0, 0), *source;
        uint64_t in = 0;
        for (; merge(dest, source = part(in, steps[i])) == FILTER_OK; in += steps[i])
            filter_destroy(source);
        assert_refused(dest, source, FILTER_FULL, "error rate");
        assert_in_range(in, CAPACITY - steps[i], CAPACITY * 11 / 10);
        assert_true(ids_false_rate(dest, 1000000) <= RATE);
        assert_true(filter_health(dest, ids_now).estimated_rate <= RATE);
        ids_add(dest, in, 150000, NULL);
        assert_true(filter_layer_info(dest, 1).error_rate > RATE / 500);
        ids_assert_present(dest, 0, in + 150000);
        assert_true(ids_false_rate(dest, 1000000) <= RATE);
        filter_destroy(dest);
    }
}

static void different_shapes_and_seeds_are_refused_with_the_reason(void **state) {
    (void)state;
    struct filter *dest = part(0, 100);
    struct filter_params seeded = filter_info(dest).params, fixed = seeded;
    seeded.seed++;
    fixed.nonscaling = true;
    assert_refused(dest, filled(seeded, 0, 1), FILTER_MISMATCH, "seeds");
    assert_refused(dest, filled(fixed, 0, 1), FILTER_MISMATCH, "non-scaling");
    assert_refused(dest, filled(params_for(FILTER_BLOOM, CAPACITY + 1, RATE), 0, 1),
                   FILTER_MISMATCH, "capacities");
    assert_refused(dest, filled(params_for(FILTER_BLOOM, CAPACITY, RATE / 2), 0, 1),
                   FILTER_MISMATCH, "error rates");
    for (size_t i = 0; i < SPECIMEN_COUNT; i++) {
        struct filter_params other = specimen_at(i).params;
        if (other.kind != FILTER_BLOOM || other.layout != FILTER_NATIVE || other.window_ms > 0)
            assert_refused(dest, filled(other, 0, 1), FILTER_UNSUPPORTED, "be merged");
    }
    struct filter_params steep = filter_info(dest).params;
    steep.expansion = 4;
    ids_add(dest, 0, 2 * CAPACITY, NULL);
    assert_refused(dest, filled(steep, 0, 2 * CAPACITY), FILTER_MISMATCH, "layers");
    filter_destroy(dest);
}

static void exclude(struct filter *filter, uint64_t id) {
    bool excluded;
    assert_int_equal(filter_exclude(filter, ids_now, id_item(&id), &excluded, NULL), FILTER_OK);
    assert_true(excluded);
}

static void an_exclusion_survives_only_if_no_part_may_hold_the_item(void **state) {
    (void)state;
    for (int swapped = 0; swapped <= 1; swapped++) {
        struct filter *parts[] = {part(0, 1000), part(900, 1000)};
        uint64_t unknown_to_other = 1, held_by_other = 901, excluded_by_both = 902;
        exclude(parts[0], unknown_to_other);
        exclude(parts[0], held_by_other);
        exclude(parts[0], excluded_by_both);
        exclude(parts[1], excluded_by_both);
        struct filter *dest = parts[swapped];
        assert_int_equal(merge(dest, parts[!swapped]), FILTER_OK);
        assert_false(id_found(dest, unknown_to_other));
        assert_true(id_found(dest, held_by_other));
        assert_false(id_found(dest, excluded_by_both));
        assert_int_equal(ids_found(dest, 0, 1900), 1898);
        filter_destroy(parts[0]);
        filter_destroy(parts[1]);
    }
}

static void a_merge_of_very_many_exclusions_hides_no_member(void **state) {
    (void)state;
    enum { COUNT = 9000, HELD = 8000 };
    struct filter *parts[5];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = part(0, i < 4 ? COUNT : HELD);
        for (uint64_t id = 0; i < 4 && id < COUNT; id++) exclude(parts[i], id);
    }
    const char *reason;
    const struct filter *const *sources = (const struct filter *const *)parts + 1;
    assert_int_equal(filter_merge(parts[0], sources, 4, false, &reason), FILTER_OK);
    ids_assert_present(parts[0], 0, HELD);
    assert_int_equal(ids_found(parts[0], HELD, COUNT - HELD),
                     ids_found(parts[4], HELD, COUNT - HELD));
    for (size_t i = 0; i < COUNT_OF(parts); i++) filter_destroy(parts[i]);
}

static void each_failed_allocation_leaves_the_destination_intact(void **state) {
    (void)state;
    struct filter *dest = part(0, 10), *source = part(5, 4 * CAPACITY);
    exclude(dest, 0);
    for (uint64_t id = 100; id < 110; id++) exclude(source, id);
    uint64_t before = state_digest(dest);
    size_t granted = 0;
    for (;; granted++) {
        mem.granted = granted;
        enum filter_status status = merge(dest, source);
        if (status == FILTER_OK) break;
        assert_int_equal(status, FILTER_NO_MEMORY);
        assert_int_equal(state_digest(dest), before);
    }
    mem.granted = SIZE_MAX;
    assert_true(granted > 10);
    assert_int_equal(ids_found(dest, 1, 4 * CAPACITY), 4 * CAPACITY - 10);
    filter_destroy(dest);
    filter_destroy(source);
    checked_mem_assert_empty(&mem);
}

static void keep_bytes(void *context, size_t offset, const uint8_t *bytes, size_t size) {
    memcpy((uint8_t *)context + offset, bytes, size);
}

static void a_capture_does_not_see_a_later_merge(void **state) {
    (void)state;
    struct filter *dest = part(0, 3000), *before = part(0, 3000), *source = part(3000, 3000);
    struct region *bits = filter_region(dest, 0);
    uint8_t *captured = calloc(1, bits->size);
    struct region_capture *capture = region_capture_begin(bits, &mem.mem, keep_bytes, captured);
    assert_int_equal(merge(dest, source), FILTER_OK);
    assert_true(region_capture_step(capture, bits->size));
    region_capture_end(capture);
    assert_memory_equal(captured, filter_region(before, 0)->bytes, bits->size);
    free(captured);
    filter_destroy(dest);
    filter_destroy(before);
    filter_destroy(source);
}

int main(void) {
    mem = checked_mem_make();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_merge_into_the_bits_of_the_whole),
        cmocka_unit_test(shared_items_count_once),
        cmocka_unit_test(a_grown_filter_merges_into_an_empty_one),
        cmocka_unit_test(the_rate_holds_up_to_the_last_merge_and_after),
        cmocka_unit_test(different_shapes_and_seeds_are_refused_with_the_reason),
        cmocka_unit_test(an_exclusion_survives_only_if_no_part_may_hold_the_item),
        cmocka_unit_test(a_merge_of_very_many_exclusions_hides_no_member),
        cmocka_unit_test(each_failed_allocation_leaves_the_destination_intact),
        cmocka_unit_test(a_capture_does_not_see_a_later_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
