#include "server/storage/log/write_log.h"

#include <errno.h>

#include "persistence/record.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/storage/format.h"

enum {
    /* With ticks a tenth of a second apart, a sync starts every second. */
    SYNC_INTERVAL_US = 900 * 1000,
    /* A write that keeps failing may be the fault of this one file, so try a new one. */
    STALL_PATIENCE_US = 5 * 1000 * 1000,
    /* Clients are refused while bytes are queued, but a primary's stream is not. */
    QUEUE_LIMIT = 64 << 20,
};

static void set_error(struct write_log *log, int error, const char *what) {
    if (log->error == 0) {
        log->failing_since_us = clock_steady_us();
        log_write(LOG_WARNING, "Cannot %s the write log: %s. Writes are refused until it recovers.",
                  what, strerror(error));
    }
    log->error = error;
}

static void clear_error(struct write_log *log) {
    if (log->error != 0) log_write(LOG_NOTICE, "The write log has recovered; writes are accepted.");
    log->error = 0;
}

static void run_retirement(struct task *job) {
    struct log_file *file = CONTAINER_OF(job, struct log_file, job);
    struct disk *disk = file->log->disk;
    struct log_name name = log_name_of(file->identity.number);
    file->status = file->discard ? disk->remove(disk, name.text) : disk->sync(disk, file->file);
    disk_close(disk, &file->file);
}

static void finish_retirement(struct task *job);

static void retire(struct write_log *log, struct log_file *file) {
    file->job = (struct task){.run = run_retirement, .done = finish_retirement};
    file->log = log;
    file->epoch = log->epoch;
    worker_submit(log->worker, &file->job);
}

void write_log_discard(struct write_log *log, struct log_file *file) {
    if (!file) return;
    file->discard = true;
    retire(log, file);
}

static void leave_chain(struct write_log *log, enum write_log_state state) {
    if (log->file) retire(log, log->file);
    log->file = NULL;
    log->epoch++;
    log->state = state;
    buffer_release(&log->queue);
}

static void break_chain(struct write_log *log, int error, const char *what) {
    set_error(log, error, what);
    leave_chain(log, WRITE_LOG_DETACHED);
}

/* Queues the parts, but for their first `skip` bytes. */
static void enqueue(struct write_log *log, const struct iovec parts[2], size_t skip) {
    bool over_limit = log->queue.len > QUEUE_LIMIT;
    for (int i = 0; i < 2 && !over_limit; i++) {
        size_t gone = skip < parts[i].iov_len ? skip : parts[i].iov_len;
        skip -= gone;
        if (gone < parts[i].iov_len)
            buffer_append(&log->queue, (char *)parts[i].iov_base + gone, parts[i].iov_len - gone);
    }
    if (over_limit || log->queue.failed) break_chain(log, log->error, "write");
}

/* True if the file took all of it. The chain may have broken otherwise. */
static bool append_record(struct write_log *log, struct record record) {
    struct log_file *file = log->file;
    uint8_t header[RECORD_HEADER_SIZE];
    record_header_write(header, record, file->identity.id, file->size + log->queue.len);
    struct iovec parts[] = {{header, sizeof header}, {(void *)record.payload, record.size}};
    log->bytes += sizeof header + record.size;
    size_t done = 0;
    if (log->queue.len == 0) {
        int status = disk_write_all(log->disk, file->file, file->size, parts, 2, &done);
        file->size += done;
        if (status == 0) return true;
        set_error(log, status, "write");
    }
    enqueue(log, parts, done);
    return false;
}

static bool append_anchor(struct write_log *log) {
    uint32_t databases = (uint32_t)log->settings->databases;
    return append_record(log, (struct record){RECORD_TYPE_ANCHOR, &databases, sizeof databases});
}

static void finish_retirement(struct task *job) {
    struct log_file *file = CONTAINER_OF(job, struct log_file, job);
    struct write_log *log = file->log;
    if (!file->discard && file->epoch == log->epoch) {
        if (file->status != 0)
            break_chain(log, file->status, "sync");
        else if (file->successor == log->file->identity.number)
            append_anchor(log);
    }
    memory_free(file);
}

/* Writes to a file that has been removed go on succeeding. */
static bool is_removed(struct disk *disk, uint64_t number) {
    struct log_name name = log_name_of(number);
    int file;
    int status = disk->open(disk, name.text, DISK_READ, &file);
    disk_close(disk, &file);
    return status == ENOENT;
}

static void run_sync(struct task *job) {
    struct write_log *log = CONTAINER_OF(job, struct write_log, sync.job);
    log->sync.status = log->disk->sync(log->disk, log->sync.file);
    log->sync.removed = is_removed(log->disk, log->sync.number);
}

static void start_sync(struct write_log *log) {
    log->sync.running = true;
    log->sync.file = log->file->file;
    log->sync.number = log->file->identity.number;
    log->sync.epoch = log->epoch;
    log->sync.offset = log->written;
    log->sync.started_us = clock_steady_us();
    worker_submit(log->worker, &log->sync.job);
}

