/* What filter.h promises of every kind and layout. Each test runs once for each engine. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/specimens.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/tape.h"
#include "tests/unit/filters/support/unit.h"

enum { UNIVERSE = 4000, LARGEST_CALL = 200 };

static struct filter_params params;
static struct checked_mem mem;

/* A filter under random changes, with the copies of each id that it must hold. */
struct run {
    struct filter *filter;
    struct tape tape;
    uint64_t random;
    uint32_t copies[UNIVERSE];
};

static void run_begin(struct run *run, uint64_t seed) {
    *run = (struct run){filter_made(params, &mem.mem), tape_make(), seed << 32, {0}};
}

static void run_end(struct run *run) {
    filter_destroy(run->filter);
    tape_release(&run->tape);
    checked_mem_assert_empty(&mem);
}

static void add_some(struct run *run) {
    uint64_t ids[LARGEST_CALL];
    struct filter_item items[LARGEST_CALL];
    uint8_t outcomes[LARGEST_CALL];
    size_t count = 1 + draw_below(&run->random, draw_below(&run->random, 4) ? 6 : LARGEST_CALL);
    for (size_t i = 0; i < count; i++) {
        ids[i] = draw_below(&run->random, UNIVERSE);
        items[i] = id_item(&ids[i]);
    }
    filter_insert(run->filter, items, count, false, outcomes, &run->tape.journal);
    for (size_t i = 0; i < count; i++) {
        assert_in_range(outcomes[i], FILTER_ITEM_PRESENT, FILTER_ITEM_ADDED);
        run->copies[ids[i]]++;
    }
}

/* RedisBloom's cuckoo layout keeps RedisBloom's way of deleting, which can lose another item. */
static bool deletes_safely(void) {
    return params.kind != FILTER_BLOOM && params.layout == FILTER_NATIVE;
}

static void change_at_random(struct run *run) {
    struct filter_journal *journal = &run->tape.journal;
    uint64_t choice = draw_below(&run->random, 400), id = draw_below(&run->random, UNIVERSE);
    bool excluded;
    if (choice == 0) {
        assert_int_equal(filter_clear(run->filter, journal), FILTER_OK);
        memset(run->copies, 0, sizeof run->copies);
    } else if (choice < 10) {
        filter_compact(run->filter, journal);
    } else if (choice < 50) {
        if (filter_exclude(run->filter, ids_now, id_item(&id), &excluded, journal) == FILTER_OK)
            run->copies[id] = 0;
    } else if (choice < 250 && run->copies[id] > 0 && params.kind != FILTER_BLOOM) {
        assert_true(filter_remove(run->filter, id_item(&id), journal) || !deletes_safely());
        run->copies[id]--;
    } else {
        add_some(run);
    }
}

static void assert_nothing_lost(struct filter *filter, const struct run *run) {
    if (params.kind != FILTER_BLOOM && !deletes_safely()) return;
    for (uint64_t id = 0; id < UNIVERSE; id++)
        if (run->copies[id] > 0 && !id_found(filter, id)) fail_msg("id %d was lost", (int)id);
}

static void added_items_stay_present_through_growth(void **state) {
    (void)state;
    struct filter *filter = filter_made(params, &mem.mem);
    assert_int_equal(ids_found(filter, 0, 1000), 0);
    uint64_t first_layers = filter_info(filter).layers;
    ids_add(filter, 0, 20000, NULL);
    ids_assert_present(filter, 0, 20000);
    struct filter_info info = filter_info(filter);
    assert_true(info.layers > first_layers);
    assert_int_equal(info.lookups, 21000);
    assert_int_equal(info.hits, 20000);
    assert_int_equal(info.memory, mem.bytes);
    if (params.layout == FILTER_NATIVE) {
        assert_true(ids_false_rate(filter, 50000) <= params.error_rate);
        assert_int_equal(info.size, mem.bytes);
    }
    filter_destroy(filter);
    checked_mem_assert_empty(&mem);
}

static void items_are_arbitrary_bytes(void **state) {
    (void)state;
    static const char zeros[2000];
    struct filter_item items[300];
    uint8_t answers[COUNT_OF(items)];
    for (size_t i = 0; i < COUNT_OF(items); i++)
        items[i] = (struct filter_item){zeros, i < 290 ? i : sizeof zeros - i};
    struct filter *filter = filter_made(params, &mem.mem);
    filter_insert(filter, items, COUNT_OF(items), true, answers, NULL);
    assert_in_range(filter_info(filter).items, 280, 300);
    filter_lookup(filter, ids_now, items, COUNT_OF(items), answers);
    assert_null(memchr(answers, 0, sizeof answers));
    filter_destroy(filter);
}

