/* The native Bloom filter's promises about its error rate, its size and its capacity. */
#include <math.h>
#include <sys/mman.h>

#include "filters/bloom/bloom.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/unit.h"

enum { MILLION = 1000000 };

static const double rates[] = {0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5, 1e-6};
static struct filter_mem mem;

static struct filter *made(uint64_t capacity, double rate, uint32_t expansion, uint64_t seed) {
    struct filter_params params = params_for(FILTER_BLOOM, capacity, rate);
    params.expansion = expansion;
    params.seed = seed;
    return filter_made(params, &mem);
}

/* An add that meets a false positive is not counted, so a filter takes more than its capacity.
 * Returns how many ids are in by then. */
static uint64_t fill_to_capacity(struct filter *filter, uint64_t next) {
    for (struct filter_info info = filter_info(filter); info.items < info.capacity;
         info = filter_info(filter)) {
        ids_add(filter, next, info.capacity - info.items, NULL);
        next += info.capacity - info.items;
    }
    return next;
}

/* The chance that evenly drawn probes find all their bits set. Lookups can confirm that probes
 * are even, but only this can hold each of thousands of filters to a rate of 1e-6. */
static double rate_of_layer(const struct bloom_layer *layer) {
    double sum = 0, ways = 1;
    for (unsigned i = 0; i < layer->shape.marks; i++) ways = ways * (LINE_LANES - i) / (i + 1);
    for (size_t at = 0; at < layer->bits.size; at += LINE_SIZE) {
        double products[LINE_LANES + 1] = {1};
        for (unsigned lane = 0; lane < LINE_LANES; lane++) {
            uint64_t word;
            memcpy(&word, layer->bits.bytes + at + lane * sizeof word, sizeof word);
            for (unsigned i = layer->shape.marks; i > 0; i--)
                products[i] += products[i - 1] * __builtin_popcountll(word) / LANE_BITS;
        }
        sum += products[layer->shape.marks] / ways;
    }
    return pow(sum / (double)layer->shape.lines, layer->shape.visits);
}

static double rate_of_bits(const struct filter *filter) {
    const struct chain *chain = &bloom_of(filter)->chain;
    double rate = 0;
    for (size_t i = 0; i < chain->count; i++) rate += (1 - rate) * rate_of_layer(&chain->layers[i]);
    return rate;
}

static void assert_within(const char *what, double value, double bound, struct filter *filter) {
    if (value <= bound) return;
    struct filter_params params = filter_info(filter).params;
    fail_msg("%s is %g, above %g, for capacity %g at %g with expansion %u and seed %g", what, value,
             bound, (double)params.capacity, params.error_rate, params.expansion,
             (double)params.seed);
}

/* Enough for the rate to mean 2,000 false positives, or at least ten for the rarest. */
static uint64_t lookups_for(double rate) {
    return (uint64_t)fmax(fmin(2000 / rate, 2 * MILLION), 10 / rate);
}

static void assert_rate_holds(struct filter *filter, double rate) {
    uint64_t lookups = lookups_for(rate);
    double measured = ids_false_rate(filter, lookups), expected = rate_of_bits(filter);
    assert_within("the rate of the bits", expected, rate, filter);
    assert_within("the measured rate", measured, rate, filter);
    assert_within("the gap between the two", fabs(measured - expected),
                  (4 * sqrt(expected * (double)lookups) + 1) / (double)lookups, filter);
}

static void measured_rate_holds_when_full(void **state) {
    (void)state;
    static const uint64_t capacities[] = {10, 100, 1000, 100000};
    for (size_t r = 0; r < COUNT_OF(rates); r++) {
        for (size_t c = 0; c < COUNT_OF(capacities); c++) {
            for (uint32_t expansion = 0; expansion <= 2; expansion += 2) {
                struct filter *filter = made(capacities[c], rates[r], expansion, 0);
                ids_assert_present(filter, 0, fill_to_capacity(filter, 0));
                assert_int_equal(filter_info(filter).layers, 1);
                assert_rate_holds(filter, rates[r]);
                filter_destroy(filter);
            }
        }
    }
}

static void rate_holds_for_each_small_filter_not_just_on_average(void **state) {
    (void)state;
    for (size_t r = 0; r < COUNT_OF(rates); r++) {
        for (uint64_t capacity = 10; capacity < 3000; capacity += capacity / 40 + 1) {
            for (uint64_t seed = 0; seed < 8; seed++) {
                struct filter *filter = made(capacity, rates[r], seed % 2 * 2, seed);
                fill_to_capacity(filter, 0);
                assert_within("the rate of the bits", rate_of_bits(filter), rates[r], filter);
                filter_destroy(filter);
            }
        }
    }
}

