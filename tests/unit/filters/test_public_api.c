/* libbloomery through its public header, and the files that it reads and writes. */
#include <stdlib.h>

#include "filters/library/bloomery.h"
#include "tests/unit/filters/support/unit.h"

struct bytes {
    char *data;
    size_t size;
};

static struct bloomery_filter *made(struct bloomery_options options) {
    struct bloomery_filter *filter;
    assert_int_equal(bloomery_create(&options, &filter), BLOOMERY_OK);
    return filter;
}

static struct bytes written(struct bloomery_filter *filter) {
    struct bytes bytes;
    FILE *stream = open_memstream(&bytes.data, &bytes.size);
    assert_int_equal(bloomery_write(filter, stream), BLOOMERY_OK);
    fclose(stream);
    return bytes;
}

static enum bloomery_status status_of_reading(char *data, size_t size) {
    struct bloomery_filter *filter;
    FILE *stream = fmemopen(data, size, "r");
    enum bloomery_status status = bloomery_read(stream, &filter);
    assert_int_equal(filter != NULL, status == BLOOMERY_OK);
    bloomery_destroy(filter);
    fclose(stream);
    return status;
}

/* The stored samples have grown, and hold repeats of every size and the marks of deletes. Their
 * items are the 8-byte numbers below SAMPLE_ITEMS. */
enum { SAMPLE_ITEMS = 600 };

static uint64_t sample_copies(uint64_t id) {
    return id == 5 ? 300 : id % 4;
}

static void assert_sample_holds(struct bloomery_filter *filter, enum bloomery_kind kind) {
    uint64_t most = kind == BLOOMERY_BLOOM ? 1 : kind == BLOOMERY_COUNTING ? 15 : UINT64_MAX;
    uint64_t exact = 0;
    for (uint64_t id = 0; id < SAMPLE_ITEMS; id++) {
        uint64_t least = sample_copies(id) < most ? sample_copies(id) : most;
        uint64_t count = bloomery_count(filter, &id, sizeof id);
        assert_in_range(count, least, most);
        exact += count == least;
    }
    assert_in_range(exact, SAMPLE_ITEMS * 95 / 100, SAMPLE_ITEMS);
}

static void stored_samples_still_open_and_work(void **state) {
    (void)state;
    static const char *const paths[] = {TEST_DATA "/exports/bloom-1.filter",
                                        TEST_DATA "/exports/counting-1.filter",
                                        TEST_DATA "/exports/cuckoo-1.filter"};
    for (enum bloomery_kind kind = BLOOMERY_BLOOM; kind <= BLOOMERY_CUCKOO; kind++) {
        struct bloomery_filter *filter;
        FILE *stream = fopen(paths[kind], "rb");
        assert_non_null(stream);
        assert_int_equal(bloomery_read(stream, &filter), BLOOMERY_OK);
        fclose(stream);
        struct bloomery_info info = bloomery_describe(filter);
        assert_int_equal(info.kind, kind);
        assert_true(info.layers > 1 && info.error_rate == 0.001);
        assert_sample_holds(filter, kind);
        for (uint64_t id = SAMPLE_ITEMS; id < 5000; id++)
            assert_int_equal(bloomery_add(filter, &id, sizeof id), BLOOMERY_OK);
        for (uint64_t id = 0; id < 5000; id++)
            for (uint64_t left = id < SAMPLE_ITEMS ? sample_copies(id) : 1; left > 0; left--)
                assert_int_equal(bloomery_remove(filter, &id, sizeof id),
                                 kind == BLOOMERY_BLOOM ? BLOOMERY_UNSUPPORTED : BLOOMERY_OK);
        if (kind != BLOOMERY_BLOOM) assert_int_equal(bloomery_describe(filter).items, 0);
        bloomery_destroy(filter);
    }
}