static void the_planned_size_is_that_of_a_new_filter(void **state) {
    (void)state;
    struct filter *filter = filter_made(params, &mem.mem);
    assert_int_equal(filter_planned_size(&params), filter_info(filter).size);
    filter_destroy(filter);
}

static void batches_equal_single_calls(void **state) {
    (void)state;
    struct filter *batched = filter_made(params, &mem.mem), *single = filter_made(params, &mem.mem);
    uint64_t added = 0, found = 0;
    for (uint64_t id = 0; id < 3000; id++) added += id_insert(single, id, NULL);
    assert_int_equal(ids_insert(batched, 0, 3000, NULL).added, added);
    assert_same_state(batched, single);
    for (uint64_t id = 0; id < 9000; id++) found += id_found(single, id);
    assert_int_equal(ids_found(batched, 0, 9000), found);
    filter_destroy(batched);
    filter_destroy(single);
}

/* Now and then the follower goes through its stored form, or is copied. */
static void effects_replay_to_identical_bytes(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct run run;
        run_begin(&run, seed);
        struct filter *follower = filter_made(params, &mem.mem);
        for (int round = 0; round < 12; round++) {
            for (int step = 0; step < 60; step++) change_at_random(&run);
            tape_play(&run.tape, follower);
            assert_same_state(run.filter, follower);
            struct image image = image_of(follower);
            struct filter *next = round % 2 ? image_open(image, &mem.mem) : filter_copied(follower);
            free(image.bytes);
            filter_destroy(follower);
            follower = next;
            assert_nothing_lost(follower, &run);
        }
        filter_destroy(follower);
        run_end(&run);
    }
}

static void a_call_that_changes_nothing_records_nothing(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 0);
    uint64_t id = 7;
    struct filter_item item = id_item(&id);
    assert_false(filter_remove(run.filter, item, &run.tape.journal));
    ids_add(run.filter, 0, 500, NULL);
    uint64_t before = state_digest(run.filter);
    uint8_t outcome;
    filter_insert(run.filter, &item, 1, true, &outcome, &run.tape.journal);
    assert_int_equal(outcome, FILTER_ITEM_PRESENT);
    assert_int_equal(run.tape.effects, 0);
    assert_int_equal(state_digest(run.filter), before);
    run_end(&run);
}

static void clear_gives_a_new_filter(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 1);
    for (int step = 0; step < 200; step++) change_at_random(&run);
    assert_int_equal(filter_clear(run.filter, NULL), FILTER_OK);
    struct filter *fresh = filter_made(params, &mem.mem);
    assert_same_state(run.filter, fresh);
    assert_int_equal(ids_found(run.filter, 0, UNIVERSE), 0);
    ids_add(run.filter, 0, 1000, NULL);
    ids_add(fresh, 0, 1000, NULL);
    assert_same_state(run.filter, fresh);
    filter_destroy(fresh);
    run_end(&run);
}

static void keep_bytes(void *context, size_t offset, const uint8_t *bytes, size_t size) {
    memcpy((uint8_t *)context + offset, bytes, size);
}

static void a_capture_is_exact_under_any_change(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 2);
    for (int round = 0; round < 60; round++) {
        struct image image = image_of(run.filter);
        uint8_t *captured = calloc(1, image.size);
        struct region_capture *captures[64];
        size_t count = filter_region_count(run.filter), start = image.size;
        assert_true(captured && count <= COUNT_OF(captures));
        for (size_t i = count; i-- > 0;) {
            struct region *region = filter_region(run.filter, i);
            start -= region->size;
            captures[i] = region_capture_begin(region, &mem.mem, keep_bytes, captured + start);
        }
        for (int step = 0; step < round % 20 + 1; step++) change_at_random(&run);
        for (size_t i = 0; i < count; i++) {
            while (!region_capture_step(captures[i], 1000)) change_at_random(&run);
            region_capture_end(captures[i]);
        }
        assert_memory_equal(captured + start, image.bytes + start, image.size - start);
        free(captured);
        free(image.bytes);
    }
    run_end(&run);
}

static void creating_and_copying_survive_each_failed_allocation(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 3);
    for (int step = 0; step < 150; step++) change_at_random(&run);
    size_t held = mem.bytes;
    for (int copying = 0; copying <= 1; copying++) {
        struct filter *made = NULL;
        size_t granted = 0;
        for (; !made; granted++) {
            assert_int_equal(mem.bytes, held);
            mem.granted = granted;
            enum filter_status status =
                copying ? filter_copy(run.filter, &made) : filter_create(&params, &mem.mem, &made);
            assert_int_equal(status, made ? FILTER_OK : FILTER_NO_MEMORY);
        }
        mem.granted = SIZE_MAX;
        assert_true(granted > 1);
        if (copying) assert_same_state(made, run.filter);
        filter_destroy(made);
    }
    run_end(&run);
}

