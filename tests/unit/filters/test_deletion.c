/* What cuckoo and counting filters both promise, against an exact multiset. */
#include <math.h>
#include <stdlib.h>

#include "filters/dump/chunks.h"
#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/tape.h"
#include "tests/unit/filters/support/unit.h"

enum { UNIVERSE = 3000, COUNTING_LIMIT = 15, MILLION = 1000000 };

/* A filter, a second one that sees only its effects, and the truth. */
struct model {
    struct checked_mem mem, follower_mem;
    struct filter *filter, *follower;
    struct tape tape;
    uint64_t random, total, deletes;
    uint32_t copies[UNIVERSE];
};

static enum filter_kind kind_of(void **state) {
    return *(const enum filter_kind *)*state;
}

static void model_begin(struct model *model, struct filter_params params, uint64_t seed) {
    *model = (struct model){.mem = checked_mem_make(),
                            .follower_mem = checked_mem_make(),
                            .tape = tape_make(),
                            .random = seed};
    params.seed = seed;
    model->filter = filter_made(params, &model->mem.mem);
    model->follower = filter_made(params, &model->follower_mem.mem);
}

static void model_check(struct model *model) {
    bool saturates = filter_kind(model->filter) == FILTER_COUNTING;
    for (uint64_t id = 0; id < UNIVERSE; id++) {
        uint64_t least = model->copies[id];
        if (least == 0) continue;
        if (saturates && least > COUNTING_LIMIT) least = COUNTING_LIMIT;
        assert_true(id_found(model->filter, id));
        assert_in_range(filter_count(model->filter, id_item(&id)), least,
                        model->total + COUNTING_LIMIT);
    }
    struct filter_info info = filter_info(model->filter);
    assert_int_equal(info.items, model->total);
    assert_int_equal(info.deletes, model->deletes);
    assert_int_equal(info.memory, model->mem.bytes);
    tape_play(&model->tape, model->follower);
    assert_same_state(model->filter, model->follower);
}

static void model_end(struct model *model) {
    model_check(model);
    filter_destroy(model->filter);
    filter_destroy(model->follower);
    tape_release(&model->tape);
    checked_mem_assert_empty(&model->mem);
}

static enum filter_outcome model_add(struct model *model, uint64_t id) {
    enum filter_outcome outcome = id_insert(model->filter, id, &model->tape.journal);
    assert_int_not_equal(outcome, FILTER_ITEM_PRESENT);
    model->copies[id] += outcome == FILTER_ITEM_ADDED;
    model->total += outcome == FILTER_ITEM_ADDED;
    return outcome;
}

static void model_delete(struct model *model, uint64_t id, uint64_t most) {
    for (; most > 0 && model->copies[id] > 0; most--) {
        assert_true(filter_remove(model->filter, id_item(&id), &model->tape.journal));
        model->copies[id]--;
        model->total--;
        model->deletes++;
    }
}

static struct filter *through_chunks(struct filter *filter, struct filter_mem *mem) {
    struct chunk_dumps dumps = {.mem = mem};
    struct chunk chunk = {0};
    struct filter *loaded = NULL;
    while (chunk_next(&dumps, filter, &(struct chunk_request){.iterator = chunk.iterator},
                      &chunk) == CHUNK_OK) {
        uint8_t *bytes = malloc(chunk.size);
        chunk_write(filter, &chunk, bytes);
        struct chunk_input input = {.iterator = chunk.iterator, .bytes = bytes, .size = chunk.size};
        assert_int_equal(loaded ? chunk_load(&loaded, &input, NULL)
                                : chunk_load_header(filter_kind(filter), &input, mem, &loaded),
                         CHUNK_OK);
        free(bytes);
    }
    chunk_dumps_release(&dumps);
    assert_false(filter_is_loading(loaded));
    return loaded;
}

/* Carries on with a filter that went through a dump, or through what a snapshot stores. */
static void model_reload(struct model *model) {
    struct filter *old = model->filter;
    struct image image = image_of(old);
    model->filter = draw_below(&model->random, 2) ? through_chunks(old, &model->mem.mem)
                                                  : image_open(image, &model->mem.mem);
    free(image.bytes);
    filter_destroy(old);
}

/* Mostly single copies, now and then enough to pass what a counter or a byte holds. */
static uint64_t draw_copies(struct model *model) {
    uint64_t roll = draw_below(&model->random, 1000);
    return roll < 2 ? 300 : roll < 10 ? 20 : roll < 100 ? 3 : 1;
}

