/* What snapshots and logs hold, and what becomes of them when they are damaged. */
#include <stdio.h>
#include <stdlib.h>

#include "filters/body.h"
#include "server/base/memory.h"
#include "server/storage/format.h"
#include "server/storage/recovery/inspect.h"
#include "server/storage/recovery/recovery.h"
#include "server/storage/recovery/salvage.h"
#include "server/storage/recovery/tail.h"
#include "server/values/filter.h"
#include "server/values/string.h"
#include "server/values/types.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/storage_rig.h"

#define LOG_1 "bloomery.00000001.wal"
#define LOG_2 "bloomery.00000002.wal"

static struct rig rig;
static struct fake_disk *disk;
static struct error error;

static int start(void **state) {
    (void)state;
    disk = fake_disk_create();
    rig_create(&rig, "save \"\"\nappendfsync no");
    if (!rig_open(&rig, disk)) return -1;
    write_log_tick(&rig.storage->log);
    worker_drain(rig.storage->log_worker);
    return 0;
}

static int stop(void **state) {
    (void)state;
    rig_destroy(&rig);
    fake_disk_destroy(disk);
    return 0;
}

/* One record of the log. Returns its end. */
static size_t log_command(const char *command) {
    assert_int_not_equal(*rig_run(&rig, "%s", command), '-');
    rig_settle(&rig);
    worker_drain(rig.storage->log_worker);
    return rig.storage->log.file->size;
}

static struct fake_disk *with_flip(const char *name, size_t at) {
    struct fake_disk *copy = fake_disk_crash(disk, CRASH_KILL, 0);
    ((char *)fake_disk_get(copy, name).data)[at] ^= (char)(1 << at % 8);
    return copy;
}

static struct fake_disk *with_cut(const char *name, size_t size) {
    struct fake_disk *copy = fake_disk_crash(disk, CRASH_KILL, 0);
    fake_disk_put(copy, name, (struct slice){fake_disk_get(disk, name).data, size});
    return copy;
}

static struct fake_disk *without(const char *name) {
    struct fake_disk *copy = fake_disk_crash(disk, CRASH_KILL, 0);
    assert_int_equal(fake_disk_interface(copy)->remove(fake_disk_interface(copy), name), 0);
    return copy;
}

static void expect_refusal(struct fake_disk *folder, const char *words) {
    uint64_t digest;
    assert_false(disk_digest(folder, &digest, &error));
    if (!strstr(error.text, words)) fail_msg("'%s' lacks '%s'", error.text, words);
    fake_disk_destroy(folder);
}

static void expect_digest(struct fake_disk *folder, uint64_t expected) {
    uint64_t digest;
    if (!disk_digest(folder, &digest, &error)) fail_msg("%s", error.text);
    assert_int_equal(digest, expected);
    fake_disk_destroy(folder);
}

static struct buffer image;

static void append_record(struct record record) {
    uint8_t header[RECORD_HEADER_SIZE];
    record_header_write(header, record, SNAPSHOT_SALT, image.len);
    buffer_append(&image, header, sizeof header);
    buffer_append(&image, record.payload, record.size);
}

static void append_block(struct snapshot_encoder *encoder) {
    append_record((struct record){RECORD_TYPE_ITEMS, encoder->block.data, encoder->block.len});
    encoder->block.len = 0;
}

static void begin_image(struct snapshot_encoder *encoder) {
    image = EMPTY_BUFFER;
    uint8_t header[FILE_HEADER_SIZE];
    file_header_encode(header, FILE_SNAPSHOT, &(struct file_header){.log.number = 2});
    buffer_append(&image, header, sizeof header);
    snapshot_encoder_start(encoder, rig.core.keyspace, append_block);
}

static void end_image(struct snapshot_encoder *encoder) {
    snapshot_encoder_stop(encoder);
    append_record((struct record){RECORD_TYPE_FINISH, &encoder->keys, sizeof encoder->keys});
}

static uint64_t digest_of_image(struct dice *dice) {
    struct keyspace *keyspace = keyspace_create(16, NULL, value_type_by_id);
    struct snapshot_loader *loader = snapshot_loader_create(keyspace);
    for (size_t at = 0, size; at < image.len; at += size) {
        size = 1 + dice_below(dice, image.len - at < 3000 ? image.len - at : 3000);
        if (!snapshot_loader_feed(loader, (struct slice){image.data + at, size}, &error))
            fail_msg("%s", error.text);
    }
    assert_true(snapshot_loader_finish(loader, &error));
    uint64_t digest = keyspace_digest(keyspace);
    snapshot_loader_destroy(loader);
    keyspace_destroy(keyspace);
    return digest;
}

