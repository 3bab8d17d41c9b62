/* Chunked dumps and loads of every kind and layout, while the filter changes and memory fails. */
#include <stdlib.h>
#include <string.h>

#include "filters/cuckoo/cuckoo.h"
#include "filters/dump/chunks.h"
#include "filters/redisbloom/murmur.h"
#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/unit.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const struct {
    enum filter_kind kind;
    enum filter_layout layout;
} sorts[] = {{FILTER_BLOOM, FILTER_NATIVE},
             {FILTER_COUNTING, FILTER_NATIVE},
             {FILTER_CUCKOO, FILTER_NATIVE},
             {FILTER_BLOOM, FILTER_REDISBLOOM},
             {FILTER_CUCKOO, FILTER_REDISBLOOM}};

static struct filter_mem system_mem;

static struct filter *make_sort(size_t sort, uint64_t capacity, struct filter_mem *mem) {
    struct filter_params params = params_for(sorts[sort].kind, capacity, 0.001);
    params.layout = sorts[sort].layout;
    params.expansion = 2;
    return filter_made(params, mem);
}

/* One client's dump, and the chunks that it has so far. */
struct dumper {
    struct chunk_dumps *dumps;
    int64_t iterator, now_ms;
    struct chunk_input chunks[32];
    size_t count;
    struct chunk_bookmark bookmark;
};

static enum chunk_status step(struct dumper *dumper, struct filter *filter) {
    struct chunk_request request = {dumper->iterator, 7, dumper->now_ms, &dumper->bookmark};
    struct chunk chunk;
    enum chunk_status status = chunk_next(dumper->dumps, filter, &request, &chunk);
    if (status != CHUNK_OK) return status;
    assert_true(dumper->count < COUNT(dumper->chunks));
    uint8_t *bytes = malloc(chunk.size);
    chunk_write(filter, &chunk, bytes);
    dumper->chunks[dumper->count++] =
        (struct chunk_input){.iterator = chunk.iterator, .bytes = bytes, .size = chunk.size};
    dumper->iterator = chunk.iterator;
    return CHUNK_OK;
}

static enum chunk_status finish(struct dumper *dumper, struct filter *filter) {
    enum chunk_status status;
    while ((status = step(dumper, filter)) == CHUNK_OK) continue;
    return status;
}

static void discard(struct dumper *dumper) {
    while (dumper->count > 0) free((void *)dumper->chunks[--dumper->count].bytes);
    dumper->iterator = 0;
}

/* NULL if a chunk is refused. */
static struct filter *load(const struct dumper *dumper, enum filter_kind kind, bool backwards,
                           struct filter_mem *mem) {
    struct filter *copy;
    if (chunk_load_header(kind, dumper->chunks, mem, &copy) != CHUNK_OK) return NULL;
    for (size_t i = 1; i < dumper->count; i++) {
        const struct chunk_input *chunk = &dumper->chunks[backwards ? dumper->count - i : i];
        if (chunk_load(&copy, chunk, NULL) == CHUNK_OK) continue;
        filter_destroy(copy);
        return NULL;
    }
    assert_false(filter_is_loading(copy));
    return copy;
}

static void assert_dump_holds(const struct dumper *dumper, enum filter_kind kind, uint64_t first,
                              uint64_t count) {
    struct filter *copy = load(dumper, kind, false, &system_mem);
    assert_non_null(copy);
    ids_assert_present(copy, first, count);
    filter_destroy(copy);
}

static int set_up(void **state) {
    struct chunk_dumps *dumps = calloc(1, sizeof *dumps);
    system_mem = filter_system_mem();
    dumps->mem = &system_mem;
    *state = dumps;
    return 0;
}

static int tear_down(void **state) {
    chunk_dumps_release(*state);
    free(*state);
    return 0;
}

