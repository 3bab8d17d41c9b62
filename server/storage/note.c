#include "server/storage/note.h"

#include "filters/support/codec.h"

struct encoded_note note_encode(const struct stored_note *note) {
    struct encoded_note encoded;
    struct encoder out = {encoded.bytes, 0};
    encode_uint(&out, note->batches, 8);
    encode_uint(&out, note->bytes, 8);
    encode_bytes(&out, note->data, note->size);
    encoded.size = out.size;
    return encoded;
}

bool note_decode(const void *payload, size_t size, struct stored_note *out) {
    struct decoder in = {payload, size, false};
    uint64_t batches = decode_uint(&in, 8), bytes = decode_uint(&in, 8);
    if (in.failed || in.left > NOTE_LIMIT) return false;
    *out = (struct stored_note){.batches = batches, .bytes = bytes, .size = in.left};
    memcpy(out->data, in.at, in.left);
    return true;
}
