/* server/storage/recovery/inspect.h: verifies and describes a data folder offline, and salvages a
 * damaged one. It never changes the folder. Calls block,
 * and need as much memory as the server would. */
#pragma once

#include "persistence/folder.h"
#include "server/base/error.h"
#include "server/keyspace/keyspace.h"

enum verdict {
    VERDICT_SOUND,
    VERDICT_TORN_TAIL, /* A crash left part of a write. The server drops it by itself. */
    VERDICT_DAMAGED,   /* The server would refuse to start. */
};

struct inspected_file {
    struct log_name name;
    /* "snapshot", "log", "covered log" (the snapshot holds all of it) or "stray log" (nothing
     * leads to it). */
    const char *role;
    uint64_t size;
    uint64_t batches;    /* Replayed from a log. */
    uint64_t lost_bytes; /* Of a log: damaged or torn, or not usable. */
};

struct inspection {
    enum verdict verdict;
    struct error damage; /* With VERDICT_DAMAGED: the first fault, as start-up would word it. */
    struct inspected_file *files;
    size_t file_count;
    int64_t snapshot_ms; /* When the snapshot was taken; 0 if there is none or that is lost. */

    /* All that could be read, keys past their time included. See keyspace_counts and
     * keyspace_scan; it has room for every database that a server can have. */
    struct keyspace *keyspace;

    /* The rest is zero or empty unless it is damaged. */
    uint64_t snapshot_keys_lost; /* Named in `harmed` or not. */
    /* Keys or changes are gone whose names are unknown, so any key may be missing or behind. */
    bool unnamed_losses;
    struct keyspace *harmed; /* Read it with inspection_harmed_keys. */
    unsigned databases;      /* The setting under which the data was written. */
};

/* False if no verdict can be given: the folder is missing, in use, unreadable, without data files
 * or from a newer release, or memory ran out. Whatever the result, call inspection_release. */
bool inspect_folder(const char *path, struct inspection *out, struct error *error);
/* The same on a disk that the caller keeps; `path` is for messages. */
bool inspect_disk(struct disk *disk, const char *path, struct inspection *out, struct error *error);
void inspection_release(struct inspection *inspection);

/* `kept`: the key is in the keyspace but may lack changes. Otherwise it is lost altogether, and if
 * it may have been a filter or a bitmap, an empty one stands in for it.
 * Either is marked as incomplete. */
typedef void harm_visitor(void *context, unsigned db, struct slice key, bool kept);
void inspection_harmed_keys(const struct inspection *inspection, harm_visitor *visit,
                            void *context);

/* Writes the keyspace as a snapshot into a folder that is missing or empty. */
bool inspection_save(struct inspection *inspection, const char *path, struct error *error);
