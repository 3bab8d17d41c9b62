/* server/storage/state.h: struct storage, for the files of this folder only. */
#pragma once

#include "server/storage/snapshot/saver.h"
#include "server/storage/storage.h"

struct storage {
    const struct settings *settings;
    struct keyspace *keyspace;
    struct journal *journal;
    struct jobs *jobs;
    struct gates *gates;
    struct dispatcher *dispatcher;
    struct disk *disk;
    bool owns_disk;
    struct worker *log_worker, *snapshot_worker;
    struct write_log log;
    struct saver saver;

    struct journal_subscriber subscriber;
    uv_timer_t ticker;
    struct job stepper; /* Waiting while the saver has work. */

    uint64_t changes_to_save; /* A snapshot is needed until this many changes have been saved. */
    struct snapshot_request background_save, rewrite;
    uint64_t rewrites, keys_loaded;
    enum completeness completeness;
    bool finished, saved_at_finish; /* By storage_finish. */
    char refusal[160];
};

/* As storage_open, on a disk that the caller keeps until after storage_close. */
struct storage *storage_open_disk(const struct storage_needs *needs, struct disk *disk,
                                  struct error *error);

/* Loads or imports the data, and starts the write log. */
bool storage_load(struct storage *storage, struct error *error);
/* Takes a snapshot and waits for it. */
bool storage_save_now(struct storage *storage, struct error *error);
void storage_register_commands(struct storage *storage, struct registry *registry);
/* disk_open_folder, with its failure in words. */
struct disk *storage_open_folder(const char *path, enum disk_access access, struct error *error);
