/* Crashes before each file call, and failures of each file call and each allocation. The model is
 * the digest of the live keyspace after every turn: a folder must load as one of those, and as
 * none older than what was promised. */
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/storage_rig.h"

enum { MOST_TURNS = 128 };

struct image {
    struct fake_disk *disk;
    size_t promised;
    bool may_be_damaged;
};

struct trial {
    struct rig rig;
    struct fake_disk *disk;
    struct dice dice;
    uint64_t digests[MOST_TURNS], offsets[MOST_TURNS];
    size_t turns;
    /* The latest turns that a kill and a power cut must spare. */
    atomic_size_t acknowledged, durable;
    struct image *images;
    size_t image_count;
};

static long images_checked;

static void take_image(struct trial *trial, enum crash crash) {
    struct image *images = realloc(trial->images, (trial->image_count + 1) * sizeof *images);
    if (!images) abort();
    trial->images = images;
    struct image *image = &images[trial->image_count++];
    image->promised = crash == CRASH_KILL ? trial->acknowledged : trial->durable;
    image->disk =
        fake_disk_crash(trial->disk, crash, trial->image_count + (uint64_t)images_checked);
    image->may_be_damaged = crash != CRASH_KILL && fake_disk_dropped_bytes(trial->disk);
}

static void take_images(void *trial) {
    for (enum crash crash = 0; crash < CRASH_KINDS; crash++) take_image(trial, crash);
}

/* The watch ends first, so that no other thread is adding images. */
static void crash_now(struct trial *trial) {
    fake_disk_watch(trial->disk, NULL, NULL);
    take_images(trial);
}

static void check_images(struct trial *trial) {
    for (size_t i = 0; i < trial->image_count; i++) {
        const struct image *image = &trial->images[i];
        uint64_t digest;
        struct error error;
        size_t turn = image->promised;
        if (disk_digest(image->disk, &digest, &error)) {
            while (turn < trial->turns && trial->digests[turn] != digest) turn++;
            if (turn == trial->turns) fail_msg("turn %zu was promised, and lost", image->promised);
        } else if (!image->may_be_damaged) {
            fail_msg("%s", error.text);
        }
        fake_disk_destroy(image->disk);
        images_checked++;
    }
    free(trial->images);
    trial->images = NULL;
    trial->image_count = 0;
}

static void note_state(struct trial *trial) {
    assert_true(trial->turns < MOST_TURNS);
    trial->offsets[trial->turns] = journal_offset(&trial->rig.core.journal);
    trial->digests[trial->turns++] = keyspace_digest(trial->rig.core.keyspace);
}

static void note_promises(struct trial *trial) {
    const struct settings *settings = config_settings(trial->rig.config);
    if (!settings->appendonly) return;
    size_t turn = trial->turns - 1;
    while (turn > trial->acknowledged &&
           trial->offsets[turn] > trial->rig.core.journal.acknowledged)
        turn--;
    trial->acknowledged = turn;
    if (settings->appendfsync == FSYNC_ALWAYS) trial->durable = turn;
}

static void begin(struct trial *trial, const char *policy, uint64_t seed) {
    *trial = (struct trial){.disk = fake_disk_create(), .dice = {seed}};
    rig_create(&trial->rig, "save \"\"");
    rig_set(&trial->rig, "appendfsync", policy);
    note_state(trial);
}

static void end(struct trial *trial) {
    rig_destroy(&trial->rig);
    check_images(trial);
    fake_disk_destroy(trial->disk);
}

/* Waits for the threads, so that each turn takes a snapshot one step further. */
static void work(struct trial *trial, int turns) {
    struct rig *rig = &trial->rig;
    for (int turn = 0; turn < turns; turn++) {
        rig_run_mixed(rig, &trial->dice);
        note_state(trial);
        if (turn % 8 == 3) rig_run(rig, "BGSAVE");
        rig_turn(rig, false);
        worker_drain(rig->storage->snapshot_worker);
        if (turn % 2) worker_drain(rig->storage->log_worker);
        note_promises(trial);
    }
}

/* Storage must get back to normal by itself, and then hold everything. */
static void expect_full_recovery(struct trial *trial) {
    do rig_settle(&trial->rig);
    while (!write_log_flush(&trial->rig.storage->log));
    assert_string_equal(rig_run(&trial->rig, "SET last word"), "+OK\r\n");
    note_state(trial);
    rig_settle(&trial->rig);
    note_promises(trial);
    assert_int_equal(trial->acknowledged, trial->turns - 1);
    check_images(trial);
    take_images(trial);
    for (size_t i = 0; i < trial->image_count; i++) trial->images[i].may_be_damaged = false;
}

static const char *const policies[] = {"always", "everysec", "no"};