static void model_run(struct model *model, unsigned steps, unsigned percent_adds) {
    for (unsigned step = 0; step < steps; step++) {
        uint64_t id = draw_below(&model->random, UNIVERSE), copies = draw_copies(model);
        if (draw_below(&model->random, 100) >= percent_adds)
            model_delete(model, id, 4 * copies);
        else
            while (copies-- > 0) assert_int_equal(model_add(model, id), FILTER_ITEM_ADDED);
        if (step % 500 == 0) filter_compact(model->filter, &model->tape.journal);
    }
}

/* Loose rates make items collide within layers and across them all the time. */
static void random_runs_agree_with_a_multiset(void **state) {
    static const double rates[] = {0.25, 0.02, 0.001, 1e-5, 1e-7, 1e-10};
    static const unsigned percent_adds[] = {90, 50, 5, 0, 80, 50};
    for (uint64_t seed = 0; seed < 18; seed++) {
        struct filter_params params = params_for(kind_of(state), 1 + seed * seed, rates[seed % 6]);
        params.expansion = 1 + seed % 4;
        struct model model;
        model_begin(&model, params, seed);
        for (size_t phase = 0; phase < 6; phase++) {
            model_run(&model, UNIVERSE, percent_adds[phase]);
            if (phase == 0) assert_true(filter_info(model.filter).layers > 1);
            model_check(&model);
            model_reload(&model);
        }
        model_end(&model);
    }
}

static void an_empty_filter_can_be_dumped(void **state) {
    struct model model;
    model_begin(&model, params_for(kind_of(state), 1024, 0.001), 1);
    struct filter *loaded = through_chunks(model.filter, &model.mem.mem);
    assert_same_state(model.filter, loaded);
    filter_destroy(loaded);
    model_end(&model);
}

static void each_refused_allocation_changes_nothing(void **state) {
    struct model model;
    model_begin(&model, params_for(kind_of(state), 10, 0.01), 2);
    size_t refusals = 0;
    for (uint64_t step = 0; step < 1500; step++) {
        uint64_t id = step % 700, before = state_digest(model.filter);
        for (size_t granted = 0;; granted++, refusals++) {
            model.mem.granted = granted;
            enum filter_outcome outcome = model_add(&model, id);
            if (outcome == FILTER_ITEM_ADDED) break;
            assert_int_equal(outcome, FILTER_ITEM_NO_MEMORY);
            assert_int_equal(state_digest(model.filter), before);
        }
    }
    assert_true(refusals >= 10);
    model.mem.granted = 0;
    for (uint64_t id = 0; id < 300; id++) model_delete(&model, id, 1);
    model_end(&model);
}

static void a_fixed_filter_holds_its_capacity_then_refuses_cleanly(void **state) {
    for (uint64_t seed = 0; seed < 400; seed++) {
        uint64_t capacity = 1 + seed % 200 * 3, id = 0;
        struct filter_params params =
            params_for(kind_of(state), capacity, seed < 200 ? 0.01 : 1e-4);
        params.expansion = 0;
        struct model model;
        model_begin(&model, params, seed);
        while (model_add(&model, id) == FILTER_ITEM_ADDED) id++;
        assert_in_range(id, capacity, capacity + capacity / 20 + 3);
        uint64_t before = state_digest(model.filter);
        assert_int_equal(model_add(&model, id), FILTER_ITEM_FULL);
        assert_int_equal(state_digest(model.filter), before);
        assert_int_equal(filter_info(model.filter).layers, 1);
        for (uint64_t old = 0; old <= id / 2; old++) model_delete(&model, old, 1);
        assert_int_equal(model_add(&model, id), FILTER_ITEM_ADDED);
        model_end(&model);
    }
}

/* The bound is tested as it stands. The estimate may miss by chance, hence four deviations. */
static void assert_rate_holds(struct filter *filter, double asked, uint64_t trials) {
    double measured = ids_false_rate(filter, trials);
    double estimate = filter_health(filter, ids_now).estimated_rate;
    double allowed = 0.05 * estimate + 4 * sqrt(estimate / (double)trials) + 1 / (double)trials;
    if (measured > asked || estimate > asked || fabs(measured - estimate) > allowed)
        fail_msg("asked for %g, estimated %g, measured %g", asked, estimate, measured);
}

static void the_rate_holds_when_full(void **state) {
    static const double rates[] = {0.1, 0.01, 0.001, 1e-4};
    struct filter_mem mem = filter_system_mem();
    for (size_t i = 0; i < 8; i++) {
        struct filter_params params = params_for(kind_of(state), 100000, rates[i / 2]);
        params.expansion = i % 2;
        struct filter *filter = filter_made(params, &mem);
        ids_add(filter, 0, params.capacity, NULL);
        assert_int_equal(filter_info(filter).layers, 1);
        assert_rate_holds(filter, params.error_rate, (uint64_t)fmin(4e6, 2e4 / params.error_rate));
        filter_destroy(filter);
    }
}