static void a_snapshot_is_exact_whatever_runs_between_its_steps(void **state) {
    (void)state;
    struct dice dice = {3};
    rig_set(&rig, "appendonly", "no");
    for (int round = 0; round < 150; round++) {
        for (int i = 0; round % 10 == 0 && i < 400; i++) rig_run(&rig, "SET filler%d x", i);
        rig_run_mixed(&rig, &dice);
        uint64_t at_cut = keyspace_digest(rig.core.keyspace);
        struct snapshot_encoder encoder;
        begin_image(&encoder);
        do rig_run_mixed(&rig, &dice);
        while (!snapshot_encoder_step(&encoder));
        end_image(&encoder);

        assert_int_equal(digest_of_image(&dice), at_cut);
        buffer_release(&image);
        journal_flush(&rig.core.journal);
    }
}

static void a_snapshot_leaves_out_a_chunk_that_is_loaded_after_its_cut(void **state) {
    (void)state;
    log_command("BF.RESERVE large 0.01 100000");
    uint64_t at_cut = keyspace_digest(rig.core.keyspace);
    struct snapshot_encoder encoder;
    begin_image(&encoder);
    struct entry *entry = keyspace_peek(rig.core.keyspace, 0, SLICE("large"));
    keyspace_will_change(rig.core.keyspace, entry);
    uint8_t ones[10000];
    memset(ones, 0xff, sizeof ones);
    body_write(entry->value.filter,
               &(struct body_piece){.offset = 1000, .bytes = ones, .size = sizeof ones});
    while (!snapshot_encoder_step(&encoder)) continue;
    end_image(&encoder);
    assert_int_not_equal(keyspace_digest(rig.core.keyspace), at_cut);
    assert_int_equal(digest_of_image(&(struct dice){1}), at_cut);
    buffer_release(&image);
}

static void any_flipped_bit_or_cut_in_a_snapshot_is_refused(void **state) {
    (void)state;
    log_command("BF.ADD filter item");
    log_command("HSET hash field content");
    log_command("BGSAVE");
    for (size_t at = 0; at < fake_disk_get(disk, SNAPSHOT_NAME).len; at++) {
        expect_refusal(with_flip(SNAPSHOT_NAME, at), "data/" SNAPSHOT_NAME);
        expect_refusal(with_cut(SNAPSHOT_NAME, at), "data/" SNAPSHOT_NAME " is damaged at offset");
    }
}

static const char *const few_commands[] = {"BF.ADD filter a", "MSET x 1 y 2", "CF.ADD cuckoo a",
                                           "BF.MADD filter b c"};
enum { FEW = sizeof few_commands / sizeof *few_commands };

/* The last record too: an interrupted write leaves a short or blank tail, never a flipped bit. */
static void any_flipped_bit_in_a_log_is_refused_with_its_offset(void **state) {
    (void)state;
    size_t anchor_end = FILE_HEADER_SIZE + RECORD_HEADER_SIZE + sizeof(uint32_t);
    size_t ends[FEW + 3] = {FILE_HEADER_SIZE, anchor_end, rig.storage->log.file->size};
    for (size_t i = 0; i < FEW; i++) ends[i + 3] = log_command(few_commands[i]);
    for (size_t at = 0; at < FILE_HEADER_SIZE; at++) expect_refusal(with_flip(LOG_1, at), LOG_1);
    for (size_t i = 0; i <= FEW + 1; i++) {
        char words[80];
        snprintf(words, sizeof words, LOG_1 " is damaged at offset %zu:", ends[i]);
        for (size_t at = ends[i]; at < ends[i + 1]; at++)
            expect_refusal(with_flip(LOG_1, at), words);
    }
}

static void a_log_cut_at_any_byte_keeps_its_whole_records(void **state) {
    (void)state;
    size_t size = FILE_HEADER_SIZE;
    for (size_t i = 0; i < FEW; i++) {
        uint64_t before = keyspace_digest(rig.core.keyspace);
        for (size_t end = log_command(few_commands[i]); size < end; size++)
            expect_digest(with_cut(LOG_1, size), before);
    }
}