static void a_crash_before_any_file_call_keeps_the_promises(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct trial trial;
        begin(&trial, policies[seed % 3], seed);
        fake_disk_watch(trial.disk, take_images, &trial);
        assert_true(rig_open(&trial.rig, trial.disk));
        work(&trial, 40);
        assert_true(trial.rig.storage->saver.saves >= 2);
        assert_true(storage_finish(trial.rig.storage, FINAL_SAVE_DEFAULT, &trial.rig.error));
        trial.durable = trial.acknowledged = trial.turns - 1;
        crash_now(&trial);
        end(&trial);
    }
}

static void a_crash_while_the_log_is_turned_off_and_on_keeps_the_promises(void **state) {
    (void)state;
    for (int turns_off = 0; turns_off < 9; turns_off += 2) {
        struct trial trial;
        begin(&trial, "always", (uint64_t)turns_off);
        assert_true(rig_open(&trial.rig, trial.disk));
        work(&trial, 4 + turns_off / 2);
        fake_disk_watch(trial.disk, take_images, &trial);
        rig_set(&trial.rig, "appendonly", "no");
        work(&trial, turns_off);
        rig_set(&trial.rig, "appendonly", "yes");
        /* What was answered while the log was off is promised only with the next change. */
        rig_run(&trial.rig, "SET log on");
        note_state(&trial);
        for (size_t turn = 0; turn + 1 < trial.turns; turn++) trial.offsets[turn] = UINT64_MAX;
        work(&trial, 6);
        crash_now(&trial);
        expect_full_recovery(&trial);
        end(&trial);
    }
}

/* A folder with a snapshot, two logs, a torn tail and what an unfinished snapshot leaves. */
static struct fake_disk *untidy_folder(uint64_t *digest) {
    struct trial trial;
    begin(&trial, "always", 7);
    assert_true(rig_open(&trial.rig, trial.disk));
    work(&trial, 10);
    rig_settle(&trial.rig);
    rig_run(&trial.rig, "BGSAVE");
    while (trial.rig.storage->saver.phase != SAVER_WRITING) rig_turn(&trial.rig, true);
    worker_drain(trial.rig.storage->log_worker);
    rig_run_mixed(&trial.rig, &trial.dice);
    journal_flush(&trial.rig.core.journal);
    *digest = keyspace_digest(trial.rig.core.keyspace);
    rig_run(&trial.rig, "SET torn away");
    journal_flush(&trial.rig.core.journal);
    worker_drain(trial.rig.storage->log_worker);
    const struct log_file *file = trial.rig.storage->log.file;
    struct log_name name = log_name_of(file->identity.number);
    struct fake_disk *folder = fake_disk_crash(trial.disk, CRASH_KILL, 0);
    struct slice log = fake_disk_get(folder, name.text);
    fake_disk_put(folder, name.text, (struct slice){log.data, file->size - 3});
    assert_int_equal(fake_disk_counts(folder).files, 4);
    end(&trial);
    return folder;
}

static void begin_from(struct trial *trial, struct fake_disk *folder, uint64_t digest) {
    begin(trial, "always", 0);
    fake_disk_destroy(trial->disk);
    trial->disk = fake_disk_crash(folder, CRASH_KILL, 0);
    trial->digests[0] = digest;
}

static void a_crash_during_recovery_loses_nothing(void **state) {
    (void)state;
    uint64_t digest;
    struct fake_disk *folder = untidy_folder(&digest);
    struct trial trial;
    begin_from(&trial, folder, digest);
    fake_disk_watch(trial.disk, take_images, &trial);
    assert_true(rig_open(&trial.rig, trial.disk));
    work(&trial, 10);
    crash_now(&trial);
    end(&trial);
    fake_disk_destroy(folder);
}

/* Either it starts with all the data, or it says why not and leaves the data loadable. */
static void expect_sound_start(struct trial *trial, bool opened, const char *cause) {
    if (opened) {
        assert_int_equal(keyspace_digest(trial->rig.core.keyspace), trial->digests[0]);
        expect_full_recovery(trial);
    } else {
        if (!strstr(trial->rig.error.text, cause) && !strstr(trial->rig.error.text, "threads"))
            fail_msg("%s", trial->rig.error.text);
        assert_null(strstr(trial->rig.error.text, "damaged"));
        take_image(trial, CRASH_KILL);
    }
    end(trial);
}

static void each_file_call_of_start_up_may_fail(void **state) {
    (void)state;
    uint64_t digest;
    struct fake_disk *folder = untidy_folder(&digest);
    long calls = 0;
    for (bool failed = true; failed; calls++) {
        struct trial trial;
        begin_from(&trial, folder, digest);
        fake_disk_fail(trial.disk, calls, 1, EIO);
        bool opened = rig_open(&trial.rig, trial.disk);
        failed = fake_disk_heal(trial.disk) > 0;
        assert_true(opened || failed);
        expect_sound_start(&trial, opened, strerror(EIO));
    }
    print_message("%ld file calls\n", calls - 1);
    fake_disk_destroy(folder);
}

