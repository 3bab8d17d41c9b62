/* A whole filter in one frame. */
#include "filters/dump/frame.h"

/* A filter's own structures may be larger than their encoding, by this much at most. */
enum { OVERHEAD_PER_HEADER_BYTE = 16, FIXED_OVERHEAD = 4 << 20 };

/* Lends only so much, to find out whether a header asks for more than came with it. */
struct capped_mem {
    struct filter_mem mem;
    struct filter_mem *lender;
    size_t left;
    bool exceeded;
};

static bool capped_take(struct capped_mem *capped, size_t size) {
    if (size > capped->left) {
        capped->exceeded = true;
        return false;
    }
    capped->left -= size;
    return true;
}

static void *capped_allocate(struct filter_mem *mem, size_t size) {
    struct capped_mem *capped = (struct capped_mem *)mem;
    return capped_take(capped, size) ? capped->lender->allocate(capped->lender, size) : NULL;
}

static void *capped_resize(struct filter_mem *mem, void *block, size_t size, size_t new_size) {
    struct capped_mem *capped = (struct capped_mem *)mem;
    if (new_size > size && !capped_take(capped, new_size - size)) return NULL;
    return capped->lender->resize(capped->lender, block, size, new_size);
}

static void capped_release(struct filter_mem *mem, void *block, size_t size) {
    struct filter_mem *lender = ((struct capped_mem *)mem)->lender;
    lender->release(lender, block, size);
}

static enum filter_status check_body_size(const struct frame *frame, struct filter_mem *mem) {
    struct capped_mem capped = {.mem = {capped_allocate, capped_resize, capped_release},
                                .lender = mem,
                                .left = frame->piece.size + FIXED_OVERHEAD +
                                        frame->header_size * OVERHEAD_PER_HEADER_BYTE};
    struct filter *trial;
    enum filter_status status = frame_make_filter(frame, &capped.mem, &trial);
    if (status != FILTER_OK) return capped.exceeded ? FILTER_BAD_DATA : status;
    if (body_size(trial) != frame->piece.size) status = FILTER_BAD_DATA;
    filter_destroy(trial);
    return status;
}

size_t filter_blob_size(struct filter *filter) {
    return frame_size(filter, body_size(filter));
}

void filter_blob_write(struct filter *filter, uint8_t *out) {
    frame_write(filter, &(struct frame){.type = FRAME_WHOLE, .piece.size = body_size(filter)}, out);
}

enum filter_status filter_blob_read(const uint8_t *blob, size_t size, struct filter_mem *mem,
                                    struct filter **out) {
    struct frame frame;
    *out = NULL;
    enum chunk_status parsed = frame_parse(blob, size, &frame);
    if (parsed == CHUNK_TOO_NEW) return FILTER_UNSUPPORTED;
    if (parsed != CHUNK_OK || frame.type != FRAME_WHOLE || frame.piece.offset != 0)
        return FILTER_BAD_DATA;
    enum filter_status status = check_body_size(&frame, mem);
    if (status == FILTER_OK) status = frame_make_filter(&frame, mem, out);
    if (status != FILTER_OK) return status;
    body_write(*out, &frame.piece);
    status = filter_seal(*out);
    if (status == FILTER_OK) return status;
    filter_destroy(*out);
    *out = NULL;
    return status;
}