static void a_cut_damaged_or_newer_file_is_refused(void **state) {
    (void)state;
    enum { VERSION_AT = 8 };
    struct bloomery_filter *filter = made(
        (struct bloomery_options){.kind = BLOOMERY_CUCKOO, .capacity = 10, .error_rate = 0.01});
    struct bytes file = written(filter);
    assert_int_equal(status_of_reading(file.data, file.size), BLOOMERY_OK);
    for (size_t at = 0; at < file.size; at++) {
        if (at > VERSION_AT + 1)
            assert_int_equal(status_of_reading(file.data, at), BLOOMERY_INCOMPLETE);
        file.data[at] ^= 2;
        enum bloomery_status status = status_of_reading(file.data, file.size);
        assert_int_not_equal(status, BLOOMERY_OK);
        assert_int_equal(status == BLOOMERY_TOO_NEW, at == VERSION_AT);
        file.data[at] ^= 2;
    }
    free(file.data);
    bloomery_destroy(filter);
}

static void a_failed_write_is_reported_and_harms_nothing(void **state) {
    (void)state;
    struct bloomery_filter *filter =
        made((struct bloomery_options){.capacity = 100000, .error_rate = 0.01});
    struct bytes before = written(filter);
    FILE *full = fopen("/dev/full", "wb");
    assert_int_equal(bloomery_write(filter, full), BLOOMERY_IO_ERROR);
    fclose(full);
    struct bytes after = written(filter);
    assert_int_equal(before.size, after.size);
    assert_memory_equal(before.data, after.data, before.size);
    free(before.data);
    free(after.data);
    bloomery_destroy(filter);
}

struct relay {
    struct bloomery_loader *loader;
    int chunks, dropped;
};

static bool relay_chunk(void *context, int64_t iterator, const void *data, size_t size) {
    struct relay *relay = context;
    return relay->chunks++ == relay->dropped ||
           bloomery_load_chunk(relay->loader, iterator, data, size) == BLOOMERY_OK;
}

static void a_load_gives_a_whole_filter_or_none(void **state) {
    (void)state;
    struct bloomery_filter *filter =
        made((struct bloomery_options){.capacity = 7000000, .error_rate = 0.01});
    assert_int_equal(bloomery_add(filter, "a", 1), BLOOMERY_OK);
    for (int dropped = 0; dropped <= 3; dropped++) {
        struct relay relay = {.dropped = dropped};
        struct bloomery_filter *loaded;
        assert_int_equal(bloomery_load_begin(BLOOMERY_BLOOM, &relay.loader), BLOOMERY_OK);
        assert_int_equal(bloomery_dump(filter, relay_chunk, &relay),
                         dropped == 0 ? BLOOMERY_IO_ERROR : BLOOMERY_OK);
        assert_int_equal(bloomery_load_end(relay.loader, &loaded),
                         dropped < 3 ? BLOOMERY_INCOMPLETE : BLOOMERY_OK);
        assert_true(dropped < 3 ? !loaded : bloomery_contains(loaded, "a", 1));
        bloomery_destroy(loaded);
    }
    bloomery_destroy(filter);
}

static void bad_options_are_refused(void **state) {
    (void)state;
    static const struct bloomery_options bad[] = {
        {.capacity = 0, .error_rate = 0.01},
        {.capacity = 10, .error_rate = 0},
        {.capacity = 10, .error_rate = 1},
        {.capacity = 10, .error_rate = 0.01, .expansion = 40000},
        {.capacity = 10, .error_rate = 0.01, .kind = 7},
        {.capacity = INT64_MAX, .error_rate = 0.01},
        {.capacity = INT64_MAX, .error_rate = 0.01, .kind = BLOOMERY_COUNTING},
        {.capacity = UINT64_MAX, .error_rate = 0.01, .kind = BLOOMERY_CUCKOO},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        struct bloomery_filter *filter;
        assert_int_equal(bloomery_planned_size(&bad[i]), 0);
        assert_int_equal(bloomery_create(&bad[i], &filter), BLOOMERY_BAD_OPTIONS);
        assert_null(filter);
    }
}