static void sync_if_due(struct write_log *log) {
    if (!log->file || log->sync.running || log->synced == log->written) return;
    int policy = log->settings->appendfsync;
    if (policy == FSYNC_ALWAYS ||
        (policy == FSYNC_EVERYSEC && clock_steady_us() - log->sync.started_us >= SYNC_INTERVAL_US))
        start_sync(log);
}

static void finish_sync(struct task *job) {
    struct write_log *log = CONTAINER_OF(job, struct write_log, sync.job);
    log->sync.running = false;
    if (log->sync.epoch == log->epoch) {
        if (log->sync.status != 0)
            break_chain(log, log->sync.status, "sync");
        else if (log->sync.removed && log->sync.number == log->file->identity.number)
            break_chain(log, ENOENT, "find"); /* An earlier log may just have been trimmed. */
        else
            log->synced = log->sync.offset;
    }
    sync_if_due(log);
}

static void follow_settings(struct write_log *log) {
    if (log->settings->appendonly == (log->state != WRITE_LOG_OFF)) return;
    /* Changes made just before the log was turned off still belong in it. */
    if (log->file && journal_offset(log->journal) > log->journal->flushed) return;
    leave_chain(log, log->settings->appendonly ? WRITE_LOG_DETACHED : WRITE_LOG_OFF);
    log->error = 0;
}

void write_log_start(struct write_log *log, struct log_file *file) {
    log->sync.job = (struct task){.run = run_sync, .done = finish_sync};
    log->written = log->synced = log->journal->flushed;
    log->file = file;
    log->state = file ? WRITE_LOG_ATTACHED : WRITE_LOG_OFF;
    if (file) append_anchor(log);
    follow_settings(log);
}

void write_log_append(struct write_log *log, struct slice batch, bool gap) {
    struct record record = {RECORD_TYPE_BATCH, batch.data, batch.len};
    if (log->file && gap) {
        break_chain(log, ENOMEM, "add to");
    } else if (log->file && append_record(log, record)) {
        log->written = log->journal->flushed;
        if (log->settings->appendfsync == FSYNC_ALWAYS) sync_if_due(log);
    }
    follow_settings(log);
}

void write_log_note_promotion(struct write_log *log) {
    if (log->file) append_record(log, (struct record){RECORD_TYPE_PROMOTED, "", 0});
}

static void retry_queue(struct write_log *log) {
    if (log->queue.len == 0) return;
    struct iovec part = {log->queue.data, log->queue.len};
    size_t done = 0;
    int status = disk_write_all(log->disk, log->file->file, log->file->size, &part, 1, &done);
    log->file->size += done;
    if (status != 0) {
        if (done > 0) buffer_consume(&log->queue, done);
        set_error(log, status, "write");
        return;
    }
    buffer_release(&log->queue);
    log->written = log->journal->flushed;
    if (log->state == WRITE_LOG_ATTACHED) clear_error(log);
}

void write_log_tick(struct write_log *log) {
    follow_settings(log);
    retry_queue(log);
    sync_if_due(log);
}

bool write_log_flush(struct write_log *log) {
    follow_settings(log);
    worker_drain(log->worker);
    retry_queue(log);
    if (log->state != WRITE_LOG_ATTACHED || log->queue.len > 0) return false;
    start_sync(log);
    worker_drain(log->worker);
    return log->state == WRITE_LOG_ATTACHED;
}

uint64_t write_log_safe_offset(const struct write_log *log) {
    if (log->state == WRITE_LOG_OFF) return log->journal->flushed;
    if (log->state != WRITE_LOG_ATTACHED) return 0;
    return log->settings->appendfsync == FSYNC_ALWAYS ? log->synced : log->written;
}

bool write_log_needs_snapshot(const struct write_log *log) {
    if (log->state == WRITE_LOG_DETACHED) return true;
    return log->queue.len > 0 && clock_steady_us() - log->failing_since_us > STALL_PATIENCE_US;
}

void write_log_detach(struct write_log *log) {
    if (log->state != WRITE_LOG_OFF) leave_chain(log, WRITE_LOG_DETACHED);
}

void write_log_cut(struct write_log *log, struct log_file *next) {
    follow_settings(log);
    if (!next || log->state == WRITE_LOG_OFF) {
        write_log_discard(log, next);
        return;
    }
    uint64_t link[] = {next->identity.number, next->identity.id};
    if (log->state == WRITE_LOG_ATTACHED &&
        append_record(log, (struct record){RECORD_TYPE_NEXT_LOG, link, sizeof link})) {
        log->file->successor = next->identity.number;
        retire(log, log->file);
    } else {
        leave_chain(log, WRITE_LOG_PENDING);
        log->written = log->synced = log->journal->flushed;
    }
    log->file = next;
}

void write_log_snapshot_ended(struct write_log *log, int status) {
    if (log->state == WRITE_LOG_PENDING && status == 0) {
        log->state = WRITE_LOG_ATTACHED;
        if (append_anchor(log)) clear_error(log);
        return;
    }
    if (log->state == WRITE_LOG_PENDING) {
        log->file->discard = true;
        leave_chain(log, WRITE_LOG_DETACHED);
    }
    if (log->state == WRITE_LOG_DETACHED && status != 0 && status != ECANCELED)
        set_error(log, status, "restart");
}
