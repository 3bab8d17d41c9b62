/* The sliding window, against a model that remembers when each id was last added. */
#include <math.h>
#include <stdlib.h>

#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/tape.h"
#include "tests/unit/filters/support/unit.h"

enum { WINDOW_MS = 60000, SLICES = 8, SLICE_MS = WINDOW_MS / SLICES, UNIVERSE = 300 };
#define START ((int64_t)1800000000123)

static struct checked_mem mem;

static struct filter_params window_params(uint64_t capacity, double rate) {
    struct filter_params params = params_for(FILTER_BLOOM, capacity, rate);
    params.window_ms = WINDOW_MS;
    return params;
}

static struct filter *started(struct filter_params params) {
    struct filter *filter = filter_made(params, &mem.mem);
    ids_set_time(START);
    return filter;
}

struct model {
    int64_t window_ms, slice_ms; /* A slice is rounded up. */
    int64_t clock;
    int64_t added_at[UNIVERSE];
};

static bool must_be_present(const struct model *model, uint64_t id) {
    return model->clock - model->added_at[id] <= model->window_ms;
}

static bool must_be_absent(const struct model *model, uint64_t id) {
    return model->clock - model->added_at[id] >= model->window_ms + model->slice_ms;
}

static int64_t next_time(const struct model *model, int64_t now, uint64_t *random) {
    uint64_t choice = draw_below(random, 100);
    if (choice == 0) return now + (int64_t)draw_below(random, 3 * model->window_ms);
    return now + (int64_t)draw_below(random, model->window_ms / 10);
}

/* The rate is so low that any false positive is a fault. The follower sees no lookups, and the
 * server of `filter` is now and then restarted from it. */
static void follow_the_model(int64_t window_ms, uint32_t slices) {
    struct filter_params params = window_params(20, 1e-12);
    params.window_ms = window_ms;
    params.slices = slices;
    struct filter *filter = filter_made(params, &mem.mem), *follower = filter_copied(filter);
    struct model model = {window_ms, (window_ms + slices - 1) / slices, START, {0}};
    struct tape tape = tape_make();
    uint64_t random = slices;
    int64_t now = START;
    ids_set_time(now);
    for (int step = 0; step < 600; step++) {
        now = next_time(&model, now, &random);
        model.clock = now;
        ids_set_time(now);
        for (uint64_t adds = draw_below(&random, step % 50 ? 12 : 200); adds > 0; adds--) {
            uint64_t id = draw_below(&random, UNIVERSE);
            bool was_found = id_found(filter, id);
            assert_int_equal(id_insert(filter, id, &tape.journal), !was_found);
            model.added_at[id] = model.clock;
        }
        uint64_t found = 0;
        for (uint64_t id = 0; id < UNIVERSE; id++) {
            bool is_found = id_found(filter, id);
            assert_false(is_found ? must_be_absent(&model, id) : must_be_present(&model, id));
            found += is_found;
        }
        assert_int_equal(filter_info_at(filter, ids_now).items, found);
        if (step % 40 > 0) continue;
        tape_play(&tape, follower);
        assert_same_state(filter, follower);
        filter_destroy(filter);
        filter = filter_copied(follower);
    }
    tape_release(&tape);
    filter_destroy(filter);
    filter_destroy(follower);
    checked_mem_assert_empty(&mem);
}

static void items_last_a_window_and_at_most_a_slice_more(void **state) {
    (void)state;
    follow_the_model(WINDOW_MS, SLICES);
    follow_the_model(1000, 1);
    follow_the_model(1000, 7);
    follow_the_model(1000, FILTER_MAX_SLICES);
}

static void the_edges_hold_to_the_millisecond(void **state) {
    (void)state;
    struct filter_params params = window_params(10, 1e-9);
    params.window_ms = 1000;
    params.slices = 3;
    for (int64_t added = START; added < START + 1000; added++) {
        struct filter *filter = filter_made(params, &mem.mem);
        ids_set_time(START);
        id_insert(filter, 0, NULL);
        ids_set_time(added);
        id_insert(filter, 1, NULL);
        ids_set_time(added + 1000);
        assert_true(id_found(filter, 1));
        ids_set_time(added + 1334);
        assert_false(id_found(filter, 1));
        filter_destroy(filter);
    }
}

