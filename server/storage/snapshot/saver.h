/* server/storage/snapshot/saver.h: takes snapshots, one at a time, in steps between the loop's
 * other work.
 */
#pragma once

#include "server/storage/copies.h"
#include "server/storage/log/write_log.h"
#include "server/storage/snapshot/encoder.h"
#include "server/storage/snapshot/file.h"

enum saver_phase { SAVER_IDLE, SAVER_PREPARING, SAVER_WRITING, SAVER_ENDING };

struct saver {
    struct keyspace *keyspace;
    struct journal *journal;
    struct write_log *log;
    uint64_t last_log_number; /* The highest that has been used. */
    bool holds_copy;
    bool is_barred; /* The keyspace must not replace the folder's data, so no snapshot is cut. */

    enum saver_phase phase;
    bool wanted;                 /* A snapshot whose cut is still to come. */
    struct list waiting, served; /* Requests before the cut, and after it. */
    struct snapshot_encoder encoder;
    struct snapshot_file file;
    int64_t started_us;
    uint64_t changes_at_cut, log_bytes_at_cut;

    /* What has happened so far. */
    uint64_t saved_changes, saved_size, saves, failures_in_a_row;
    int64_t saved_ms;                             /* Unix time, for show. */
    int64_t saved_us, ended_us, last_duration_us; /* Steady. */
    int last_status;
};

void saver_init(struct saver *saver, struct keyspace *keyspace, struct journal *journal,
                struct write_log *log, struct worker *worker);

bool saver_is_active(const struct saver *saver);
/* Whether saver_step would do something now. */
bool saver_has_work(const struct saver *saver);
/* Works until about `deadline_us`. Never call it from inside a command. */
void saver_step(struct saver *saver, int64_t deadline_us);
/* Whether writes are copying bytes faster than the disk takes them. */
bool saver_is_behind(const struct saver *saver);

/* Gives up a snapshot that is reading the keyspace. */
void saver_cancel(struct saver *saver);
/* Blocks until no snapshot is under way or wanted. */
void saver_run(struct saver *saver);
/* For closing: leaves no job or file behind, and drops requests without calling them. */
void saver_stop(struct saver *saver);
