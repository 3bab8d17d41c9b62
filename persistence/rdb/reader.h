/* persistence/rdb/reader.h: RDB's building blocks, from untrusted bytes in memory or in a file.
 *
 * The first failure is kept in `problem`, and from then on every read gives zeros, so check once,
 * after the last field and in any loop whose count came from the input. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "persistence/rdb/format.h"

/* As realloc; size 0 frees. */
typedef void *rdb_allocator(void *block, size_t size);

/* Holds strings that cannot be borrowed from the input. Start it zeroed. */
struct rdb_scratch {
    char *bytes;
    size_t room;
};

struct rdb_bytes {
    const char *data;
    size_t len;
};

/* Set `resize`, `left`, and either `memory` or `file`. The rest starts zeroed. */
struct rdb_reader {
    const uint8_t *memory;
    FILE *file;
    uint64_t left; /* Bytes of input. */
    rdb_allocator *resize;

    bool is_valkey;      /* The input has RDB_VALKEY_VERSION. */
    uint64_t checksum;   /* Of what has been read from a file. */
    const char *problem; /* A static phrase, or NULL. */
    bool out_of_memory;
    struct {
        uint64_t size, stored; /* `stored` bytes of input are still to be read. */
        bool compressed, numeric;
        char digits[12];
    } string;
};

/* Keeps the first problem, and returns false. */
bool rdb_fail(struct rdb_reader *reader, const char *problem);
bool rdb_fail_memory(struct rdb_reader *reader);

/* False, leaving the reader alone, if the payload's version or checksum is wrong. */
bool rdb_open_payload(struct rdb_reader *reader, struct rdb_bytes payload, rdb_allocator *resize);

void rdb_read_bytes(struct rdb_reader *reader, void *out, size_t size);
void rdb_skip_bytes(struct rdb_reader *reader, uint64_t size);
/* Only from input in memory. NULL after a problem. */
const uint8_t *rdb_borrow_bytes(struct rdb_reader *reader, uint64_t size);
/* Little-endian, of 1 to 8 bytes. */
uint64_t rdb_read_fixed(struct rdb_reader *reader, size_t size);
uint64_t rdb_read_length(struct rdb_reader *reader);
void rdb_skip_lengths(struct rdb_reader *reader, unsigned count);
struct rdb_module rdb_read_module(struct rdb_reader *reader);

/* A string in two steps, so that it can go straight to its place. The size is one that the rest
 * of the input could hold. */
uint64_t rdb_open_string(struct rdb_reader *reader);
void rdb_finish_string(struct rdb_reader *reader, void *out);
/* A string in one step. The bytes last until the input or the scratch goes or is used again. */
struct rdb_bytes rdb_read_string(struct rdb_reader *reader, struct rdb_scratch *scratch);
void rdb_skip_string(struct rdb_reader *reader);
void rdb_release_scratch(const struct rdb_reader *reader, struct rdb_scratch *scratch);