static struct fake_disk *with_zeros(const char *name, size_t from, size_t to) {
    struct fake_disk *copy = fake_disk_crash(disk, CRASH_KILL, 0);
    memset((char *)fake_disk_get(copy, name).data + from, 0, to - from);
    return copy;
}

static void zeros_from_any_byte_on_are_a_torn_tail(void **state) {
    (void)state;
    size_t start = log_command("SET kept 1");
    uint64_t before = keyspace_digest(rig.core.keyspace);
    size_t end = log_command("HSET torn field content");
    for (size_t at = start; at + TORN_ZEROS <= end; at++)
        expect_digest(with_zeros(LOG_1, at, end), before);
    log_command("HSET later field content");
    assert_true(write_log_flush(&rig.storage->log));
    write_log_tick(&rig.storage->log); /* Marks all of it as synced. */
    worker_drain(rig.storage->log_worker);
    size_t size = rig.storage->log.file->size;
    for (size_t at = start; at < end; at++) {
        expect_digest(with_zeros(LOG_1, at, size), before);
        expect_refusal(with_zeros(LOG_1, at, end), "is damaged at offset");
    }
    struct fake_disk *flipped = with_zeros(LOG_1, end, size);
    ((char *)fake_disk_get(flipped, LOG_1).data)[end - 2] ^= 1;
    expect_refusal(flipped, "is damaged at offset");
}

/* The records cross two sectors' ends, so some writes stop just short of one. */
static void a_write_may_stop_at_any_byte_of_the_zeros_written_ahead(void **state) {
    (void)state;
    static char bytes[4096];
    for (size_t at = rig.storage->log.file->size; at < 1100;) {
        uint64_t before = keyspace_digest(rig.core.keyspace);
        for (size_t end = log_command("APPEND key x"); at < end; at++) {
            struct fake_disk *folder = fake_disk_create();
            memcpy(bytes, fake_disk_get(disk, LOG_1).data, at);
            fake_disk_put(folder, LOG_1, (struct slice){bytes, sizeof bytes});
            /* If only zeros are missing, the record is whole. */
            bool whole = memcmp(bytes, fake_disk_get(disk, LOG_1).data, end) == 0;
            expect_digest(folder, whole ? keyspace_digest(rig.core.keyspace) : before);
        }
    }
}

static void sectors_that_land_out_of_order_are_a_torn_tail_until_marked(void **state) {
    (void)state;
    enum { SECTOR = 512 };
    log_command("SET kept 1");
    assert_true(write_log_flush(&rig.storage->log));
    uint64_t before = keyspace_digest(rig.core.keyspace);
    rig_run(&rig, "SET torn %01500d", 1);
    log_command("SET also torn");
    log_command("SET landed 1");
    expect_digest(with_zeros(LOG_1, SECTOR, 2 * (size_t)SECTOR), before);
    assert_true(write_log_flush(&rig.storage->log));
    write_log_tick(&rig.storage->log);
    worker_drain(rig.storage->log_worker);
    expect_refusal(with_zeros(LOG_1, SECTOR, 2 * (size_t)SECTOR), "is damaged at offset");
}

/* Leaves two logs and no snapshot. Returns the size of the first one's last record. */
static size_t crash_during_a_snapshot(void) {
    log_command("BF.ADD filter first");
    rig_run(&rig, "BGSAVE");
    while (rig.storage->saver.phase != SAVER_WRITING) rig_turn(&rig, true);
    saver_cancel(&rig.storage->saver);
    log_command("BF.ADD filter second");
    return RECORD_HEADER_SIZE + sizeof(struct log_identity);
}

static void a_missing_or_shortened_file_is_noticed(void **state) {
    (void)state;
    size_t last_record = crash_during_a_snapshot();
    expect_digest(with_cut(LOG_2, fake_disk_get(disk, LOG_2).len),
                  keyspace_digest(rig.core.keyspace));
    expect_refusal(without(LOG_1), "missing");
    expect_refusal(without(LOG_2), LOG_2 " is missing");
    expect_refusal(with_cut(LOG_1, fake_disk_get(disk, LOG_1).len - last_record), "cut short");
    log_command("BGSAVE");
    expect_refusal(without(SNAPSHOT_NAME), SNAPSHOT_NAME " is missing");
}

static void a_log_from_another_folder_is_refused(void **state) {
    log_command("BGSAVE");
    struct fake_disk *other = fake_disk_crash(disk, CRASH_KILL, 0);
    stop(state);
    assert_int_equal(start(state), 0);
    log_command("BGSAVE");
    fake_disk_put(other, LOG_2, fake_disk_get(disk, LOG_2));
    expect_refusal(other, LOG_2 " does not continue");
}