static void hashes_match_the_published_vectors(void **state) {
    (void)state;
    static const struct {
        struct filter_item item;
        uint64_t unseeded, seeded;
        uint32_t narrow;
    } vectors[] = {
        {{"", 0}, 0, 0x1ab11ea5a7b2c56e, 0x106e08d9},
        {{"abc", 3}, 0x9cc9c33498a95efb, 0xca52f3863690cd7b, 0x1c94221b},
        {{"1234567", 7}, 0xae9ebd2095279402, 0xe4cf1c6d15db29ff, 0xdbed38c6},
        {{"12345678", 8}, 0x758f67d162b2d202, 0x700bea34339441c4, 0x1430ce0e},
        {{"probe:19999", 11}, 0xf4a47927d6041493, 0xc095e9ec85eccb15, 0x81734978},
        {{"a rather longer test item", 25}, 0xa942318df740bee8, 0x77bd28fefcd7c227, 0x39e5667d},
        {{"\x00\xff\x80", 3}, 0xb9e76380cadc050e, 0x4c43c6ed1fe83b54, 0x95620f7b},
    };
    for (size_t i = 0; i < COUNT(vectors); i++) {
        assert_int_equal(murmur64(vectors[i].item, 0), vectors[i].unseeded);
        assert_int_equal(murmur64(vectors[i].item, MURMUR64_FACTOR), vectors[i].seeded);
        assert_int_equal(murmur32(vectors[i].item, 0x9747b28c), vectors[i].narrow);
    }
}

static void chunks_load_in_any_order_or_fail_cleanly(void **state) {
    for (size_t sort = 0; sort < COUNT(sorts); sort++) {
        struct filter *filter = make_sort(sort, 100, &system_mem);
        struct dumper dumper = {.dumps = *state};
        ids_add(filter, 0, 2000, NULL);
        assert_int_equal(finish(&dumper, filter), CHUNK_END);
        struct filter *copy = NULL;
        for (size_t granted = 0; !copy; granted++) {
            struct checked_mem mem = checked_mem_make();
            mem.granted = granted;
            copy = load(&dumper, sorts[sort].kind, true, &mem.mem);
            mem.granted = SIZE_MAX;
            if (copy)
                assert_same_state(copy, filter);
            else
                assert_true(mem.refusals > 0);
            filter_destroy(copy);
            checked_mem_assert_empty(&mem);
        }
        discard(&dumper);
        filter_destroy(filter);
    }
}

/* Ids below `kept` stay throughout; those from `oldest` to `next` come and go. */
struct churn {
    uint64_t random, kept, oldest, next;
};

static void churn_once(struct churn *churn, struct filter *filter) {
    uint64_t amount = draw_below(&churn->random, 300), choice = draw_below(&churn->random, 6);
    if (choice < 3) {
        ids_add(filter, churn->next, amount, NULL);
        churn->next += amount;
    } else if (choice == 3 && filter_kind(filter) != FILTER_BLOOM) {
        for (; amount > 0 && churn->oldest < churn->next; amount--, churn->oldest++)
            assert_true(filter_remove(filter, id_item(&churn->oldest), NULL));
    } else if (choice == 4) {
        filter_compact(filter, NULL);
    }
}

/* A dump may fail, or be refused by its loader, but never loads without a lasting item. */
static bool judge(const struct dumper *dumper, struct filter *filter, uint64_t kept) {
    struct filter *copy = load(dumper, filter_kind(filter), false, &system_mem);
    if (!copy) return false;
    ids_assert_present(copy, 0, kept);
    filter_destroy(copy);
    return true;
}

static size_t race_dumpers(struct chunk_dumps *dumps, size_t sort, uint64_t seed, size_t count) {
    struct filter *filter = make_sort(sort, 128, &system_mem);
    struct churn churn = {seed, 150, 150, 150};
    struct dumper dumpers[3] = {{.dumps = dumps}, {.dumps = dumps}, {.dumps = dumps}};
    size_t whole = 0;
    /* The lasting items go in last, so that compaction has them to move. */
    ids_add(filter, churn.next, 400, NULL);
    churn.next += 400;
    ids_add(filter, 0, churn.kept, NULL);
    for (int turn = 0; turn < 60; turn++) {
        struct dumper *dumper = &dumpers[draw_below(&churn.random, count)];
        enum chunk_status status = step(dumper, filter);
        if (status == CHUNK_END) whole += judge(dumper, filter, churn.kept);
        if (status != CHUNK_OK) discard(dumper);
        if (draw_below(&churn.random, 3) == 0) churn_once(&churn, filter);
    }
    for (size_t i = 0; i < count; i++) discard(&dumpers[i]);
    filter_destroy(filter);
    chunk_dumps_release(dumps);
    return whole;
}

