/* filters/dump/file.h: the chunks of one SCANDUMP in a stream, which stays the caller's.
 *
 *   magic 8 | version 1 | kind 1, then for each chunk: iterator 8 | size 4 | bytes | checksum 8
 *
 * An empty chunk with iterator 0 ends it. Each checksum is seeded by everything before it, so a
 * lost or misplaced chunk is noticed. Only one chunk is in memory at a time. */
#pragma once

#include "filters/library/bloomery.h"

struct dump_file {
    FILE *stream;
    enum bloomery_kind kind;
    uint64_t checksum;
    /* The chunk that was read last. */
    int64_t iterator;
    void *chunk;
    size_t size;
};

/* Writing holds no memory. False sets errno. */
bool dump_file_create(struct dump_file *file, FILE *stream, enum bloomery_kind kind);
bool dump_file_write(struct dump_file *file, int64_t iterator, const void *bytes, size_t size);
bool dump_file_finish(struct dump_file *file);

enum bloomery_status dump_file_open(struct dump_file *file, FILE *stream);
/* Reads and verifies a chunk. The dump is over when `iterator` is 0. */
enum bloomery_status dump_file_next(struct dump_file *file);
void dump_file_release(struct dump_file *file);