/* Keeps up to two lines in order, since the order of a scan changes from run to run. */
static void name_harm(void *context, unsigned db, struct slice key, bool kept) {
    struct buffer *names = context, line = EMPTY_BUFFER;
    buffer_printf(&line, "%u %.*s %s;", db, SLICE_PRINTF(key), kept ? "kept" : "lost");
    if (names->len > 0 && strcmp(line.data, names->data) < 0) {
        buffer_printf(&line, "%s", names->data);
        names->len = 0;
    }
    buffer_printf(names, "%s", line.data);
    buffer_release(&line);
}

static struct inspection inspect(struct fake_disk *folder, enum verdict verdict, const char *harm) {
    struct inspection found;
    if (!inspect_disk(fake_disk_interface(folder), "data", &found, &error))
        fail_msg("%s", error.text);
    fake_disk_destroy(folder);
    assert_int_equal(found.verdict, verdict);
    struct buffer names = EMPTY_BUFFER;
    inspection_harmed_keys(&found, name_harm, &names);
    assert_string_equal(names.len ? names.data : "", harm);
    buffer_release(&names);
    return found;
}

static void expect_same_as_live(struct inspection *found) {
    assert_int_equal(keyspace_digest(found->keyspace), keyspace_digest(rig.core.keyspace));
    inspection_release(found);
}

static void inspection_describes_sound_and_torn_folders(void **state) {
    (void)state;
    log_command("BGSAVE");
    size_t sound = log_command("BF.ADD filter a"), size = log_command("SET torn away");
    struct inspection found = inspect(with_cut(LOG_2, size - 1), VERDICT_TORN_TAIL, "");
    assert_int_equal(found.file_count, 2);
    assert_string_equal(found.files[1].name.text, LOG_2);
    assert_int_equal(found.files[1].batches, 1);
    assert_int_equal(found.files[1].lost_bytes, size - 1 - sound);
    inspection_release(&found);
    found = inspect(with_cut(LOG_2, size), VERDICT_SOUND, "");
    expect_same_as_live(&found);
}

static bool is_marked(const struct inspection *found, const char *key) {
    const struct entry *entry = keyspace_peek(found->keyspace, 0, slice_of(key));
    assert_non_null(entry);
    return value_is_string(&entry->value) ? string_value_role(&entry->value) == STRING_INCOMPLETE
                                          : filter_is_incomplete(entry->value.filter);
}

static void salvage_steps_over_a_damaged_record(void **state) {
    (void)state;
    size_t start = log_command("BF.ADD filter a"), end = log_command("CF.ADD gone a");
    log_command("CF.ADD gone b");
    log_command("SET target stale");
    log_command("RENAME gone target");
    log_command("BF.ADD filter b");
    log_command("BF.ADD later a");
    struct inspection found =
        inspect(with_flip(LOG_1, end - 1), VERDICT_DAMAGED, "0 filter kept;0 target lost;");
    assert_true(found.unnamed_losses);
    assert_int_equal(found.files[0].lost_bytes, end - start);
    assert_true(is_marked(&found, "filter") && is_marked(&found, "target"));
    assert_ptr_equal(keyspace_peek(found.keyspace, 0, SLICE("target"))->value.type, &cuckoo_type);
    assert_false(is_marked(&found, "later"));
    inspection_release(&found);
}

static void salvage_marks_a_large_value_that_lacks_a_piece(void **state) {
    (void)state;
    log_command("SETBIT zeros 8000000 0");
    log_command("BITOP NOT large zeros");
    log_command("DEL zeros");
    log_command("BGSAVE");
    log_command("SETBIT large 1 0");
    log_command("BF.ADD filter a");
    struct inspection found =
        inspect(with_flip(SNAPSHOT_NAME, 500000), VERDICT_DAMAGED, "0 large lost;");
    assert_int_equal(found.snapshot_keys_lost, 1);
    assert_false(found.unnamed_losses);
    assert_true(is_marked(&found, "large") && !is_marked(&found, "filter"));
    inspection_release(&found);
}