static void a_failed_allocation_leaves_the_filter_intact(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 0);
    size_t refused = 0;
    for (uint64_t step = 0; step < 900; step++) {
        uint64_t id = step % 700, before = state_digest(run.filter), effects = run.tape.effects;
        for (size_t granted = 0;; granted++, refused++) {
            mem.granted = granted;
            if (id_insert(run.filter, id, &run.tape.journal) != FILTER_ITEM_NO_MEMORY) break;
            assert_int_equal(state_digest(run.filter), before);
            assert_int_equal(run.tape.effects, effects);
        }
    }
    assert_true(refused > 0);
    ids_assert_present(run.filter, 0, 700);
    for (size_t granted = 0, before = state_digest(run.filter);; granted++) {
        mem.granted = granted;
        if (filter_clear(run.filter, NULL) == FILTER_OK) break;
        assert_int_equal(state_digest(run.filter), before);
    }
    mem.granted = SIZE_MAX;
    assert_int_equal(ids_found(run.filter, 0, 700), 0);
    run_end(&run);
}

static void a_batch_short_of_memory_replays_as_it_ran(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 0);
    mem.granted = 0;
    assert_true(ids_insert(run.filter, 0, 3000, &run.tape.journal).no_memory > 0);
    mem.granted = SIZE_MAX;
    ids_add(run.filter, 0, 3000, &run.tape.journal);
    struct filter *follower = filter_made(params, &mem.mem);
    tape_play(&run.tape, follower);
    assert_same_state(run.filter, follower);
    filter_destroy(follower);
    run_end(&run);
}

static void a_cut_or_newer_header_is_refused(void **state) {
    (void)state;
    struct run run;
    run_begin(&run, 4);
    for (int step = 0; step < 100; step++) change_at_random(&run);
    size_t size = filter_header_size(run.filter);
    uint8_t *header = calloc(1, size + 1);
    filter_header_write(run.filter, header);
    struct filter *read;
    for (size_t cut = 0; cut <= size + 1; cut++)
        if (cut != size)
            assert_int_equal(filter_header_read(header, cut, &mem.mem, &read), FILTER_BAD_DATA);
    header[0]++;
    assert_int_equal(filter_header_read(header, size, &mem.mem, &read), FILTER_BAD_DATA);
    assert_null(read);
    free(header);
    run_end(&run);
}

static int reset_mem(void **state) {
    (void)state;
    mem = checked_mem_make();
    return 0;
}

/* A forged dump can pair any header with any bytes. */
static void adds_hold_when_the_counts_deny_the_contents(void **state) {
    (void)state;
    enum { IDS = 40 };
    struct filter *filled = filter_made(params, &mem.mem), *forged = filter_made(params, &mem.mem);
    ids_add(filled, 0, IDS, NULL);
    struct region *bytes = filter_region(forged, 0);
    memcpy(bytes->bytes, filter_region(filled, 0)->bytes, bytes->size);
    struct filter *replayed = filter_copied(forged);
    struct tape tape = tape_make();
    ids_add(forged, 0, IDS, &tape.journal);
    ids_assert_present(forged, 0, IDS);
    tape_play(&tape, replayed);
    assert_same_state(forged, replayed);
    tape_release(&tape);
    filter_destroy(filled);
    filter_destroy(forged);
    filter_destroy(replayed);
}

#define TEST(test) cmocka_unit_test_setup(test, reset_mem)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(added_items_stay_present_through_growth),
        TEST(items_are_arbitrary_bytes),
        TEST(the_planned_size_is_that_of_a_new_filter),
        TEST(batches_equal_single_calls),
        TEST(effects_replay_to_identical_bytes),
        TEST(a_call_that_changes_nothing_records_nothing),
        TEST(clear_gives_a_new_filter),
        TEST(a_capture_is_exact_under_any_change),
        TEST(creating_and_copying_survive_each_failed_allocation),
        TEST(a_failed_allocation_leaves_the_filter_intact),
        TEST(a_batch_short_of_memory_replays_as_it_ran),
        TEST(a_cut_or_newer_header_is_refused),
        TEST(adds_hold_when_the_counts_deny_the_contents),
    };
    int failures = 0;
    for (size_t i = 0; i < SPECIMEN_COUNT; i++) {
        params = specimen_at(i).params;
        print_message("Engine: %s\n", specimen_at(i).name);
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures > 0;
}
