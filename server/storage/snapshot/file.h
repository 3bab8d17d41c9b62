/* server/storage/snapshot/file.h: the disk's side of one snapshot. The loop's thread calls these,
 * and the worker's does the work: prepare, then blocks, then commit or abandon. None of them
 * waits. A failure sets `status`, and the folder keeps a snapshot that its logs continue. */
#pragma once

#include "protocol/buffer.h"
#include "server/storage/log/file.h"

struct snapshot_file {
    struct disk *disk;
    struct worker *worker;

    struct file_header header; /* Set it before preparing; its flags may change until commit. */
    struct stored_note note;   /* Set it before committing. */
    bool busy;                 /* Preparing, committing or abandoning. Wait for that to end. */
    int status;                /* The first failure, as an errno. */
    size_t queued;             /* Bytes of blocks not yet written. */
    struct log_file *next_log; /* Once prepared, for the caller to take. */
    uint64_t size;             /* Valid once committed. */

    struct task job;
    struct list spare_blocks;
    size_t spare_count;
    uint64_t keys;
    /* The worker's own, while it has jobs. */
    int file, worker_status;
    uint64_t written_back;
};

void snapshot_file_init(struct snapshot_file *snapshot, struct disk *disk, struct worker *worker);
/* Creates the temporary file and, `with_log`, the empty log that the header names. `terms` are
 * those under which that log is expected to start. */
void snapshot_file_prepare(struct snapshot_file *snapshot, bool with_log, enum log_terms terms);
/* Takes the bytes of `block` and leaves it empty, or sets block->failed. */
void snapshot_file_write(struct snapshot_file *snapshot, struct buffer *block);
/* Puts it in place of the earlier snapshot, then removes the logs that it covers. */
void snapshot_file_commit(struct snapshot_file *snapshot, uint64_t keys);
void snapshot_file_abandon(struct snapshot_file *snapshot, int status);
