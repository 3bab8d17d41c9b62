/* Copy-before-write, and the memory under it. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/filters/support/checked_mem.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/unit.h"

enum { LARGEST = 9000 };

static struct checked_mem mem;

struct reader {
    uint8_t expected[LARGEST];
    bool seen[LARGEST];
    size_t size, delivered;
};

static void check_bytes(void *context, size_t offset, const uint8_t *bytes, size_t size) {
    struct reader *reader = context;
    assert_true(offset + size <= reader->size);
    assert_memory_equal(bytes, reader->expected + offset, size);
    assert_null(memchr(reader->seen + offset, true, size));
    memset(reader->seen + offset, true, size);
    reader->delivered += size;
}

static void scribble(struct region *region, uint64_t *random) {
    if (region->size == 0) return;
    size_t offset = draw_below(random, region->size), size = draw_below(random, 300);
    if (size > region->size - offset) size = region->size - offset;
    region_will_write(region, offset, size);
    for (size_t i = 0; i < size; i++) region->bytes[offset + i] += 1 + i % 200;
}

static struct region_capture *begin(struct region *region, struct reader *reader) {
    *reader = (struct reader){.size = region->size};
    if (region->size > 0) memcpy(reader->expected, region->bytes, region->size);
    return region_capture_begin(region, &mem.mem, check_bytes, reader);
}

/* One of several captures, which begin and end at their own times. */
struct overlap {
    struct reader reader;
    struct region_capture *capture;
};

static void advance(struct overlap *overlap, struct region *region, uint64_t *random) {
    if (!overlap->capture) {
        overlap->capture = begin(region, &overlap->reader);
        return;
    }
    bool gives_up = draw_below(random, 60) == 0;
    if (!gives_up && !region_capture_step(overlap->capture, draw_below(random, 700))) return;
    region_capture_end(overlap->capture);
    overlap->capture = NULL;
    if (!gives_up) assert_int_equal(overlap->reader.delivered, overlap->reader.size);
    overlap->reader.size = 0; /* Any later delivery fails. */
}

/* The region is written, grown and released under captures, some of which are given up. */
static void each_byte_is_delivered_once_as_it_stood(void **state) {
    (void)state;
    static struct overlap overlaps[3];
    struct region region = {0};
    uint64_t random = 0;
    for (int round = 0; round < 30000; round++) {
        uint64_t choice = draw_below(&random, 100);
        if (choice < 1) region_release(&region, &mem.mem);
        if (choice < 6) assert_true(region_grow(&region, &mem.mem, draw_below(&random, LARGEST)));
        scribble(&region, &random);
        advance(&overlaps[draw_below(&random, COUNT_OF(overlaps))], &region, &random);
    }
    region_release(&region, &mem.mem);
    for (size_t i = 0; i < COUNT_OF(overlaps); i++)
        if (overlaps[i].capture) region_capture_end(overlaps[i].capture);
    checked_mem_assert_empty(&mem);
}

static void a_small_write_delivers_little(void **state) {
    (void)state;
    struct reader reader;
    struct region region;
    assert_true(region_allocate(&region, &mem.mem, LARGEST));
    struct region_capture *capture = begin(&region, &reader);
    region_will_write(&region, 4096, 64);
    assert_in_range(reader.delivered, 64, 128);
    region_capture_end(capture);
    region_release(&region, &mem.mem);
}

static void refused_memory_changes_nothing(void **state) {
    (void)state;
    struct reader reader;
    struct region region, copy;
    assert_true(region_allocate(&region, &mem.mem, 1000));
    for (size_t granted = 0; granted < 2; granted++) {
        mem.granted = granted;
        assert_null(begin(&region, &reader));
        assert_null(region.capture);
    }
    assert_false(region_grow(&region, &mem.mem, 2000));
    assert_int_equal(region.size, 1000);
    assert_false(region_copy(&copy, &mem.mem, &region));
    assert_null(copy.bytes);
    mem.granted = SIZE_MAX;
    region_release(&region, &mem.mem);
    checked_mem_assert_empty(&mem);
}

static void resizing_keeps_the_contents_and_zeroes_the_gain(void **state) {
    (void)state;
    const size_t mapped = FILTER_MEM_MAPPED_SIZE;
    const size_t sizes[] = {5000,       100,        7000,       mapped,    3 * mapped + 5,
                            mapped + 1, mapped + 9, 2 * mapped, mapped - 1};
    struct filter_mem *system = &mem.mem;
    uint8_t *block = system->allocate(system, sizes[0]);
    assert_int_equal((uintptr_t)block % 64, 0);
    assert_true(region_bytes_are_zero(block, sizes[0]));
    for (size_t i = 1; i < COUNT_OF(sizes); i++) {
        memset(block, 0xff, sizes[i - 1]);
        block = system->resize(system, block, sizes[i - 1], sizes[i]);
        assert_non_null(block);
        size_t kept = sizes[i] < sizes[i - 1] ? sizes[i] : sizes[i - 1];
        assert_null(memchr(block, 0, kept));
        assert_true(region_bytes_are_zero(block + kept, sizes[i] - kept));
    }
    system->release(system, block, mapped - 1);
    assert_null(system->allocate(system, SIZE_MAX));
}

int main(void) {
    mem = checked_mem_make();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_byte_is_delivered_once_as_it_stood),
        cmocka_unit_test(a_small_write_delivers_little),
        cmocka_unit_test(refused_memory_changes_nothing),
        cmocka_unit_test(resizing_keeps_the_contents_and_zeroes_the_gain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