/* One small filter's rate is a matter of luck, so this takes the mean of many. */
static void the_rate_holds_for_small_filters(void **state) {
    enum { FILTERS = 200 };
    struct filter_mem mem = filter_system_mem();
    for (uint64_t capacity = 10; capacity <= 1000; capacity *= 10) {
        struct filter_params params = params_for(kind_of(state), capacity, 0.001);
        double sum = 0;
        for (params.seed = 0; params.seed < FILTERS; params.seed++) {
            struct filter *filter = filter_made(params, &mem);
            ids_add(filter, 0, capacity, NULL);
            assert_int_equal(filter_info(filter).layers, 1);
            sum += ids_false_rate(filter, 3000);
            filter_destroy(filter);
        }
        assert_true(sum / FILTERS <= params.error_rate);
    }
}

static void remove_ids(struct filter *filter, uint64_t first, uint64_t count) {
    for (uint64_t id = first; id < first + count; id++)
        if (!filter_remove(filter, id_item(&id), NULL)) fail_msg("an added item is absent");
}

static void a_filter_grown_to_a_million_keeps_its_rate_and_forgets_deleted_items(void **state) {
    struct filter_mem mem = filter_system_mem();
    uint64_t capacity = kind_of(state) == FILTER_CUCKOO ? 1024 : 100;
    struct filter *filter = filter_made(params_for(kind_of(state), capacity, 0.001), &mem);
    ids_add(filter, 0, MILLION, NULL);
    assert_rate_holds(filter, 0.001, MILLION);
    remove_ids(filter, MILLION / 2, MILLION / 2);
    assert_in_range(ids_found(filter, MILLION / 2, MILLION / 2), 0, 500);
    /* Later items that matched an old layer went into it, and keep its items present. So for the
     * oldest items the bound is the rate's share of the items that remain. */
    remove_ids(filter, 0, MILLION / 10);
    assert_in_range(ids_found(filter, 0, MILLION / 10), 0, 400);
    ids_assert_present(filter, MILLION / 10, 4 * MILLION / 10);
    assert_rate_holds(filter, 0.001, MILLION / 2);
    filter_destroy(filter);
}

static void steady_turnover_neither_grows_a_filter_nor_wears_it_out(void **state) {
    enum { CAPACITY = 10000, STEP = 100 };
    struct filter_mem mem = filter_system_mem();
    struct filter *filter = filter_made(params_for(kind_of(state), CAPACITY, 0.01), &mem);
    uint64_t size = filter_info(filter).size, oldest = 0;
    ids_add(filter, 0, CAPACITY, NULL);
    for (; oldest < 30 * CAPACITY; oldest += STEP) {
        remove_ids(filter, oldest, STEP);
        ids_add(filter, oldest + CAPACITY, STEP, NULL);
    }
    assert_int_equal(filter_info(filter).size, size);
    assert_rate_holds(filter, 0.01, MILLION / 2);
    remove_ids(filter, oldest, CAPACITY);
    assert_int_equal(ids_found(filter, 0, oldest + CAPACITY), 0);
    filter_destroy(filter);
}

static void deleting_an_absent_item_changes_nothing(void **state) {
    struct model model;
    model_begin(&model, params_for(kind_of(state), 100, 1e-6), 3);
    model_run(&model, 1000, 100);
    uint64_t before = state_digest(model.filter);
    for (uint64_t id = FIRST_STRANGER; id < FIRST_STRANGER + 1000; id++)
        assert_false(filter_remove(model.filter, id_item(&id), &model.tape.journal));
    assert_int_equal(state_digest(model.filter), before);
    model_end(&model);
}

static int run_for(enum filter_kind kind, const char *name) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(random_runs_agree_with_a_multiset, &kind),
        cmocka_unit_test_prestate(an_empty_filter_can_be_dumped, &kind),
        cmocka_unit_test_prestate(each_refused_allocation_changes_nothing, &kind),
        cmocka_unit_test_prestate(a_fixed_filter_holds_its_capacity_then_refuses_cleanly, &kind),
        cmocka_unit_test_prestate(the_rate_holds_when_full, &kind),
        cmocka_unit_test_prestate(the_rate_holds_for_small_filters, &kind),
        cmocka_unit_test_prestate(
            a_filter_grown_to_a_million_keeps_its_rate_and_forgets_deleted_items, &kind),
        cmocka_unit_test_prestate(steady_turnover_neither_grows_a_filter_nor_wears_it_out, &kind),
        cmocka_unit_test_prestate(deleting_an_absent_item_changes_nothing, &kind),
    };
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}

int main(void) {
    return run_for(FILTER_CUCKOO, "cuckoo") + run_for(FILTER_COUNTING, "counting");
}
