/* The end of recovery, and the only part that changes the folder. */
#include <errno.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/base/random.h"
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

struct log_file *recovery_open_log(struct recovery *recovery, unsigned databases,
                                   struct error *error) {
    struct disk *disk = recovery->disk;
    struct log_file opened = {.identity = recovery_first_log(recovery), .size = FILE_HEADER_SIZE};
    if (recovery->last_log) {
        opened.identity = recovery->last_log->identity;
        opened.size = recovery->last_log->sound_size;
    } else if (!recovery->has_snapshot) {
        opened.identity.id = random_u64();
    }
    struct log_name name = log_name_of(opened.identity.number);
    struct file_header header = {
        .databases = databases, .log = opened.identity, .created_ms = clock_unix_ms()};
    struct log_file *log = memory_allocate(sizeof *log);
    int status = ENOMEM;
    if (log)
        status = recovery->last_log ? disk->open(disk, name.text, DISK_WRITE, &opened.file)
                                    : folder_create_log(disk, &header, &opened.file);
    if (status == 0) {
        *log = opened;
        return log;
    }
    memory_free(log);
    error_set(error, "cannot open the write log %s/%s: %s", recovery->path, name.text,
              strerror(status));
    return NULL;
}
