/* persistence/record.h: checksummed records, which make up every file after its header.
 *
 *   type (1) | payload size (7) | payload checksum (8) | header checksum (4) | payload
 *
 * The header's checksum also covers the record's offset and the file's salt, so neither stale
 * disk blocks nor a client's bytes inside a payload can pass for a record. */
#pragma once

#include "persistence/disk.h"

enum { RECORD_HEADER_SIZE = 20 };

struct record {
    uint8_t type;
    const void *payload;
    size_t size;
};

void record_header_write(uint8_t out[RECORD_HEADER_SIZE], struct record record, uint64_t salt,
                         uint64_t offset);
/* Writes one record at *offset, and moves that past it on success. Returns 0 or an errno. */
int record_write(struct disk *disk, int file, uint64_t salt, uint64_t *offset,
                 struct record record);

/* Set `resize`, `salt` and `offset`, and zero the rest. Without a disk, input comes from
 * record_reader_feed. Memory follows the bytes seen, never a size that a header declares. */
struct record_reader {
    void *(*resize)(void *block, size_t size); /* As realloc; size 0 frees. */
    struct disk *disk;
    int file;
    uint64_t salt;
    uint64_t offset; /* Of the next record. */
    int error;       /* The errno behind RECORD_ERROR. */

    uint8_t *bytes;
    size_t start, end, capacity;
};

enum record_status {
    RECORD_OK,
    RECORD_END,   /* No more input, and nothing left over. */
    RECORD_SHORT, /* The input ends inside a record. */
    RECORD_BAD_HEADER,
    RECORD_BAD_PAYLOAD,
    RECORD_ERROR,
};

/* False without memory. */
bool record_reader_feed(struct record_reader *reader, const void *bytes, size_t size);
/* Only RECORD_OK moves on. The payload is borrowed until the next call on the reader. */
enum record_status record_read(struct record_reader *reader, struct record *out);
/* Moves from a bad record to the next sound header: RECORD_OK, RECORD_END or RECORD_ERROR. */
enum record_status record_skip_damage(struct record_reader *reader);

/* For a reader with a disk: record_skip_damage, which then shows `visit` the bytes that it passed,
 * without the first header and up to a limit. They may be any part of a payload, or several. */
typedef void remnant_visitor(void *context, const void *bytes, size_t size);
enum record_status record_skip_and_show(struct record_reader *reader, remnant_visitor *visit,
                                        void *context);

/* After RECORD_BAD_HEADER or RECORD_BAD_PAYLOAD: what the header declares, which nothing vouches
 * for. The payload can be read only after RECORD_BAD_PAYLOAD. The header's bytes lie before it. */
struct record record_refused(const struct record_reader *reader);

void record_reader_release(struct record_reader *reader);

uint64_t record_checksum(const void *bytes, size_t size);