static void dumps_under_writes_hold_every_lasting_item(void **state) {
    for (size_t sort = 0; sort < COUNT(sorts); sort++) {
        for (size_t dumpers = 1; dumpers <= 3; dumpers += 2) {
            size_t whole = 0;
            for (uint64_t seed = 0; seed < 60; seed++)
                whole += race_dumpers(*state, sort, seed, dumpers);
            assert_true(whole >= 60);
        }
    }
}

/* Takes the header and the first part of a body that has several. */
static void begin_large_dump(struct dumper *dumper, struct filter *filter) {
    assert_int_equal(step(dumper, filter), CHUNK_OK);
    assert_int_equal(step(dumper, filter), CHUNK_OK);
    assert_true(dumper->chunks[1].size < filter_info(filter).size - (1 << 20));
}

static void evictions_between_chunks_lose_nothing(void **state) {
    struct filter_params native = params_for(FILTER_CUCKOO, 2500000, 1e-8);
    struct filter_params theirs = params_for(FILTER_CUCKOO, 1 << 25, 0.001);
    theirs.layout = FILTER_REDISBLOOM;
    theirs.bucket_size = 1;
    const struct filter_params *cases[] = {&native, &theirs};
    const uint64_t kept = 1500000;
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct filter *filter = filter_made(*cases[i], &system_mem);
        struct dumper dumper = {.dumps = *state};
        ids_add(filter, 0, kept, NULL);
        begin_large_dump(&dumper, filter);
        ids_add(filter, kept, 300000, NULL);
        enum chunk_status status = finish(&dumper, filter);
        if (status == CHUNK_END)
            assert_dump_holds(&dumper, FILTER_CUCKOO, 0, kept);
        else
            assert_int_equal(status, CHUNK_INTERRUPTED);
        discard(&dumper);
        filter_destroy(filter);
    }
}

static void large_bloom_dumps_go_on_under_adds_but_not_past_a_clear(void **state) {
    for (size_t sort = 0; sort < COUNT(sorts); sort++) {
        if (sorts[sort].kind != FILTER_BLOOM) continue;
        struct filter *filter = make_sort(sort, 10000000, &system_mem);
        struct dumper dumper = {.dumps = *state};
        ids_add(filter, 0, 20000, NULL);
        begin_large_dump(&dumper, filter);
        ids_add(filter, 20000, 20000, NULL);
        assert_int_equal(finish(&dumper, filter), CHUNK_END);
        assert_dump_holds(&dumper, FILTER_BLOOM, 0, 20000);
        discard(&dumper);

        begin_large_dump(&dumper, filter);
        assert_int_equal(filter_clear(filter, NULL), FILTER_OK);
        assert_int_equal(finish(&dumper, filter), CHUNK_INTERRUPTED);
        discard(&dumper);
        filter_destroy(filter);
    }
}

static void large_native_filters_may_grow_between_chunks(void **state) {
    static const struct {
        enum filter_kind kind;
        uint64_t capacity;
    } cases[] = {{FILTER_BLOOM, 1400000}, {FILTER_COUNTING, 400000}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        uint64_t kept = cases[i].capacity;
        struct filter *filter = filter_made(params_for(cases[i].kind, kept, 1e-12), &system_mem);
        struct dumper dumper = {.dumps = *state};
        ids_add(filter, 0, kept, NULL);
        begin_large_dump(&dumper, filter);
        uint64_t layers = filter_info(filter).layers;
        for (uint64_t next = kept; filter_info(filter).layers == layers; next += 1000)
            ids_add(filter, next, 1000, NULL);
        assert_int_equal(finish(&dumper, filter), CHUNK_END);
        for (int backwards = 0; backwards <= 1; backwards++) {
            struct filter *copy = load(&dumper, cases[i].kind, backwards, &system_mem);
            assert_non_null(copy);
            ids_assert_present(copy, 0, kept);
            assert_int_equal(filter_info(copy).items, filter_info(filter).items);
            filter_destroy(copy);
        }
        discard(&dumper);
        filter_destroy(filter);
    }
}

