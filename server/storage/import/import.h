/* server/storage/import/import.h: loads a Redis snapshot into a keyspace. */
#pragma once

#include "persistence/rdb/file.h"
#include "server/base/error.h"
#include "server/keyspace/keyspace.h"
#include "server/values/rdb.h"

/* The whole of a file, leaving out expired keys, and logs what was taken and skipped. A failure
 * leaves some of the keys in `into`. */
bool import_rdb(struct keyspace *into, const char *path, struct error *error);

#define HYPERLOGLOG_TYPE "hyperloglog"

enum { TALLY_TYPES = 16 };

/* Keys by type. Types that find no row count as "other". */
struct tally {
    struct {
        char type[TYPE_NAME_SIZE];
        uint64_t keys;
    } rows[TALLY_TYPES];
    size_t row_count;
    uint64_t keys;
};

void tally_add(struct tally *tally, const char *type);
/* Appends "type=keys,type=keys". */
void tally_write(const struct tally *tally, struct buffer *out);

/* The same in steps. Read its fields freely. */
struct import {
    struct rdb_file file;
    struct keyspace *into;
    /* For a primary's snapshot: its word on expiry is awaited, and its HyperLogLogs are left out,
     * since the commands that change them could not be followed. */
    bool following;
    bool done;
    struct tally taken, skipped;
    uint64_t expired;
    /* Optional; set it after import_begin. False means that memory ran out. */
    bool (*note_skipped)(void *context, const struct rdb_key *key, const char *type);
    void *context;
};

/* `input` has `size` bytes from its present position, and stays the caller's. Whatever the result,
 * call import_end. */
bool import_begin(struct import *import, struct keyspace *into, FILE *input, uint64_t size,
                  bool following, struct error *error);
/* Reads whole keys until about `budget` bytes have gone by, or it is done. */
bool import_step(struct import *import, uint64_t budget, struct error *error);
void import_log_report(const struct import *import, const char *source);
void import_end(struct import *import);
