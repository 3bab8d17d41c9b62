/* server/storage/import/rdb_import.h: loads a Redis snapshot into a keyspace, in steps.
 *
 * Keys of types that we lack are stepped over and counted. A filter never is: one that cannot be
 * read exactly fails the import, which names the key.
 * A failure leaves some keys in the keyspace. */
#pragma once

#include "persistence/rdb/file.h"
#include "server/base/error.h"
#include "server/storage/import/skipped.h"

/* Read its fields freely. */
struct rdb_import {
    struct rdb_file file;
    struct keyspace *into;
    struct skipped *names;
    bool done;
    struct tally taken, skipped;
    uint64_t expired;
};

/* `input` has `size` bytes from its present position, and stays the caller's. Whatever the result,
 * call rdb_import_end.
 *
 * Pass `names` if commands will follow the snapshot, and NULL otherwise. It gets the skipped keys.
 * Keys past their time are then kept, since a command may extend them, and HyperLogLogs are
 * skipped, since the commands that change them could not be followed. */
bool rdb_import_begin(struct rdb_import *import, struct keyspace *into, FILE *input, uint64_t size,
                      struct skipped *names, struct error *error);
/* Reads whole keys until about `budget` bytes have gone by, or it is done. `input` then stands just
 * after the snapshot's checksum. */
bool rdb_import_step(struct rdb_import *import, uint64_t budget, struct error *error);
void rdb_import_end(struct rdb_import *import); /* Accepts a zeroed struct. */

struct import_report {
    struct tally taken, skipped;
    uint64_t expired, function_libraries;
    bool is_shard;
};

struct import_report rdb_import_report(const struct rdb_import *import);
/* `source` says where the keys came from. */
void import_report_log(const struct import_report *report, const char *source);