static void a_batch_says_which_items_a_full_filter_took(void **state) {
    (void)state;
    enum { COUNT = 3000, CAPACITY = 2000 };
    static uint64_t ids[COUNT];
    static struct bloomery_item items[COUNT];
    bool stored[COUNT], found[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        ids[i] = i;
        items[i] = (struct bloomery_item){&ids[i], sizeof *ids};
    }
    for (enum bloomery_kind kind = BLOOMERY_BLOOM; kind <= BLOOMERY_CUCKOO; kind++) {
        struct bloomery_options options = {
            .kind = kind, .capacity = CAPACITY, .error_rate = 1e-8, .nonscaling = true};
        struct bloomery_filter *filter = made(options);
        assert_int_equal(bloomery_describe(filter).bytes, bloomery_planned_size(&options));
        assert_int_equal(bloomery_add_many(filter, items, COUNT, stored), BLOOMERY_FULL);
        bloomery_contains_many(filter, items, COUNT, found);
        for (size_t i = 0; i < COUNT; i++) assert_int_equal(stored[i], i < CAPACITY);
        assert_memory_equal(stored, found, COUNT);
        bloomery_destroy(filter);
    }
}

static void only_like_bloom_filters_merge(void **state) {
    (void)state;
    struct bloomery_options options = {.capacity = 100, .error_rate = 0.001};
    struct bloomery_filter *dest = made(options), *like = made(options);
    options.seed = 1;
    struct bloomery_filter *unlike = made(options);
    options.kind = BLOOMERY_CUCKOO;
    struct bloomery_filter *cuckoo = made(options);
    assert_int_equal(bloomery_add(like, "a", 1), BLOOMERY_OK);
    assert_int_equal(bloomery_merge(dest, unlike), BLOOMERY_MISMATCH);
    assert_int_equal(bloomery_merge(dest, cuckoo), BLOOMERY_UNSUPPORTED);
    assert_int_equal(bloomery_remove(cuckoo, "a", 1), BLOOMERY_NOT_FOUND);
    assert_false(bloomery_contains(dest, "a", 1));
    assert_int_equal(bloomery_merge(dest, like), BLOOMERY_OK);
    assert_true(bloomery_contains(dest, "a", 1));
    bloomery_destroy(dest);
    bloomery_destroy(like);
    bloomery_destroy(unlike);
    bloomery_destroy(cuckoo);
}

static void an_incomplete_filter_calls_nothing_absent_until_it_is_accepted(void **state) {
    (void)state;
    static const char *const names[] = {"bloom", "counting", "cuckoo", "their-bloom",
                                        "their-cuckoo"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/exports/incomplete/%s.filter", TEST_DATA, names[i]);
        FILE *stream = fopen(path, "rb");
        struct bloomery_filter *filter;
        assert_non_null(stream);
        assert_int_equal(bloomery_read(stream, &filter), BLOOMERY_OK);
        fclose(stream);
        assert_true(bloomery_is_incomplete(filter) && bloomery_contains(filter, "lost", 4));
        assert_int_equal(bloomery_count(filter, "lost", 4), 1);
        if (bloomery_describe(filter).kind != BLOOMERY_BLOOM)
            assert_int_equal(bloomery_remove(filter, "kept", 4), BLOOMERY_INCOMPLETE);
        bloomery_accept(filter);
        assert_true(bloomery_contains(filter, "kept", 4) && !bloomery_contains(filter, "lost", 4));
        bloomery_destroy(filter);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_samples_still_open_and_work),
        cmocka_unit_test(a_cut_damaged_or_newer_file_is_refused),
        cmocka_unit_test(a_failed_write_is_reported_and_harms_nothing),
        cmocka_unit_test(a_load_gives_a_whole_filter_or_none),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(a_batch_says_which_items_a_full_filter_took),
        cmocka_unit_test(an_incomplete_filter_calls_nothing_absent_until_it_is_accepted),
        cmocka_unit_test(only_like_bloom_filters_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