/* Adds `per_window` ids in each of five windows, in `bursts` bursts. Returns the most memory. */
static size_t keep_the_rate(struct filter *filter, uint64_t per_window, int bursts) {
    size_t most = 0;
    uint64_t burst = per_window / bursts, next = 0;
    for (int i = 0; i < 5 * bursts; i++) {
        ids_set_time(START + i * WINDOW_MS / bursts);
        ids_add(filter, next, burst, NULL);
        next += burst;
        uint64_t live = next < per_window + burst ? next : per_window + burst;
        ids_assert_present(filter, next - live, live);
        assert_true(ids_false_rate(filter, 20000) <= 0.01);
        if (mem.bytes > most) most = mem.bytes;
    }
    return most;
}

static void the_rate_holds_however_a_window_is_filled(void **state) {
    (void)state;
    for (int bursts = 1; bursts <= 16; bursts *= 4) {
        struct filter *filter = started(window_params(8000, 0.01));
        keep_the_rate(filter, 8000, bursts);
        filter_destroy(filter);
    }
}

static void a_steady_flow_takes_at_most_three_plain_filters(void **state) {
    (void)state;
    static const double rates[] = {0.01, 0.001, 1e-6};
    static const uint32_t slices[] = {1, 2, SLICES, 16};
    for (size_t i = 0; i < COUNT_OF(rates) * COUNT_OF(slices); i++) {
        struct filter_params params = params_for(FILTER_BLOOM, 9600, rates[i / COUNT_OF(slices)]);
        uint64_t plain = filter_planned_size(&params);
        params.window_ms = WINDOW_MS;
        params.slices = slices[i % COUNT_OF(slices)];
        struct filter *filter = started(params);
        for (int step = 0; step < 3 * 96; step++) {
            ids_set_time(START + step * WINDOW_MS / 96);
            ids_add(filter, (uint64_t)step * 100, 100, NULL);
            assert_true(mem.bytes <= 3 * plain);
        }
        assert_int_equal(filter_health(filter, ids_now).rebuild_capacity, 0);
        filter_destroy(filter);
    }
}

static void the_rate_holds_beyond_capacity_and_the_memory_comes_back(void **state) {
    (void)state;
    struct filter *filter = started(window_params(500, 0.01));
    size_t at_first = mem.bytes;
    assert_true(keep_the_rate(filter, 56000, 8) > at_first);
    struct filter_health health = filter_health(filter, ids_now);
    assert_true(health.rebuild_capacity > 56000);
    assert_true(fabs(health.estimated_rate / ids_false_rate(filter, 400000) - 1) < 0.15);
    ids_set_time(START + 10 * WINDOW_MS);
    id_insert(filter, 0, NULL);
    assert_int_equal(mem.bytes, at_first);
    assert_int_equal(filter_health(filter, ids_now).rebuild_capacity, 0);
    filter_destroy(filter);
}

static void time_spent_stopped_counts(void **state) {
    (void)state;
    struct filter *filter = started(window_params(1000, 1e-9));
    ids_add(filter, 0, 100, NULL);
    ids_set_time(START + WINDOW_MS / 2);
    ids_add(filter, 50, 100, NULL);
    struct image image = image_of(filter);
    filter_destroy(filter);
    static const struct {
        int64_t after, found;
    } restarts[] = {{0, 150}, {WINDOW_MS, 150}, {WINDOW_MS + SLICE_MS, 100}, {9 * WINDOW_MS, 0}};
    for (size_t i = 0; i < COUNT_OF(restarts); i++) {
        filter = image_open(image, &mem.mem);
        ids_set_time(START + restarts[i].after);
        assert_int_equal(ids_found(filter, 0, 150), restarts[i].found);
        assert_int_equal(filter_info_at(filter, ids_now).items, restarts[i].found);
        filter_destroy(filter);
    }
    free(image.bytes);
}

