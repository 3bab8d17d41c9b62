/* server/storage/import/append_only.h: replays Redis's append-only log, by driving it as a source.
 *
 * No file records the filter module's version or settings. A filter that an add created is made as
 * this server's settings say, just as Redis would make it from its own. If such a filter then runs
 * out of room, it is marked as incomplete. */
#pragma once

#include "server/storage/import/rdb_import.h"
#include "server/storage/import/redis_files.h"

struct dispatcher;

/* Blocks. The caller owns the keyspace, which may hold keys that are past their time. NULL on
 * failure. As in Redis, an unfinished command or transaction at the very end is dropped. */
struct keyspace *append_only_replay(const struct redis_files *log, const struct settings *settings,
                                    struct dispatcher *dispatcher, struct import_report *report,
                                    struct error *error);
