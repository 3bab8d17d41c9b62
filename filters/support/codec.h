/* filters/support/codec.h: little-endian fields, for headers and effects. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored arrays are little-endian");

/* With `out` NULL it only counts, so one function can both measure and write. */
struct encoder {
    uint8_t *out;
    size_t size;
};

/* Reading past the end gives zeros and sets `failed`, so check once, after the last field. */
struct decoder {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline void encode_bytes(struct encoder *encoder, const void *bytes, size_t size) {
    if (encoder->out && size > 0) memcpy(encoder->out + encoder->size, bytes, size);
    encoder->size += size;
}

/* `width` is 1 to 8 bytes. */
static inline void encode_uint(struct encoder *encoder, uint64_t value, size_t width) {
    encode_bytes(encoder, &value, width);
}

static inline void encode_double(struct encoder *encoder, double value) {
    encode_bytes(encoder, &value, sizeof value);
}

enum { VARINT_MAX_SIZE = 10 };

/* Seven bits a byte, lowest first. */
static inline void encode_varint(struct encoder *encoder, uint64_t value) {
    for (; value >= 0x80; value >>= 7) encode_uint(encoder, value | 0x80, 1);
    encode_uint(encoder, value, 1);
}

/* Borrows the next `size` bytes; NULL if there are fewer. */
static inline const uint8_t *decode_bytes(struct decoder *decoder, size_t size) {
    if (decoder->failed || size > decoder->left) {
        decoder->failed = true;
        return NULL;
    }
    const uint8_t *bytes = decoder->at;
    if (size > 0) decoder->at += size;
    decoder->left -= size;
    return bytes;
}

static inline uint64_t decode_uint(struct decoder *decoder, size_t width) {
    uint64_t value = 0;
    const uint8_t *bytes = decode_bytes(decoder, width);
    if (bytes) memcpy(&value, bytes, width);
    return value;
}

static inline double decode_double(struct decoder *decoder) {
    uint64_t bits = decode_uint(decoder, sizeof bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t decode_varint(struct decoder *decoder) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = decode_uint(decoder, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    decoder->failed = true;
    return 0;
}
