/* persistence/rdb/file.h: an RDB file of Redis or Valkey, one key at a time. Only the current key
 * is in memory. A failure is left in the reader. */
#pragma once

#include "persistence/rdb/reader.h"

enum { RDB_SIGNATURE_SIZE = 9, RDB_SLOTS = 16384 };

/* What the writer noted. Notes come before the first key, and any of them may be missing. */
struct rdb_notes {
    int64_t taken_s;     /* Unix time at which the snapshot was begun. */
    int64_t redis_major; /* 0 for Valkey too. */
    uint64_t stream_db;  /* In a replica's snapshot: where the commands that follow it start. */
    bool by_valkey;
    bool is_base;     /* Commands in other files of an append-only folder come after it. */
    bool is_preamble; /* Commands in the same file may come after it. */
};

/* Set up `reader` on a file, zero the rest, and call rdb_file_begin. */
struct rdb_file {
    struct rdb_reader reader;
    unsigned version;
    uint64_t db;
    struct rdb_notes notes;
    uint64_t function_libraries;
    bool is_shard; /* Of a cluster, so it holds only its own slots. */
    /* A bit for each slot that Valkey was still copying to this node. */
    uint8_t arriving_slots[RDB_SLOTS / 8];
    bool has_arriving_slots;
    struct rdb_scratch key_room;
};

struct rdb_key {
    struct rdb_bytes name; /* Borrowed until the next key. */
    uint64_t db;
    unsigned type;
    bool expires;
    int64_t expires_ms;
    bool is_arriving; /* Its slot is, so the node that owns it may have a later value. */
};

/* Whether a file that starts with these RDB_SIGNATURE_SIZE bytes is meant as a snapshot. */
bool rdb_has_signature(const char *start);

bool rdb_file_begin(struct rdb_file *file);
/* Leaves the reader at the key's value, which the caller must read or skip. False at a problem, or
 * at the end, by when the checksum has been verified. The reader may have input left then. */
bool rdb_file_next(struct rdb_file *file, struct rdb_key *key);
/* Does not close the input. */
void rdb_file_release(struct rdb_file *file);
