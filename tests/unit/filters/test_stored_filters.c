/* Stored filters and effects keep their meaning, on every CPU.
 *
 * For each engine, tests/data/filters holds a filter, the effects of later calls, and the filter
 * after them. Running with BLOOMERY_WRITE_FIXTURES set writes the files that are missing. A file
 * of a released format is never replaced. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "filters/bloom/probe.h"
#include "tests/unit/filters/support/ids.h"
#include "tests/unit/filters/support/specimens.h"
#include "tests/unit/filters/support/state.h"
#include "tests/unit/filters/support/tape.h"
#include "tests/unit/filters/support/unit.h"

enum { LARGEST_FIXTURE = 1 << 16, EARLY_IDS = 60, ALL_IDS = 350, FIRST_KEPT_ID = 10 };

static struct filter_mem mem;

static const char *path_of(const char *name, const char *suffix) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/filters/%s.%s", TEST_DATA, name, suffix);
    return path;
}

static struct image contents_of(const char *path) {
    FILE *in = fopen(path, "rb");
    assert_non_null(in);
    struct image stored = {malloc(LARGEST_FIXTURE), 0};
    stored.size = fread(stored.bytes, 1, LARGEST_FIXTURE, in);
    fclose(in);
    return stored;
}

/* Returns the file's contents, having checked that today's code still makes them. */
static struct image fixture(const char *name, const char *suffix, struct image today) {
    const char *path = path_of(strcmp(name, "window") == 0 ? "window-tied" : name, suffix);
    if (getenv("BLOOMERY_WRITE_FIXTURES") && access(path, F_OK) != 0) {
        FILE *out = fopen(path, "wb");
        assert_true(out && fwrite(today.bytes, today.size, 1, out) == 1 && fclose(out) == 0);
    }
    struct image stored = contents_of(path);
    if (stored.size != today.size || memcmp(stored.bytes, today.bytes, today.size) != 0)
        fail_msg("the same calls no longer give %s", path);
    return stored;
}

static struct filter *fixture_opened(const char *name, const char *suffix, struct filter *today) {
    struct image image = image_of(today), stored = fixture(name, suffix, image);
    struct filter *filter = image_open(stored, &mem);
    free(image.bytes);
    free(stored.bytes);
    return filter;
}

static void change_in_several_ways(struct filter *filter, struct filter_journal *journal) {
    ids_set_time(1800000030000);
    ids_add(filter, EARLY_IDS, ALL_IDS - EARLY_IDS, journal);
    for (uint64_t id = 0; id < FIRST_KEPT_ID; id++) {
        bool excluded;
        filter_exclude(filter, ids_now, id_item(&id), &excluded, journal);
        filter_remove(filter, id_item(&id), journal);
    }
    ids_add(filter, FIRST_KEPT_ID / 2, FIRST_KEPT_ID, journal);
    filter_compact(filter, journal);
}

static void stored_filters_open_and_stored_effects_replay(void **state) {
    (void)state;
    for (size_t i = 0; i < SPECIMEN_COUNT; i++) {
        struct specimen specimen = specimen_at(i);
        struct filter *today = filter_made(specimen.params, &mem);
        ids_set_time(1800000000000);
        ids_add(today, 0, EARLY_IDS, NULL);
        struct filter *before = fixture_opened(specimen.name, "before", today);
        ids_assert_present(before, 0, EARLY_IDS);

        struct tape tape = tape_make();
        change_in_several_ways(today, &tape.journal);
        struct image effects =
            fixture(specimen.name, "effects", (struct image){tape.bytes, tape.size});
        tape_play(&(struct tape){.bytes = effects.bytes, .size = effects.size}, before);
        struct filter *after = fixture_opened(specimen.name, "after", today);
        ids_assert_present(after, FIRST_KEPT_ID, ALL_IDS - FIRST_KEPT_ID);
        assert_same_state(before, after);

        free(effects.bytes);
        tape_release(&tape);
        filter_destroy(today);
        filter_destroy(before);
        filter_destroy(after);
    }
}

/* Its age is a Unix time, and each slice has room for the whole capacity. */
static void a_window_that_is_tied_to_no_clock_opens_and_goes_on(void **state) {
    (void)state;
    struct image first = contents_of(path_of("window", "before"));
    struct image effects = contents_of(path_of("window", "effects"));
    struct image last = contents_of(path_of("window", "after"));
    struct filter *before = image_open(first, &mem), *after = image_open(last, &mem);
    tape_play(&(struct tape){.bytes = effects.bytes, .size = effects.size}, before);
    assert_same_state(before, after);
    ids_set_time(0);
    filter_note_arrival(after, ids_now);
    ids_set_time(60000);
    ids_assert_present(after, EARLY_IDS, ALL_IDS - EARLY_IDS);
    ids_set_time(80000);
    assert_int_equal(ids_found(after, 0, ALL_IDS), 0);
    free(first.bytes);
    free(effects.bytes);
    free(last.bytes);
    filter_destroy(before);
    filter_destroy(after);
}

static void the_hash_is_xxh3_at_every_length(void **state) {
    (void)state;
    static char text[1100];
    static struct filter_hash hashes[sizeof text][2];
    for (size_t len = 0; len < sizeof text; len++) {
        text[len] = (char)(len * 7 % 256);
        hashes[len][0] = hash_item((struct filter_item){text, len}, len % 3, 8);
        hashes[len][1] = hash_item((struct filter_item){text, len}, len % 3, 16);
    }
    assert_int_equal(hashes[0][0].low, 0x2d06800538d394c2);
    assert_int_equal(XXH3_64bits(hashes, sizeof hashes), 0x47463dd52e89cd01);
    assert_int_equal(hash_size_for_rate(1e-6), 8);
    assert_int_equal(hash_size_for_rate(9e-7), 16);
}

/* A log does not record the shape of a layer that its adds made, so the plan is a format too. */
static void layers_are_planned_as_they_always_were(void **state) {
    (void)state;
    uint64_t digest = 0;
    for (uint64_t capacity = 1; capacity < (uint64_t)1 << 40; capacity = capacity * 5 + 2) {
        double rate = 0.25;
        for (int step = 0; step < 60; step++, rate *= 0.37) {
            struct line_shape shape = sizing_plan(capacity, rate, step % 2 ? 0.05 : 0.0079);
            uint64_t fields[] = {digest, shape.lines, shape.visits, shape.marks};
            digest = XXH3_64bits(fields, sizeof fields);
        }
    }
    assert_int_equal(digest, 0x75534af622bc6cb8);
}

int main(void) {
    mem = filter_system_mem();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_filters_open_and_stored_effects_replay),
        cmocka_unit_test(a_window_that_is_tied_to_no_clock_opens_and_goes_on),
        cmocka_unit_test(the_hash_is_xxh3_at_every_length),
        cmocka_unit_test(layers_are_planned_as_they_always_were),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