static void a_lookup_changes_nothing_whatever_its_time(void **state) {
    (void)state;
    struct filter *filter = started(window_params(1000, 1e-9));
    ids_add(filter, 0, 100, NULL);
    uint64_t digest = state_digest(filter);
    ids_set_time(START + 1000 * WINDOW_MS);
    assert_int_equal(ids_found(filter, 0, 100), 0);
    assert_int_equal(state_digest(filter), digest);
    ids_set_time(START + WINDOW_MS);
    ids_assert_present(filter, 0, 100);
    filter_destroy(filter);
}

struct host {
    struct filter *filter;
    uint64_t clock;
    int64_t lead_ms;
};

static struct filter *visit(const struct host *host, int64_t now) {
    ids_now = (struct filter_time){host->clock, now + host->lead_ms};
    filter_note_arrival(host->filter, ids_now);
    return host->filter;
}

static void reboot(struct host *host, int64_t now, uint64_t *random) {
    struct image image = image_of(host->filter);
    filter_destroy(host->filter);
    *host = (struct host){image_open(image, &mem.mem), 1 + draw_below(random, INT64_MAX),
                          (int64_t)draw_below(random, 1000 * WINDOW_MS) - now};
    free(image.bytes);
}

/* Two hosts with unrelated clocks reboot and trade roles at random. */
static void no_reboot_or_promotion_shortens_a_stay(void **state) {
    (void)state;
    uint64_t random = 1;
    int64_t now = START, added_at[UNIVERSE] = {0};
    struct filter *first = filter_made(window_params(50, 1e-12), &mem.mem);
    struct host hosts[] = {{first, 1, 0}, {filter_copied(first), 2, 5 * WINDOW_MS}};
    struct tape tape = tape_make();
    for (size_t step = 0, primary = 0; step < 1500; step++) {
        now += (int64_t)draw_below(&random, step % 30 ? SLICE_MS / 2 : WINDOW_MS);
        if (draw_below(&random, 20) == 0) primary = !primary;
        if (draw_below(&random, 20) == 0) reboot(&hosts[draw_below(&random, 2)], now, &random);
        uint64_t id = draw_below(&random, step % 2 ? 3 : UNIVERSE);
        id_insert(visit(&hosts[primary], now), id, &tape.journal);
        added_at[id] = now;
        tape_play(&tape, hosts[!primary].filter);
        assert_same_state(hosts[0].filter, hosts[1].filter);
        for (size_t i = 0; i < 2; i++) {
            struct filter *filter = visit(&hosts[i], now);
            for (id = 0; id < UNIVERSE; id++)
                assert_true(now - added_at[id] > WINDOW_MS || id_found(filter, id));
        }
    }
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(ids_found(visit(&hosts[i], now + WINDOW_MS + SLICE_MS), 0, UNIVERSE), 0);
        filter_destroy(hosts[i].filter);
    }
    tape_release(&tape);
}

static void only_native_bloom_filters_have_windows(void **state) {
    (void)state;
    struct filter_params cases[] = {window_params(100, 0.01), window_params(100, 0.01),
                                    window_params(100, 0.01), window_params(100, 0.01)};
    cases[0].kind = FILTER_COUNTING;
    cases[1].kind = FILTER_CUCKOO;
    cases[2].layout = FILTER_REDISBLOOM;
    cases[3].slices = FILTER_MAX_SLICES + 1;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *filter;
        assert_int_equal(filter_create(&cases[i], &mem.mem, &filter),
                         i < 3 ? FILTER_UNSUPPORTED : FILTER_BAD_PARAMS);
    }
}

int main(void) {
    mem = checked_mem_make();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_last_a_window_and_at_most_a_slice_more),
        cmocka_unit_test(the_edges_hold_to_the_millisecond),
        cmocka_unit_test(the_rate_holds_however_a_window_is_filled),
        cmocka_unit_test(a_steady_flow_takes_at_most_three_plain_filters),
        cmocka_unit_test(the_rate_holds_beyond_capacity_and_the_memory_comes_back),
        cmocka_unit_test(a_lookup_changes_nothing_whatever_its_time),
        cmocka_unit_test(time_spent_stopped_counts),
        cmocka_unit_test(no_reboot_or_promotion_shortens_a_stay),
        cmocka_unit_test(only_native_bloom_filters_have_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
