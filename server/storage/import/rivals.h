/* server/storage/import/rivals.h: which is current, when a folder has both a snapshot and a log.
 *
 * Redis reads one or the other as its `appendonly` says, and the folder does not record that. So
 * either may be stale, and a stale filter calls members absent. The times of the files can prove
 * that one is later. A copy resets them, so often they do not, and then the data has to tell. */
#pragma once

#include "server/keyspace/keyspace.h"
#include "server/storage/import/redis_files.h"

enum winner { WINNER_UNKNOWN, WINNER_SNAPSHOT, WINNER_LOG };

/* Reads nothing but what `redis_files_in` has found. */
enum winner rivals_judge_by_time(const struct redis_files *snapshot, const struct redis_files *log);

/* How full each of the snapshot's filters and bitmaps is, so that both data sets need not be in
 * memory together. The caller owns the result. NULL without memory. */
struct keyspace *rivals_measure(const struct keyspace *snapshot);
/* `redis_had_no_log` says that the settings point to the snapshot. */
enum winner rivals_judge_by_data(const struct keyspace *measures, const struct keyspace *log,
                                 bool redis_had_no_log);