static void an_abandoned_dump_holds_up_others_only_for_a_while(void **state) {
    struct filter *filter = make_sort(COUNT(sorts) - 1, 128, &system_mem);
    struct dumper gone = {.dumps = *state}, later = {.dumps = *state};
    ids_add(filter, 0, 500, NULL);
    assert_int_equal(step(&gone, filter), CHUNK_OK);
    assert_int_equal(step(&gone, filter), CHUNK_OK);
    filter_compact(filter, NULL);
    assert_int_equal(finish(&later, filter), CHUNK_CONTESTED);
    discard(&later);
    later.now_ms = 30000;
    assert_int_equal(finish(&later, filter), CHUNK_END);
    assert_dump_holds(&later, FILTER_CUCKOO, 0, 500);
    assert_int_equal(finish(&gone, filter), CHUNK_INTERRUPTED);
    discard(&gone);
    discard(&later);
    filter_destroy(filter);
}

/* Leaves `dumper` with the first of two tables, and then moves the second's items into the first.
 * Ids from 100 to 150 are present throughout. */
static struct filter *spoil_midway(struct dumper *dumper, bool another_repeats) {
    struct filter *filter = make_sort(COUNT(sorts) - 1, 128, &system_mem);
    ids_add(filter, 0, 150, NULL);
    assert_int_equal(filter_info(filter).layers, 2);
    for (int i = 0; i < 2; i++) assert_int_equal(step(dumper, filter), CHUNK_OK);
    if (another_repeats) {
        struct dumper other = {.dumps = dumper->dumps};
        assert_int_equal(finish(&other, filter), CHUNK_END);
        other.iterator = dumper->iterator;
        assert_int_equal(finish(&other, filter), CHUNK_END);
        discard(&other);
    }
    for (uint64_t id = 0; id < 100; id++) assert_true(filter_remove(filter, id_item(&id), NULL));
    filter_compact(filter, NULL);
    for (uint64_t id = 1000; filter_info(filter).layers < 2; id++) ids_add(filter, id, 1, NULL);
    return filter;
}

static void a_spoiled_dump_cannot_go_on_inside_a_later_one(void **state) {
    static const struct {
        bool another_repeats, reconnects;
        int64_t delay_ms;
        enum chunk_status refusal;
    } cases[] = {{false, false, 30000, CHUNK_INTERRUPTED},
                 {false, true, 30000, CHUNK_UNCLAIMED},
                 {true, false, 0, CHUNK_INTERRUPTED}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct dumper spoiled = {.dumps = *state}, later = {.dumps = *state};
        struct filter *filter = spoil_midway(&spoiled, cases[i].another_repeats);
        spoiled.now_ms = later.now_ms = cases[i].delay_ms;
        while (later.iterator != spoiled.iterator) assert_int_equal(step(&later, filter), CHUNK_OK);
        if (cases[i].reconnects) spoiled.bookmark = (struct chunk_bookmark){0};
        enum chunk_status status = finish(&spoiled, filter);
        if (status == CHUNK_END) assert_dump_holds(&spoiled, FILTER_CUCKOO, 100, 50);
        assert_int_equal(status, cases[i].refusal);
        assert_int_equal(finish(&later, filter), CHUNK_END);
        assert_dump_holds(&later, FILTER_CUCKOO, 100, 50);
        discard(&spoiled);
        discard(&later);
        filter_destroy(filter);
        chunk_dumps_release(*state);
    }
}