static void each_allocation_of_start_up_may_fail(void **state) {
    (void)state;
    uint64_t digest;
    struct fake_disk *folder = untidy_folder(&digest);
    size_t used = memory_used();
    long allocations = 0;
    for (bool failed = true; failed; allocations++) {
        struct trial trial;
        begin_from(&trial, folder, digest);
        memory_fail_after(allocations);
        bool opened = rig_open(&trial.rig, trial.disk);
        failed = !memory_fail_after(-1);
        assert_true(opened || failed);
        expect_sound_start(&trial, opened, "memory");
        assert_int_equal(memory_used(), used);
    }
    print_message("%ld allocations\n", allocations - 1);
    fake_disk_destroy(folder);
}

/* Returns how many calls there were. */
static long fail_each_file_call(uint64_t seed, long failures) {
    long calls = 0;
    for (bool failed = true; failed; calls++) {
        struct trial trial;
        begin(&trial, policies[seed % 3], seed);
        assert_true(rig_open(&trial.rig, trial.disk));
        fake_disk_fail(trial.disk, calls, failures, seed % 2 ? EIO : ENOSPC);
        for (int round = 0; round < 2; round++) {
            work(&trial, 9);
            take_images(&trial);
        }
        failed = fake_disk_heal(trial.disk) > 0;
        expect_full_recovery(&trial);
        end(&trial);
    }
    return calls - 1;
}

/* A sync catches the first part of a record, and the power fails after the rest is written. */
static void a_power_cut_may_follow_a_retried_write(void **state) {
    (void)state;
    struct trial trial;
    begin(&trial, "no", 0);
    assert_true(rig_open(&trial.rig, trial.disk));
    struct write_log *log = &trial.rig.storage->log;
    write_log_flush(log);
    fake_disk_fail(trial.disk, 0, 2, ENOSPC);
    rig_run(&trial.rig, "SET key %0100d", 1);
    note_state(&trial);
    journal_flush(&trial.rig.core.journal);
    worker_drain(log->worker);
    assert_true(log->commits.stalled);
    assert_int_equal(log->disk->sync(log->disk, log->file->file), 0);
    write_log_tick(log);
    worker_drain(log->worker);
    assert_int_equal(log->commits.bytes, 0);
    for (int cuts = 0; cuts < 20; cuts++) take_image(&trial, CRASH_POWER_SOME);
    end(&trial);
}

static void each_file_call_may_fail_once(void **state) {
    (void)state;
    long calls = 0;
    for (uint64_t seed = 0; seed < 4; seed++) calls += fail_each_file_call(seed, 1);
    print_message("%ld file calls\n", calls);
}

static void the_disk_may_stay_broken_from_any_call_on(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) fail_each_file_call(seed, LONG_MAX / 2);
}

/* Returns how many allocations there were. */
static long fail_each_allocation(uint64_t seed) {
    size_t used = memory_used();
    long allocations = 0;
    for (bool failed = true; failed; allocations++) {
        struct trial trial;
        begin(&trial, "everysec", seed);
        assert_true(rig_open(&trial.rig, trial.disk));
        memory_fail_after(allocations);
        work(&trial, 36);
        failed = !memory_fail_after(-1);
        take_image(&trial, CRASH_KILL);
        expect_full_recovery(&trial);
        end(&trial);
        assert_int_equal(memory_used(), used);
    }
    return allocations - 1;
}

static void each_allocation_under_load_may_fail(void **state) {
    (void)state;
    long allocations = 0;
    for (uint64_t seed = 0; seed < 4; seed++) allocations += fail_each_allocation(seed);
    print_message("%ld allocations\n", allocations);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_before_any_file_call_keeps_the_promises),
        cmocka_unit_test(a_crash_while_the_log_is_turned_off_and_on_keeps_the_promises),
        cmocka_unit_test(a_crash_during_recovery_loses_nothing),
        cmocka_unit_test(each_file_call_of_start_up_may_fail),
        cmocka_unit_test(each_allocation_of_start_up_may_fail),
        cmocka_unit_test(a_power_cut_may_follow_a_retried_write),
        cmocka_unit_test(each_file_call_may_fail_once),
        cmocka_unit_test(the_disk_may_stay_broken_from_any_call_on),
        cmocka_unit_test(each_allocation_under_load_may_fail),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    print_message("%ld crashes simulated\n", images_checked);
    return failures;
}
