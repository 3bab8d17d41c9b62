/* filters/dump/frame.h: the native dump format. Private to filters/.
 *
 *   magic 8 | version 1 | type 1 | dump id 8 | pass 8 | offset 8 | header size 4
 *   | filter header | part of the body | XXH3-64 of all that 8
 *
 * Every frame has the header as it stood at the time, so a loader ends with the counts and layers
 * of the dump's last moment, however long it took. */
#pragma once

#include "filters/dump/chunks.h"
#include "filters/loading.h"

enum frame_type { FRAME_OPENING = 1, FRAME_PART, FRAME_LAST_PART, FRAME_WHOLE };

enum { FRAME_PAYLOAD_SIZE = 8 << 20, FRAME_LAST_ITERATOR = 2 };

struct frame {
    enum frame_type type;
    uint64_t dump_id;
    const uint8_t *header;
    size_t header_size;
    struct body_piece piece;
};

size_t frame_size(const struct filter *filter, size_t payload);
/* Takes the header and the piece's bytes from `filter`. */
void frame_write(struct filter *filter, const struct frame *frame, uint8_t *out);
bool frame_has_magic(const uint8_t *bytes, size_t size);
/* CHUNK_OK, CHUNK_BAD_DATA or CHUNK_TOO_NEW. The frame borrows the bytes. */
enum chunk_status frame_parse(const uint8_t *bytes, size_t size, struct frame *frame);
/* A filter with a zeroed body. On failure *out is NULL. */
enum filter_status frame_make_filter(const struct frame *frame, struct filter_mem *mem,
                                     struct filter **out);