static double classic_bytes(double items, double rate) {
    return -items * log(rate) / (M_LN2 * M_LN2) / 8;
}

static void rate_holds_after_growing_from_100_to_a_million(void **state) {
    (void)state;
    static const double some_rates[] = {0.1, 0.01, 1e-4, 1e-6};
    for (size_t r = 0; r < COUNT_OF(some_rates); r++) {
        struct filter *filter = made(100, some_rates[r], 2, 0);
        ids_add(filter, 0, MILLION, NULL);
        if (some_rates[r] == 0.01)
            assert_within("the size", (double)filter_info(filter).size,
                          3.7 * classic_bytes(MILLION, 0.01), filter);
        ids_assert_present(filter, 0, fill_to_capacity(filter, MILLION));
        assert_rate_holds(filter, some_rates[r]);
        filter_destroy(filter);
    }
}

static void a_rate_below_the_short_hash_holds(void **state) {
    (void)state;
    struct filter *filter = made(100, 1e-12, 2, 0);
    ids_add(filter, 0, 20000, NULL);
    ids_assert_present(filter, 0, fill_to_capacity(filter, 20000));
    assert_within("the rate of the bits", rate_of_bits(filter), 1e-12, filter);
    assert_int_equal(ids_found(filter, FIRST_STRANGER, 200000), 0);
    filter_destroy(filter);
}

static void size_stays_near_the_classic_formula(void **state) {
    (void)state;
    static const uint64_t capacities[] = {MILLION, 10 * MILLION, 5000ULL * MILLION};
    for (int step = 0; step <= 400; step++) {
        double rate = pow(10, -2 - step / 200.0);
        for (size_t c = 0; c < COUNT_OF(capacities); c++) {
            struct filter_params params = params_for(FILTER_BLOOM, capacities[c], rate);
            double classic = classic_bytes((double)capacities[c], rate);
            double scaling = (double)filter_planned_size(&params) / classic;
            params.nonscaling = true;
            double fixed = (double)filter_planned_size(&params) / classic;
            if (scaling > 1.10 || fixed > 1.04 || fixed < 1)
                fail_msg("%g and %g times for %g at %g", scaling, fixed, (double)capacities[c],
                         rate);
        }
    }
}

static void expansion_1_never_stops(void **state) {
    (void)state;
    struct filter *filter = made(10, 0.01, 1, 0);
    ids_add(filter, 0, 200000, NULL);
    ids_assert_present(filter, 0, 200000);
    assert_in_range(filter_info(filter).layers, 33, 50);
    assert_int_equal(filter_layer_info(filter, 31).capacity, 10);
    assert_rate_holds(filter, 0.01);
    filter_destroy(filter);

    /* Even from a capacity of one, the layers allowed hold more than any memory. */
    struct growth growth = {.capacity = 1, .error_rate = 0.01, .expansion = 1};
    uint64_t capacity = 1;
    for (size_t layers = 1; layers < GROWTH_MAX_LAYERS; layers++)
        capacity = growth_next_capacity(&growth, layers, capacity);
    assert_true(capacity > (uint64_t)1 << 50);
}

static void a_full_nonscaling_filter_refuses_only_new_items(void **state) {
    (void)state;
    struct filter *filter = made(1000, 0.01, 0, 0);
    uint64_t in = fill_to_capacity(filter, 0), before = state_digest(filter);
    assert_int_equal(ids_insert(filter, 0, in, NULL).present, in);
    uint64_t matching = ids_found(filter, in, 1000);
    assert_int_equal(ids_insert(filter, in, 1000, NULL).full, 1000 - matching);
    assert_int_equal(state_digest(filter), before);
    filter_destroy(filter);
}

/* Address space alone, so that the test needs no large machine. */
static void *map_sparse(struct filter_mem *unused, size_t size) {
    (void)unused;
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED) return NULL;
    madvise(block, size, MADV_NOHUGEPAGE);
    return block;
}

static void unmap_sparse(struct filter_mem *unused, void *block, size_t size) {
    (void)unused;
    if (block) munmap(block, size);
}

