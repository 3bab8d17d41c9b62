/* server/storage/recovery/recovery.h: reads a data folder into a keyspace.
 *
 * The files form a chain. The snapshot names the log that follows it, and each log but the last
 * ends by naming the next. Without a snapshot the chain starts at log 1. Recovery loads the
 * snapshot, and then gives each log, by rising number, one of three roles:
 *
 *   COVERED  It is older than the snapshot. A crash came before its removal.
 *   CHAINED  The file before it names it, so it is replayed. It may end in a torn tail: see tail.h.
 *   STRAY    Nothing names it. A snapshot had just begun it when the crash came.
 *
 * A log is given an anchor once the files before it are on the disk and lead to it. So a stray log
 * with an anchor proves that an earlier file is missing or cut short, and that is damage.
 *
 * The invariant: what is loaded is the data as it stood after some batch, and no later batch had
 * been made safe. Where the files cannot show that, recovery fails and leaves them to a salvage.
 * Nothing in the folder changes before recovery_tidy, and a crash after that loses nothing either.
 *
 * All of it blocks. The caller owns the struct, and ends with recovery_release. */
#pragma once

#include "persistence/record.h"
#include "server/storage/log/write_log.h"
#include "server/storage/snapshot/loader.h"

enum log_role {
    LOG_UNREAD,
    LOG_COVERED,
    LOG_CHAINED,
    LOG_STRAY,
};

struct found_log {
    struct log_identity identity;
    enum log_role role;
    uint32_t version, flags; /* From its header. */
    uint64_t size, batches;
    uint64_t used_size;  /* Without the zeros at its end. */
    uint64_t sound_size; /* Up to the end of the last record that was replayed. */
    uint64_t lost_bytes; /* A torn tail, or all that a stray log holds. */
};

struct recovery {
    /* Set these, and zero the rest. */
    struct disk *disk;
    const char *path;                 /* Of the folder, for messages. */
    struct snapshot_salvage *salvage; /* Usually NULL. */

    struct buffer logs; /* struct found_log, by rising number. */
    bool has_snapshot, holds_copy;
    struct file_header snapshot;
    uint64_t snapshot_size;
    struct found_log *last_log; /* Of the chain, if there is one. */
    uint64_t log_bytes, batches;
    struct stored_note note;
    enum log_terms terms; /* Under which the chain ends. */
    bool damaged;         /* A failure was the files' fault, not the machine's or the settings'. */
    uint32_t databases;   /* The setting under which the latest data was written. */
};

/* The three steps, in order. None of them changes the folder. `keyspace` is empty and has no
 * journal; after a failure it holds what came before the fault, and perhaps part of a batch. */
bool recovery_list(struct recovery *recovery, struct error *error);
bool recovery_load_snapshot(struct recovery *recovery, struct keyspace *keyspace,
                            struct error *error);
bool recovery_replay(struct recovery *recovery, struct keyspace *keyspace, struct error *error);

/* In place of the last two, for a folder whose data is to be replaced unread. A damaged header
 * is no failure. */
bool recovery_read_snapshot_header(struct recovery *recovery, struct error *error);

struct found_log *recovery_logs(const struct recovery *recovery, size_t *count);
/* Where the chain starts. Without a snapshot, the id is not known. */
struct log_identity recovery_first_log(const struct recovery *recovery);
/* The setting under which the latest data was written, or its default if that is not known. */
unsigned recovery_databases(const struct recovery *recovery);
uint64_t recovery_highest_number(const struct recovery *recovery);
/* What interrupted writes left after the last sound record. */
uint64_t recovery_torn_bytes(const struct recovery *recovery);
/* Whether writes that were acknowledged may be missing. A log of version 1 states no terms, and is
 * taken to be whole unless it is torn. */
bool recovery_may_lack_writes(const struct recovery *recovery);
/* The snapshot was written with a log after it, and none is there. */
bool recovery_lacks_log(const struct recovery *recovery);

/* Makes what was loaded durable, and removes the torn tail and whatever else a crash left. */
bool recovery_tidy(struct recovery *recovery, struct error *error);
/* After that, opens the log that the next batch belongs in, creating it if need be. The caller owns
 * the result, which is NULL after a failure. */
struct log_file *recovery_open_log(struct recovery *recovery, unsigned databases,
                                   struct error *error);

/* The steps of recovery_replay, which a salvage shares. A `cause` completes a sentence whose
 * subject is the file, such as "is damaged at offset 40". */

/* Fills in the log's id and size. If only its header is damaged, the reader can still be tried.
 * Follow it with recovery_end_log, even after a failure. */
bool recovery_begin_log(struct recovery *recovery, struct found_log *log,
                        struct record_reader *reader, struct error *cause);
void recovery_end_log(struct record_reader *reader);
/* An anchor proves that the chain once led to this log. The reader stays where it was. */
bool recovery_find_anchor(const struct record_reader *reader, bool *anchored, struct error *cause);
void recovery_note_covered(struct recovery *recovery, struct found_log *log);

void recovery_release(struct recovery *recovery);
