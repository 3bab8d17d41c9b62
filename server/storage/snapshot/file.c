#include "server/storage/snapshot/file.h"

#include <errno.h>

#include "persistence/record.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/storage/format.h"

/* Dirty pages are sent on their way at this pace. Left to pile up, they would make the final sync,
 * and every sync of the log behind it, take seconds. A slow disk can hold writers up for as long
 * as one such piece takes. */
enum { WRITE_BACK_SIZE = 1 << 20, SPARE_BLOCK_LIMIT = 1 << 20 };
/* Spare blocks are all freed in one turn, at the end, so few are kept. */
enum { MOST_SPARE_BLOCKS = 32 };

struct block {
    struct task job;
    struct snapshot_file *snapshot;
    struct buffer bytes;
    int status;
};

static struct snapshot_file *owner_of(struct task *job) {
    return CONTAINER_OF(job, struct snapshot_file, job);
}

static void free_block(struct block *block) {
    buffer_release(&block->bytes);
    memory_free(block);
}

static void finish_job(struct task *job) {
    struct snapshot_file *snapshot = owner_of(job);
    snapshot->busy = false;
    if (snapshot->status == 0) snapshot->status = snapshot->worker_status;
    LIST_FOR_EACH(link, &snapshot->spare_blocks) {
        free_block(CONTAINER_OF(link, struct block, job.link));
    }
    list_init(&snapshot->spare_blocks);
    snapshot->spare_count = 0;
}

static void start_job(struct snapshot_file *snapshot, void (*run)(struct task *job)) {
    snapshot->busy = true;
    snapshot->job = (struct task){.run = run, .done = finish_job};
    worker_submit(snapshot->worker, &snapshot->job);
}

void snapshot_file_init(struct snapshot_file *snapshot, struct disk *disk, struct worker *worker) {
    *snapshot = (struct snapshot_file){.disk = disk, .worker = worker, .file = DISK_NO_FILE};
    list_init(&snapshot->spare_blocks);
}

static void run_preparation(struct task *job) {
    struct snapshot_file *snapshot = owner_of(job);
    struct disk *disk = snapshot->disk;
    int status = disk->open(disk, SNAPSHOT_TEMPORARY_NAME, DISK_CREATE, &snapshot->file);
    if (status == 0 && snapshot->next_log) {
        struct file_header header = snapshot->header;
        header.flags = snapshot->next_log->terms == TERMS_SYNCED ? LOG_STARTS_SYNCED : 0;
        status = folder_create_log(disk, &header, &snapshot->next_log->file);
    }
    if (status != 0) {
        memory_free(snapshot->next_log);
        snapshot->next_log = NULL;
    }
    snapshot->worker_status = status;
}

void snapshot_file_prepare(struct snapshot_file *snapshot, bool with_log, enum log_terms terms) {
    snapshot->status = snapshot->worker_status = 0;
    snapshot->size = FILE_HEADER_SIZE;
    snapshot->written_back = 0;
    if (with_log) {
        snapshot->next_log = memory_allocate(sizeof *snapshot->next_log);
        if (!snapshot->next_log) {
            snapshot->status = ENOMEM;
            return;
        }
        *snapshot->next_log = log_file_of(snapshot->header.log, DISK_NO_FILE, FILE_HEADER_SIZE);
        if (terms == TERMS_SYNCED) snapshot->next_log->terms = terms;
    }
    start_job(snapshot, run_preparation);
}

static int append_record(struct snapshot_file *snapshot, struct record record) {
    struct disk *disk = snapshot->disk;
    int status = record_write(disk, snapshot->file, SNAPSHOT_SALT, &snapshot->size, record);
    uint64_t from = snapshot->written_back;
    if (status != 0 || snapshot->size - from < WRITE_BACK_SIZE) return status;
    snapshot->written_back = snapshot->size - snapshot->size % WRITE_BACK_SIZE;
    return disk->write_back(disk, snapshot->file, from, snapshot->written_back - from);
}

static void run_block(struct task *job) {
    struct block *block = CONTAINER_OF(job, struct block, job);
    struct snapshot_file *snapshot = block->snapshot;
    if (snapshot->worker_status == 0)
        snapshot->worker_status = append_record(
            snapshot, (struct record){RECORD_TYPE_ITEMS, block->bytes.data, block->bytes.len});
    block->status = snapshot->worker_status;
}

static void finish_block(struct task *job) {
    struct block *block = CONTAINER_OF(job, struct block, job);
    struct snapshot_file *snapshot = block->snapshot;
    if (snapshot->status == 0) snapshot->status = block->status;
    snapshot->queued -= block->bytes.len;
    block->bytes.len = 0;
    if (block->bytes.capacity > SPARE_BLOCK_LIMIT || snapshot->spare_count == MOST_SPARE_BLOCKS) {
        free_block(block);
        return;
    }
    list_append(&snapshot->spare_blocks, &block->job.link);
    snapshot->spare_count++;
}

static struct block *take_block(struct snapshot_file *snapshot) {
    if (!list_is_empty(&snapshot->spare_blocks)) {
        struct list *link = snapshot->spare_blocks.previous;
        list_remove(link);
        snapshot->spare_count--;
        return CONTAINER_OF(link, struct block, job.link);
    }
    struct block *block = memory_allocate(sizeof *block);
    if (block)
        *block = (struct block){.job = {.run = run_block, .done = finish_block},
                                .snapshot = snapshot,
                                .bytes = EMPTY_BUFFER};
    return block;
}

void snapshot_file_write(struct snapshot_file *snapshot, struct buffer *block) {
    struct block *carrier = snapshot->status == 0 ? take_block(snapshot) : NULL;
    if (!carrier) {
        block->failed = true;
        return;
    }
    struct buffer empty = carrier->bytes;
    carrier->bytes = *block;
    *block = empty;
    snapshot->queued += carrier->bytes.len;
    worker_submit(snapshot->worker, &carrier->job);
}

static void run_abandonment(struct task *job) {
    struct snapshot_file *snapshot = owner_of(job);
    disk_close(snapshot->disk, &snapshot->file);
    snapshot->disk->remove(snapshot->disk, SNAPSHOT_TEMPORARY_NAME);
}

static void run_commit(struct task *job) {
    struct snapshot_file *snapshot = owner_of(job);
    struct disk *disk = snapshot->disk;
    struct record finish = {RECORD_TYPE_FINISH, &snapshot->keys, sizeof snapshot->keys};
    int status = snapshot->worker_status;
    struct encoded_note note = note_encode(&snapshot->note);
    if (status == 0 && snapshot->note.size > 0)
        status = append_record(snapshot, (struct record){RECORD_TYPE_NOTE, note.bytes, note.size});
    if (status == 0) status = append_record(snapshot, finish);
    if (status == 0)
        status = file_header_write(disk, snapshot->file, FILE_SNAPSHOT, &snapshot->header);
    if (status == 0) status = folder_publish_snapshot(disk, snapshot->file);
    snapshot->worker_status = status;
    if (status != 0) {
        run_abandonment(job);
        return;
    }
    disk_close(disk, &snapshot->file);
    if ((status = folder_trim(disk, snapshot->header.log.number)) != 0)
        log_write(LOG_WARNING, "Cannot remove an old write log: %s.", strerror(status));
}

void snapshot_file_commit(struct snapshot_file *snapshot, uint64_t keys) {
    snapshot->keys = keys;
    start_job(snapshot, run_commit);
}

void snapshot_file_abandon(struct snapshot_file *snapshot, int status) {
    if (snapshot->status == 0) snapshot->status = status;
    start_job(snapshot, run_abandonment);
}
