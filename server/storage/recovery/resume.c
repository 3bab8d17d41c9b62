/* The end of recovery, and the only part that changes the folder. */
#include <errno.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/base/random.h"
#include "server/storage/format.h"
#include "server/storage/recovery/recovery.h"

static int tidy_log(struct disk *disk, const struct found_log *log) {
    struct log_name name = log_name_of(log->identity.number);
    if (log->role != LOG_CHAINED) return disk->remove(disk, name.text);
    bool torn = log->sound_size < log->size;
    int file;
    int status = disk->open(disk, name.text, torn ? DISK_WRITE : DISK_READ, &file);
    if (status == 0 && torn) status = disk->truncate(disk, file, log->sound_size);
    if (status == 0) status = disk->sync(disk, file);
    disk_close(disk, &file);
    return status;
}

/* It may be a backup that has only just been copied in. */
static int sync_snapshot(struct disk *disk) {
    int file;
    int status = disk->open(disk, SNAPSHOT_NAME, DISK_READ, &file);
    if (status == 0) status = disk->sync(disk, file);
    disk_close(disk, &file);
    /* A read-only file system has nothing to sync, and may say so. */
    return status == EROFS || status == EINVAL ? 0 : status;
}

bool recovery_tidy(struct recovery *recovery, struct error *error) {
    struct disk *disk = recovery->disk;
    disk->remove(disk, SNAPSHOT_TEMPORARY_NAME);
    disk->remove(disk, LOG_TEMPORARY_NAME);
    size_t count;
    const struct found_log *logs = recovery_logs(recovery, &count);
    /* The snapshot and its name must be durable before the logs that it covers go. */
    int status = recovery->has_snapshot ? sync_snapshot(disk) : 0;
    if (status == 0 && (recovery->has_snapshot || count > 0)) status = disk->sync_folder(disk);
    for (size_t i = 0; i < count && status == 0; i++) status = tidy_log(disk, &logs[i]);
    return status == 0 || error_set(error, "cannot sync and tidy the data folder %s: %s",
                                    recovery->path, strerror(status));
}

static int create_log(struct disk *disk, struct log_identity identity, unsigned databases,
                      struct log_file *out) {
    struct file_header header = {
        .databases = databases, .log = identity, .created_ms = clock_unix_ms()};
    *out = log_file_of(identity, DISK_NO_FILE, FILE_HEADER_SIZE);
    return folder_create_log(disk, &header, &out->file);
}

static int reopen_log(struct disk *disk, const struct found_log *log, struct log_file *out) {
    struct log_name name = log_name_of(log->identity.number);
    *out = log_file_of(log->identity, DISK_NO_FILE, log->sound_size);
    return disk->open(disk, name.text, DISK_WRITE, &out->file);
}

/* A log of an earlier version cannot take this version's records, so it leads on to a new one. */
static int succeed_log(struct recovery *recovery, unsigned databases, struct log_file *out) {
    struct disk *disk = recovery->disk;
    uint64_t link[] = {recovery_highest_number(recovery) + 1, random_u64()};
    struct log_file old = {.file = DISK_NO_FILE};
    int status = create_log(disk, (struct log_identity){link[0], link[1]}, databases, out);
    if (status == 0) status = reopen_log(disk, recovery->last_log, &old);
    if (status == 0)
        status = record_write(disk, old.file, old.identity.id, &old.size,
                              (struct record){RECORD_TYPE_NEXT_LOG, link, sizeof link});
    if (status == 0) status = disk->sync(disk, old.file);
    disk_close(disk, &old.file);
    return status;
}

static int open_log(struct recovery *recovery, unsigned databases, struct log_file *out) {
    const struct found_log *last = recovery->last_log;
    if (last && last->version < FORMAT_VERSION) return succeed_log(recovery, databases, out);
    if (last) return reopen_log(recovery->disk, last, out);
    struct log_identity first = recovery_first_log(recovery);
    if (!recovery->has_snapshot) first.id = random_u64();
    return create_log(recovery->disk, first, databases, out);
}

struct log_file *recovery_open_log(struct recovery *recovery, unsigned databases,
                                   struct error *error) {
    struct log_file *log = memory_allocate(sizeof *log);
    if (!log) {
        error_set(error, "out of memory");
        return NULL;
    }
    int status = open_log(recovery, databases, log);
    log->terms = recovery->terms;
    if (status == 0) return log;
    struct log_name name = log_name_of(log->identity.number);
    error_set(error, "cannot open the write log %s/%s: %s", recovery->path, name.text,
              strerror(status));
    disk_close(recovery->disk, &log->file);
    memory_free(log);
    return NULL;
}