static void a_client_that_repeats_its_calls_harms_no_other(void **state) {
    for (size_t sort = 0; sort < COUNT(sorts); sort++) {
        struct filter *filter = make_sort(sort, 128, &system_mem);
        ids_add(filter, 0, 2000, NULL);
        struct dumper steady = {.dumps = *state}, stuttering = {.dumps = *state};
        enum chunk_status status;
        do {
            int64_t iterator = stuttering.iterator;
            for (int i = 0; i < 3; i++) {
                stuttering.iterator = iterator;
                status = step(&stuttering, filter);
                assert_true(status == CHUNK_OK || status == CHUNK_END);
            }
        } while ((status = step(&steady, filter)) == CHUNK_OK);
        assert_int_equal(status, CHUNK_END);
        assert_dump_holds(&steady, sorts[sort].kind, 0, 2000);
        discard(&steady);
        discard(&stuttering);
        filter_destroy(filter);
        chunk_dumps_release(*state);
    }
}

static void every_damaged_or_cut_blob_is_refused(void **state) {
    (void)state;
    for (size_t sort = 0; sort < COUNT(sorts); sort++) {
        struct filter *filter = make_sort(sort, 20, &system_mem), *copy;
        ids_add(filter, 0, 50, NULL);
        size_t size = filter_blob_size(filter);
        uint8_t *blob = malloc(size);
        filter_blob_write(filter, blob);
        for (size_t at = 0; at < size; at++) {
            assert_int_equal(filter_blob_read(blob, at, &system_mem, &copy), FILTER_BAD_DATA);
            blob[at] ^= 1;
            assert_int_equal(filter_blob_read(blob, size, &system_mem, &copy), FILTER_BAD_DATA);
            blob[at] ^= 1;
        }
        assert_int_equal(filter_blob_read(blob, size, &system_mem, &copy), FILTER_OK);
        assert_same_state(copy, filter);
        filter_destroy(copy);
        filter_destroy(filter);
        free(blob);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void assert_compacting_keeps(struct filter *copy, uint64_t count) {
    assert_non_null(copy);
    filter_compact(copy, NULL);
    ids_assert_present(copy, 0, count);
    filter_destroy(copy);
}

static void a_cuckoo_table_that_its_header_calls_empty_keeps_its_items(void **state) {
    struct filter *filter = filter_made(params_for(FILTER_CUCKOO, 100, 1e-6), &system_mem), *copy;
    ids_add(filter, 0, 200, NULL);
    struct cuckoo_layer *layer = cuckoo_newest((struct cuckoo *)filter);
    layer->used = 0;
    layer->swept = layer->table.slots.size;

    struct dumper dumper = {.dumps = *state};
    assert_int_equal(finish(&dumper, filter), CHUNK_END);
    assert_compacting_keeps(load(&dumper, FILTER_CUCKOO, false, &system_mem), 200);
    discard(&dumper);

    size_t size = filter_blob_size(filter);
    uint8_t *blob = malloc(size);
    filter_blob_write(filter, blob);
    assert_int_equal(filter_blob_read(blob, size, &system_mem, &copy), FILTER_OK);
    assert_compacting_keeps(copy, 200);
    free(blob);

    struct image image = image_of(filter);
    assert_compacting_keeps(image_open(image, &system_mem), 200);
    free(image.bytes);
    filter_destroy(filter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(hashes_match_the_published_vectors),
        TEST(chunks_load_in_any_order_or_fail_cleanly),
        TEST(dumps_under_writes_hold_every_lasting_item),
        TEST(evictions_between_chunks_lose_nothing),
        TEST(large_bloom_dumps_go_on_under_adds_but_not_past_a_clear),
        TEST(large_native_filters_may_grow_between_chunks),
        TEST(an_abandoned_dump_holds_up_others_only_for_a_while),
        TEST(a_spoiled_dump_cannot_go_on_inside_a_later_one),
        TEST(a_client_that_repeats_its_calls_harms_no_other),
        TEST(every_damaged_or_cut_blob_is_refused),
        TEST(a_cuckoo_table_that_its_header_calls_empty_keeps_its_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
