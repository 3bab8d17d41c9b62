/* persistence/rdb/file.h: an RDB file, one key at a time. Only the current key is in memory. */
#pragma once

#include "persistence/rdb/reader.h"

/* Set up `reader` on a file, zero the rest, and call rdb_file_begin. */
struct rdb_file {
    struct rdb_reader reader;
    unsigned version;
    uint64_t db;
    uint64_t stream_db; /* In a replica's snapshot: where the commands that follow it start. */
    uint64_t function_libraries;
    struct rdb_scratch key_room;
};

struct rdb_key {
    struct rdb_bytes name; /* Borrowed until the next key. */
    uint64_t db;
    unsigned type;
    bool expires;
    int64_t expires_ms;
};

bool rdb_file_begin(struct rdb_file *file);
/* Leaves the reader at the key's value, which the caller must read or skip. False at a problem, or
 * at the end, by when the checksum has been verified. */
bool rdb_file_next(struct rdb_file *file, struct rdb_key *key);
/* Does not close the input. */
void rdb_file_release(struct rdb_file *file);
