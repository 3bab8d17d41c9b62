/* server/storage/snapshot/saver.h: takes snapshots, one at a time, in steps between the loop's
 * other work. Only the loop's thread calls these,
 * and only saver_run and saver_stop wait for the disk.
 *
 *   IDLE       Setting `wanted` leads on.
 *   PREPARING  The worker creates the files. The step after that is the cut: the log moves to its
 *              next file, and the snapshot will hold the data exactly as it is at that instant.
 *   WRITING    Steps copy the data into blocks for the worker. A command that is about to change
 *              bytes that are still to be copied copies them first.
 *   ENDING     The worker puts the file in place, or after a failure removes it.
 *
 * Blocks that wait for the disk take memory, and so does a deleted value that has not been copied
 * yet. The first defence is that writers wait while the saver is behind. If one command takes too
 * much even so, the snapshot is dropped, which frees it all, and begun again. */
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
    uint64_t changes_at_cut, log_bytes_at_cut, computed_at_cut;
    bool began_overdrawn, must_drop, is_stepping;
    size_t overshoot; /* How far the saver's own last step took the queue past its target. */
    unsigned drops_in_a_row;

    /* What has happened so far. */
    uint64_t saved_changes, saved_computed, saved_size, saves, failures_in_a_row;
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
/* Whether writers should wait, because they are copying bytes faster than the disk takes them. */
bool saver_is_behind(const struct saver *saver);
/* The keyspace's `computed_bytes` since the cut of the last snapshot. */
uint64_t saver_computed_since(const struct saver *saver);

/* Gives up a snapshot that is reading the keyspace. */
void saver_cancel(struct saver *saver);
/* Blocks until no snapshot is under way or wanted. */
void saver_run(struct saver *saver);
/* For closing: leaves no job or file behind, and drops requests without calling them. */
void saver_stop(struct saver *saver);