/* Whether a lookup in the salvaged data would call the item absent. */
static bool is_absent(const struct inspection *found, const struct entry *live, struct slice item) {
    struct entry *entry = keyspace_peek(found->keyspace, 0, entry_key(live));
    if (!entry) return true;
    if (entry->value.type != live->value.type || filter_is_incomplete(entry->value.filter))
        return false;
    uint8_t present;
    filter_lookup(entry->value.filter, (struct filter_time){0}, filter_items(&item), 1, &present);
    return !present;
}

/* Every key is named by some record besides the one that made it, so none can vanish unseen. */
static void no_flipped_bit_lets_a_salvaged_filter_deny_an_item(void **state) {
    (void)state;
    static const char *const commands[] = {
        "BF.ADD a x", "CF.ADD k x",   "BF.ADD b y", "BGSAVE",     "BF.ADD a z", "BF.MERGE b a",
        "BF.ADD c w", "BF.MERGE c b", "COPY c d",   "CF.ADD k y", "RENAME d e", "BF.ADD e v"};
    static const char *const members[][2] = {{"a", "x"}, {"a", "z"}, {"b", "x"}, {"b", "y"},
                                             {"c", "x"}, {"c", "z"}, {"c", "w"}, {"e", "x"},
                                             {"e", "v"}, {"k", "x"}, {"k", "y"}};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) log_command(commands[i]);
    for (int in_log = 0; in_log < 2; in_log++) {
        const char *name = in_log ? LOG_2 : SNAPSHOT_NAME;
        for (size_t at = FILE_HEADER_SIZE; at < fake_disk_get(disk, name).len; at += 5) {
            struct fake_disk *folder = with_flip(name, at);
            struct recovery recovery = {.disk = fake_disk_interface(folder), .path = "data"};
            struct inspection found = {.keyspace = keyspace_create(16, NULL, value_type_by_id),
                                       .harmed = keyspace_create(16, NULL, value_type_by_id)};
            assert_true(recovery_list(&recovery, &error) &&
                        salvage_folder(&recovery, &found, &error));
            for (size_t i = 0; i < sizeof members / sizeof *members; i++)
                if (is_absent(&found, keyspace_peek(rig.core.keyspace, 0, slice_of(members[i][0])),
                              slice_of(members[i][1])))
                    fail_msg("%s lacks %s after a flip at %zu of %s", members[i][0], members[i][1],
                             at, name);
            inspection_release(&found);
            recovery_release(&recovery);
            fake_disk_destroy(folder);
        }
    }
}

static void salvage_survives_damaged_file_headers(void **state) {
    (void)state;
    log_command("BF.ADD filter a");
    log_command("BGSAVE");
    log_command("BF.ADD filter b");
    const char *const names[] = {SNAPSHOT_NAME, LOG_2};
    for (size_t i = 0; i < 2; i++) {
        struct inspection found = inspect(with_flip(names[i], 30), VERDICT_DAMAGED, "");
        expect_same_as_live(&found);
    }
}

static void salvage_admits_a_missing_snapshot(void **state) {
    (void)state;
    log_command("BF.ADD filter a");
    log_command("BGSAVE");
    log_command("BF.ADD filter b");
    log_command("SET later x");
    struct inspection found = inspect(without(SNAPSHOT_NAME), VERDICT_DAMAGED, "0 filter lost;");
    assert_true(found.unnamed_losses);
    assert_true(is_marked(&found, "filter") && !is_marked(&found, "later"));
    inspection_release(&found);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_snapshot_is_exact_whatever_runs_between_its_steps),
        TEST(a_snapshot_leaves_out_a_chunk_that_is_loaded_after_its_cut),
        TEST(any_flipped_bit_or_cut_in_a_snapshot_is_refused),
        TEST(any_flipped_bit_in_a_log_is_refused_with_its_offset),
        TEST(a_log_cut_at_any_byte_keeps_its_whole_records),
        TEST(zeros_from_any_byte_on_are_a_torn_tail),
        TEST(a_missing_or_shortened_file_is_noticed),
        TEST(a_log_from_another_folder_is_refused),
        TEST(inspection_describes_sound_and_torn_folders),
        TEST(salvage_steps_over_a_damaged_record),
        TEST(salvage_marks_a_large_value_that_lacks_a_piece),
        TEST(no_flipped_bit_lets_a_salvaged_filter_deny_an_item),
        TEST(a_write_may_stop_at_any_byte_of_the_zeros_written_ahead),
        TEST(sectors_that_land_out_of_order_are_a_torn_tail_until_marked),
        TEST(salvage_survives_damaged_file_headers),
        TEST(salvage_admits_a_missing_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
