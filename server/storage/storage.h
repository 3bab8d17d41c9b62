/* server/storage/storage.h: keeps the keyspace on disk, as a snapshot and a write log.
 *
 * Storage follows the journal, and moves journal.logged on as batches become safe. Only the loop's
 * thread calls it. Two threads of its own wait for the disk, one for the log and one for snapshots,
 * so that between opening and finishing a slow disk holds up nobody but writers. */
#pragma once

#include <uv.h>

#include "server/base/error.h"
#include "server/base/jobs.h"
#include "server/config/config.h"
#include "server/dispatch/gates.h"
#include "server/dispatch/registry.h"

struct storage;

/* All of it is borrowed, and must outlive the storage. */
struct storage_needs {
    uv_loop_t *loop;
    struct config *config;
    struct keyspace *keyspace;
    struct journal *journal;
    struct jobs *jobs;
    struct registry *registry;
    struct gates *gates;
    struct dispatcher *dispatcher; /* For the commands in an append-only file of Redis's. */
};

/* Locks the data folder, loads it into the empty keyspace, follows the journal, and registers its
 * commands and INFO lines. Blocks. On failure (NULL) the data is untouched. */
struct storage *storage_open(const struct storage_needs *needs, struct error *error);

enum final_save { FINAL_SAVE_DEFAULT, FINAL_SAVE_ALWAYS, FINAL_SAVE_NEVER };

/* Before exit: syncs the log and, unless told otherwise, saves if there are save rules. Blocks.
 * False means that data would be lost; the storage then carries on as before. */
bool storage_finish(struct storage *storage, enum final_save save, struct error *error);
/* After storage_finish, records that the stop was clean. It saves nothing else. Run the loop
 * afterwards, so that its handles can close. Accepts NULL. */
void storage_close(struct storage *storage);
