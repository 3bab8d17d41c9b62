/* server/storage/log/write_log.h: appends the journal's batches to the chain of log files. Writes
 * happen on the loop's thread, syncs on the worker's. */
#pragma once

#include "persistence/folder.h"
#include "server/config/settings.h"
#include "server/keyspace/journal.h"
#include "server/storage/worker.h"

/* An open log. Made with memory_allocate; whoever is given one closes and frees it. */
struct log_file {
    struct log_identity identity;
    int file;
    uint64_t size;

    /* For its last job, which closes it. */
    struct task job;
    struct write_log *log;
    uint64_t epoch, successor;
    bool discard;
    int status;
};

enum write_log_state {
    WRITE_LOG_OFF,
    WRITE_LOG_DETACHED, /* The disk lacks changes that only a snapshot can supply. */
    WRITE_LOG_PENDING,  /* Writing to a file that follows a snapshot which is not yet in place. */
    WRITE_LOG_ATTACHED,
};

struct write_log {
    struct disk *disk;
    struct worker *worker;
    const struct settings *settings;
    const struct journal *journal;

    enum write_log_state state;
    struct log_file *file;    /* NULL when off or detached. */
    uint64_t epoch;           /* Changes when the chain breaks, which voids jobs under way. */
    struct buffer queue;      /* Bytes that the file has refused so far. */
    uint64_t written, synced; /* Journal offsets. */
    uint64_t bytes;           /* Of all the logs since the snapshot. */
    int error;                /* An errno while the log is failing. */
    int64_t failing_since_us;

    struct {
        struct task job;
        bool running, removed;
        int file, status;
        uint64_t number, epoch, offset;
        int64_t started_us;
    } sync;
};

/* Fill in the first four fields and `queue`, and zero the rest. Then call this, with the last log
 * of the chain if there is one to go on with. */
void write_log_start(struct write_log *log, struct log_file *file);

/* Takes what a journal_subscriber receives. */
void write_log_append(struct write_log *log, struct slice batch, bool gap);
void write_log_note_promotion(struct write_log *log);
/* Follows the settings, retries refused bytes and starts a sync that is due. Call it often. */
void write_log_tick(struct write_log *log);
/* Blocks. True if everything that was appended is on the disk. */
bool write_log_flush(struct write_log *log);

/* The journal offset up to which the settings' promise has been kept. */
uint64_t write_log_safe_offset(const struct write_log *log);
bool write_log_needs_snapshot(const struct write_log *log);
/* For closing, or when the keyspace has changed in a way that the journal does not show. */
void write_log_detach(struct write_log *log);

/* At a snapshot's cut, with the journal flushed: goes on in `next`, which is empty, or NULL if no
 * log was open or wanted when the snapshot was prepared. */
void write_log_cut(struct write_log *log, struct log_file *next);
/* Follows every cut. `status` is 0 once the snapshot is in place, or else an errno. */
void write_log_snapshot_ended(struct write_log *log, int status);
/* Removes a log that was prepared and never used. Accepts NULL. */
void write_log_discard(struct write_log *log, struct log_file *file);
