/* filters/library/export_file.h: the chunks of one SCANDUMP in a stream, which stays the caller's.
 *
 *   magic 8 | version 1 | kind 1, then for each chunk: iterator 8 | size 4 | bytes | checksum 8
 *
 * An empty chunk with iterator 0 ends it. Each checksum is seeded by everything before it, so a
 * lost or misplaced chunk is noticed. Only one chunk is in memory at a time. */
#pragma once

#include "filters/library/bloomery.h"

struct export_file {
    FILE *stream;
    enum bloomery_kind kind;
    uint64_t checksum;
    /* The chunk that was read last. */
    int64_t iterator;
    void *chunk;
    size_t size;
};

/* Writing holds no memory. False sets errno. */
bool export_file_create(struct export_file *file, FILE *stream, enum bloomery_kind kind);
bool export_file_write(struct export_file *file, int64_t iterator, const void *bytes, size_t size);
bool export_file_finish(struct export_file *file);

enum bloomery_status export_file_open(struct export_file *file, FILE *stream);
/* Reads and verifies a chunk. The dump is over when `iterator` is 0. */
enum bloomery_status export_file_next(struct export_file *file);
void export_file_release(struct export_file *file);
