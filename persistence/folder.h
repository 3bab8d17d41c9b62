/* persistence/folder.h: the files of a data folder, their names and their headers.
 *
 * One snapshot, then a chain of numbered logs. A file gets its name only once its header is on
 * the disk. Calls block, and return 0 or an errno value. docs/formats.md has the layouts. */
#pragma once

#include "persistence/disk.h"

#define SNAPSHOT_NAME "bloomery.snapshot"
#define SNAPSHOT_TEMPORARY_NAME "bloomery.snapshot.tmp"
#define LOG_TEMPORARY_NAME "bloomery.wal.tmp"

enum { FORMAT_VERSION = 2, FILE_HEADER_SIZE = 52 };
/* The one log that needs no snapshot before it. */
enum { FIRST_LOG_NUMBER = 1 };

enum file_kind { FILE_SNAPSHOT, FILE_LOG };

enum snapshot_flag {
    SNAPSHOT_LOGGED = 1 << 0, /* A log was begun at its cut. */
    SNAPSHOT_COPY = 1 << 1,   /* A complete copy from a primary. */
};

enum log_flag {
    /* The log starts under `appendfsync always`. Unlike a record that says so, this is on the disk
     * before the snapshot is that makes the earlier log go. */
    LOG_STARTS_SYNCED = 1 << 0,
};

/* `id` is random. It ties a log to the file before it, and salts its records. */
struct log_identity {
    uint64_t number, id;
};

struct file_header {
    uint32_t version; /* Ignored when writing. */
    uint32_t flags, databases;
    struct log_identity log; /* A log's own; for a snapshot, the log that follows it. */
    int64_t created_ms;
};

enum header_status { HEADER_OK, HEADER_FOREIGN, HEADER_NEWER, HEADER_DAMAGED };

void file_header_encode(uint8_t out[FILE_HEADER_SIZE], enum file_kind kind,
                        const struct file_header *header);
/* HEADER_NEWER sets out->version. */
enum header_status file_header_decode(const uint8_t *bytes, size_t size, enum file_kind kind,
                                      struct file_header *out);
int file_header_write(struct disk *disk, int file, enum file_kind kind,
                      const struct file_header *header);

struct log_name {
    char text[40];
};

struct log_name log_name_of(uint64_t number);
/* 0 unless it is a log's name. */
uint64_t log_number_of(const char *name);

/* Makes an empty log, durably, and leaves it open. */
int folder_create_log(struct disk *disk, const struct file_header *header, int *file);
/* Syncs the temporary snapshot and puts it in place. A failure may leave either snapshot there. */
int folder_publish_snapshot(struct disk *disk, int file);
/* Removes the logs numbered below `number`. */
int folder_trim(struct disk *disk, uint64_t number);
