/* server/storage/import/redis_files.h: finds the files in which Redis or Valkey
 * has left a data set.
 *
 * A data set is one snapshot, or an append-only log. A log is one file, or several that a manifest
 * lists. Its first file may be, or start with, a snapshot, which without the rest lacks every later
 * add. So that file is never offered alone. Nothing here changes a file. */
#pragma once

#include <stdio.h>

#include "persistence/rdb/file.h"
#include "server/base/error.h"
#include "server/config/settings.h"

/* Start it zeroed, and release it whatever happens. */
struct redis_files {
    struct word_list paths; /* In the order of replay. Empty if there is no such data set. */
    bool is_log;
    bool has_manifest;
    /* Whether the first file starts with a snapshot. The next two fields describe that. */
    bool has_snapshot, snapshot_has_keys;
    struct rdb_notes notes;
    uint64_t size;      /* Of all the files. */
    int64_t modified_s; /* Unix time of the latest change to any of the files. */
};

void redis_files_release(struct redis_files *files);

/* The data set that the file at `path` is, lists or belongs to. */
bool redis_files_at(const char *path, struct redis_files *out, struct error *error);

/* What a folder holds, under the names that the settings give. It may be Redis's data folder, or
 * the folder of append-only files itself. Finding nothing is no failure. */
bool redis_files_in(const char *folder, const struct settings *settings,
                    struct redis_files *snapshot, struct redis_files *log, struct error *error);
/* Whether the data folder has anything under those names. It reads no file, and cannot fail. */
bool redis_files_are_present(const struct settings *settings);

/* False if the data folder has a file that is named like Redis's data, which the error then names.
 * For a folder that has nothing under the names that the settings give. */
bool redis_files_check_for_strays(const struct settings *settings, struct error *error);

/* Opens a regular file for reading. NULL on failure, and the error names the path. */
FILE *redis_file_open(const char *path, uint64_t *size, struct error *error);
