#include "filters/dump/frame.h"

#include "filters/hash.h"

enum { VERSION = 1, PREFIX_SIZE = 38, CHECKSUM_SIZE = 8 };

/* As a RedisBloom header, this would claim more items than any filter holds. */
static const uint8_t magic[8] = {'B', 'L', 'M', 'D', 'U', 'M', 'P', 0xf1};

size_t frame_size(const struct filter *filter, size_t payload) {
    return PREFIX_SIZE + filter_header_size(filter) + payload + CHECKSUM_SIZE;
}

void frame_write(struct filter *filter, const struct frame *frame, uint8_t *out) {
    size_t header_size = filter_header_size(filter);
    struct encoder encoder = {out, 0};
    encode_bytes(&encoder, magic, sizeof magic);
    encode_uint(&encoder, VERSION, 1);
    encode_uint(&encoder, frame->type, 1);
    encode_uint(&encoder, frame->dump_id, 8);
    encode_uint(&encoder, frame->piece.pass, 8);
    encode_uint(&encoder, frame->piece.offset, 8);
    encode_uint(&encoder, header_size, 4);
    filter_header_write(filter, out + encoder.size);
    encoder.size += header_size;
    body_read(filter, frame->piece.offset, out + encoder.size, frame->piece.size);
    encoder.size += frame->piece.size;
    encode_uint(&encoder, XXH3_64bits(out, encoder.size), CHECKSUM_SIZE);
}

bool frame_has_magic(const uint8_t *bytes, size_t size) {
    return size >= sizeof magic && memcmp(bytes, magic, sizeof magic) == 0;
}

enum chunk_status frame_parse(const uint8_t *bytes, size_t size, struct frame *frame) {
    if (size < PREFIX_SIZE + CHECKSUM_SIZE || !frame_has_magic(bytes, size)) return CHUNK_BAD_DATA;
    size -= CHECKSUM_SIZE;
    struct decoder checksum = {.at = bytes + size, .left = CHECKSUM_SIZE};
    struct decoder decoder = {.at = bytes + sizeof magic, .left = size - sizeof magic};
    if (decode_uint(&checksum, CHECKSUM_SIZE) != XXH3_64bits(bytes, size)) return CHUNK_BAD_DATA;
    uint64_t version = decode_uint(&decoder, 1);
    if (version != VERSION) return version > VERSION ? CHUNK_TOO_NEW : CHUNK_BAD_DATA;
    frame->type = decode_uint(&decoder, 1);
    frame->dump_id = decode_uint(&decoder, 8);
    frame->piece.pass = decode_uint(&decoder, 8);
    frame->piece.offset = decode_uint(&decoder, 8);
    frame->header_size = decode_uint(&decoder, 4);
    frame->header = decode_bytes(&decoder, frame->header_size);
    frame->piece.bytes = decoder.at;
    frame->piece.size = decoder.left;
    frame->piece.closes = frame->type == FRAME_LAST_PART || frame->type == FRAME_WHOLE;
    return decoder.failed ? CHUNK_BAD_DATA : CHUNK_OK;
}

enum filter_status frame_make_filter(const struct frame *frame, struct filter_mem *mem,
                                     struct filter **out) {
    enum filter_status status = filter_header_read(frame->header, frame->header_size, mem, out);
    if (status != FILTER_OK || !filter_is_loading(*out)) return status;
    filter_destroy(*out);
    *out = NULL;
    return FILTER_BAD_DATA;
}
