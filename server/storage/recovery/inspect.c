#include "server/storage/recovery/inspect.h"

#include <errno.h>
#include <stdio.h>

#include "persistence/record.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/base/random.h"
#include "server/storage/folder.h"
#include "server/storage/format.h"
#include "server/storage/recovery/harm.h"
#include "server/storage/recovery/recovery.h"
#include "server/storage/recovery/salvage.h"
#include "server/storage/snapshot/encoder.h"
#include "server/values/types.h"

enum { MOST_DATABASES = UINT16_MAX };

static bool lack_memory(struct error *error) {
    return error_set(error, "out of memory");
}

static bool list_files(const struct recovery *recovery, struct inspection *out) {
    static const char *const roles[] = {[LOG_UNREAD] = "log",
                                        [LOG_COVERED] = "covered log",
                                        [LOG_CHAINED] = "log",
                                        [LOG_STRAY] = "stray log"};
    size_t count;
    const struct found_log *logs = recovery_logs(recovery, &count);
    if (!(out->files = memory_allocate((count + 1) * sizeof *out->files))) return false;
    if (recovery->has_snapshot)
        out->files[out->file_count++] = (struct inspected_file){
            .name = {SNAPSHOT_NAME}, .role = "snapshot", .size = recovery->snapshot_size};
    for (size_t i = 0; i < count; i++)
        out->files[out->file_count++] =
            (struct inspected_file){.name = log_name_of(logs[i].identity.number),
                                    .role = roles[logs[i].role],
                                    .size = logs[i].size,
                                    .batches = logs[i].batches,
                                    .lost_bytes = logs[i].lost_bytes};
    return true;
}

/* Reads the folder again from the start, stepping over what is damaged. */
static bool salvage(struct recovery *recovery, struct inspection *out, struct error *error) {
    keyspace_destroy(out->keyspace);
    out->keyspace = keyspace_create(MOST_DATABASES, NULL, value_type_by_id);
    out->harmed = keyspace_create(MOST_DATABASES, NULL, value_type_by_id);
    if (!out->keyspace || !out->harmed) return lack_memory(error);
    recovery_release(recovery);
    *recovery = (struct recovery){.disk = recovery->disk, .path = recovery->path};
    return recovery_list(recovery, error) && salvage_folder(recovery, out, error);
}

static bool examine(struct recovery *recovery, struct inspection *out, struct error *error) {
    if (!recovery_list(recovery, error)) return false;
    if (!recovery->has_snapshot && recovery->logs.len == 0)
        return error_set(error, "%s holds no snapshot and no write log", recovery->path);
    if (!(out->keyspace = keyspace_create(MOST_DATABASES, NULL, value_type_by_id)))
        return lack_memory(error);
    if (recovery_load_snapshot(recovery, out->keyspace, error) &&
        recovery_replay(recovery, out->keyspace, error)) {
        out->verdict = recovery_torn_bytes(recovery) > 0 ? VERDICT_TORN_TAIL : VERDICT_SOUND;
        return true;
    }
    if (!recovery->damaged) return false;
    out->verdict = VERDICT_DAMAGED;
    out->damage = *error;
    return salvage(recovery, out, error);
}

bool inspect_disk(struct disk *disk, const char *path, struct inspection *out,
                  struct error *error) {
    *out = (struct inspection){0};
    struct recovery recovery = {.disk = disk, .path = path};
    bool done =
        examine(&recovery, out, error) && (list_files(&recovery, out) || lack_memory(error));
    out->snapshot_ms = recovery.snapshot.created_ms;
    out->databases = recovery_databases(&recovery);
    recovery_release(&recovery);
    return done;
}

bool inspect_folder(const char *path, struct inspection *out, struct error *error) {
    *out = (struct inspection){0};
    struct disk *disk = storage_open_folder(path, DISK_INSPECT, error);
    if (!disk) return false;
    bool done = inspect_disk(disk, path, out, error);
    disk->destroy(disk);
    return done;
}

void inspection_release(struct inspection *inspection) {
    memory_free(inspection->files);
    keyspace_destroy(inspection->keyspace);
    keyspace_destroy(inspection->harmed);
    *inspection = (struct inspection){0};
}

struct harm_report {
    harm_visitor *visit;
    void *context;
    unsigned db;
};

static void report_harm(void *context, struct entry *name) {
    const struct harm_report *report = context;
    report->visit(report->context, report->db, entry_key(name), harm_is_kept(name));
}

void inspection_harmed_keys(const struct inspection *inspection, harm_visitor *visit,
                            void *context) {
    struct harm_report report = {visit, context, 0};
    for (unsigned db = 0; inspection->harmed && db < MOST_DATABASES; db++) {
        uint64_t cursor = 0;
        report.db = db;
        do cursor = keyspace_scan(inspection->harmed, db, cursor, report_harm, &report);
        while (cursor != 0);
    }
}

/* Writes a snapshot on the calling thread; the server's own way needs a loop. */
struct plain_writer {
    struct snapshot_encoder encoder;
    struct disk *disk;
    int file, status;
    uint64_t size;
};

static void write_record(struct plain_writer *writer, struct record record) {
    if (writer->status == 0)
        writer->status =
            record_write(writer->disk, writer->file, SNAPSHOT_SALT, &writer->size, record);
}

static void write_block(struct snapshot_encoder *encoder) {
    struct buffer *block = &encoder->block;
    write_record(CONTAINER_OF(encoder, struct plain_writer, encoder),
                 (struct record){RECORD_TYPE_ITEMS, block->data, block->len});
    block->len = 0;
}

static int write_snapshot(struct inspection *inspection, struct disk *disk, int file) {
    struct file_header header = {.databases = inspection->databases,
                                 .log = {FIRST_LOG_NUMBER + 1, random_u64()},
                                 .created_ms = clock_unix_ms()};
    struct plain_writer writer = {.disk = disk, .file = file, .size = FILE_HEADER_SIZE};
    struct snapshot_encoder *encoder = &writer.encoder;
    writer.status = file_header_write(disk, file, FILE_SNAPSHOT, &header);
    snapshot_encoder_start(encoder, inspection->keyspace, write_block);
    while (writer.status == 0 && !encoder->block.failed && !snapshot_encoder_step(encoder))
        continue;
    if (encoder->block.failed) writer.status = ENOMEM;
    snapshot_encoder_stop(encoder);
    write_record(&writer,
                 (struct record){RECORD_TYPE_FINISH, &encoder->keys, sizeof encoder->keys});
    return writer.status != 0 ? writer.status : folder_publish_snapshot(disk, file);
}

static void note_occupant(void *occupied, const char *name) {
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "lost+found") != 0)
        *(bool *)occupied = true;
}

bool inspection_save(struct inspection *inspection, const char *path, struct error *error) {
    struct disk *disk = storage_open_folder(path, DISK_FILL, error);
    if (!disk) return false;
    bool occupied = false;
    int file = DISK_NO_FILE;
    int status = disk->list(disk, note_occupant, &occupied);
    if (status == 0 && !occupied) {
        status = disk->open(disk, SNAPSHOT_TEMPORARY_NAME, DISK_CREATE, &file);
        if (status == 0) status = write_snapshot(inspection, disk, file);
        if (status != 0) disk->remove(disk, SNAPSHOT_TEMPORARY_NAME);
    }
    disk_close(disk, &file);
    disk->destroy(disk);
    if (occupied) return error_set(error, "the folder %s is not empty", path);
    return status == 0 ||
           error_set(error, "cannot write %s/" SNAPSHOT_NAME ": %s", path, strerror(status));
}