static void a_capacity_of_five_billion_uses_all_its_lines(void **state) {
    (void)state;
    struct filter_mem sparse = {map_sparse, NULL, unmap_sparse};
    struct filter *filter = filter_made(params_for(FILTER_BLOOM, 5000ULL * MILLION, 0.01), &sparse);
    assert_int_equal(filter_info(filter).capacity, 5000ULL * MILLION);
    assert_int_equal(ids_insert(filter, 0, 2000, NULL).added, 2000);
    ids_assert_present(filter, 0, 2000);
    assert_int_equal(ids_found(filter, FIRST_STRANGER, 2000), 0);

    const struct bloom_layer *layer = &bloom_of(filter)->chain.layers[0];
    size_t beyond_4_gib = 0;
    for (uint64_t id = 0; id < 2000; id++) {
        uint64_t key = probe_key(engine_hash(filter, id_item(&id)), layer->salt);
        size_t offset = probe_offset(key, layer->shape.lines);
        assert_false(region_bytes_are_zero(layer->bits.bytes + offset, LINE_SIZE));
        beyond_4_gib += offset > UINT32_MAX;
    }
    assert_in_range(beyond_4_gib, 600, 800);
    filter_destroy(filter);
}

static void impossible_filters_are_refused(void **state) {
    (void)state;
    static const struct {
        uint64_t capacity;
        double rate;
        enum filter_status status;
    } cases[] = {{0, 0.01, FILTER_BAD_PARAMS},         {UINT64_MAX, 0.01, FILTER_BAD_PARAMS},
                 {100, 0, FILTER_BAD_PARAMS},          {100, 1, FILTER_BAD_PARAMS},
                 {100, NAN, FILTER_BAD_PARAMS},        {100, 1e-300, FILTER_BAD_PARAMS},
                 {INT64_MAX, 0.01, FILTER_BAD_PARAMS}, {1ULL << 56, 0.9, FILTER_NO_MEMORY}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter_params params = params_for(FILTER_BLOOM, cases[i].capacity, cases[i].rate);
        struct filter *filter;
        assert_int_equal(filter_create(&params, &mem, &filter), cases[i].status);
        assert_null(filter);
    }
}

static void the_estimate_follows_the_measured_rate(void **state) {
    (void)state;
    static const struct {
        uint64_t capacity, items;
        double rate;
    } cases[] = {{50000, 35000, 0.01}, {50000, 50000, 0.01},  {50000, 50000, 0.2},
                 {50000, 50000, 1e-3}, {20000, 140000, 0.01}, {5000, 100000, 0.1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *filter = made(cases[i].capacity, cases[i].rate, 2, 0);
        assert_true(filter_health(filter, ids_now).estimated_rate == 0);
        ids_add(filter, 0, cases[i].items, NULL);
        double estimate = filter_health(filter, ids_now).estimated_rate;
        double measured = ids_false_rate(filter, (uint64_t)(3000 / estimate));
        assert_within("the estimate's error", fabs(estimate / measured - 1), 0.1, filter);
        filter_destroy(filter);
    }
}

static void a_rebuild_is_advised_once_it_pays(void **state) {
    (void)state;
    struct filter *grown = made(1000, 0.01, 2, 0), *fixed = made(1000, 0.01, 0, 0);
    ids_add(grown, 0, 2500, NULL);
    ids_add(fixed, 0, 800, NULL);
    assert_int_equal(filter_health(grown, ids_now).rebuild_capacity, 0);
    assert_int_equal(filter_health(fixed, ids_now).rebuild_capacity, 0);
    assert_in_range(filter_health(fixed, ids_now).fill * 100, 79, 80);
    ids_add(grown, 0, 10000, NULL);
    ids_add(fixed, 0, 1000, NULL);
    assert_int_equal(filter_health(grown, ids_now).rebuild_capacity, 15000);
    assert_int_equal(filter_health(fixed, ids_now).rebuild_capacity, 1500);
    filter_destroy(grown);
    filter_destroy(fixed);
}

int main(void) {
    mem = filter_system_mem();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(measured_rate_holds_when_full),
        cmocka_unit_test(rate_holds_for_each_small_filter_not_just_on_average),
        cmocka_unit_test(rate_holds_after_growing_from_100_to_a_million),
        cmocka_unit_test(a_rate_below_the_short_hash_holds),
        cmocka_unit_test(size_stays_near_the_classic_formula),
        cmocka_unit_test(expansion_1_never_stops),
        cmocka_unit_test(a_full_nonscaling_filter_refuses_only_new_items),
        cmocka_unit_test(a_capacity_of_five_billion_uses_all_its_lines),
        cmocka_unit_test(impossible_filters_are_refused),
        cmocka_unit_test(the_estimate_follows_the_measured_rate),
        cmocka_unit_test(a_rebuild_is_advised_once_it_pays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
