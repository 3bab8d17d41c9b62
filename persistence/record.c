#include "persistence/record.h"

#include <errno.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are stored as they are");

enum { CHECKED_SIZE = 16, READ_SIZE = 256 << 10, REMNANT_LIMIT = 16 << 20 };

uint64_t record_checksum(const void *bytes, size_t size) {
    return XXH3_64bits(bytes, size);
}

static uint32_t header_checksum(const uint8_t *header, uint64_t salt, uint64_t offset) {
    return (uint32_t)XXH3_64bits_withSeed(header, CHECKED_SIZE, salt + offset);
}

void record_header_write(uint8_t out[RECORD_HEADER_SIZE], struct record record, uint64_t salt,
                         uint64_t offset) {
    uint64_t fields[] = {(uint64_t)record.size << 8 | record.type,
                         record_checksum(record.payload, record.size)};
    memcpy(out, fields, sizeof fields);
    uint32_t checksum = header_checksum(out, salt, offset);
    memcpy(out + CHECKED_SIZE, &checksum, sizeof checksum);
}

int record_write(struct disk *disk, int file, uint64_t salt, uint64_t *offset,
                 struct record record) {
    uint8_t header[RECORD_HEADER_SIZE];
    record_header_write(header, record, salt, *offset);
    struct iovec parts[] = {{header, sizeof header}, {(void *)record.payload, record.size}};
    int status = disk_write_all(disk, file, *offset, parts, 2, NULL);
    if (status == 0) *offset += sizeof header + record.size;
    return status;
}

static size_t held(const struct record_reader *reader) {
    return reader->end - reader->start;
}

static bool make_room(struct record_reader *reader, size_t size) {
    if (reader->capacity - reader->end >= size) return true;
    if (reader->start > 0) memmove(reader->bytes, reader->bytes + reader->start, held(reader));
    reader->end = held(reader);
    reader->start = 0;
    if (reader->capacity - reader->end >= size) return true;
    size_t capacity = reader->end + reader->end / 2 + size;
    uint8_t *bytes = reader->resize(reader->bytes, capacity);
    if (!bytes) {
        reader->error = ENOMEM;
        return false;
    }
    reader->bytes = bytes;
    reader->capacity = capacity;
    return true;
}

bool record_reader_feed(struct record_reader *reader, const void *bytes, size_t size) {
    if (size == 0) return true;
    if (!make_room(reader, size)) return false;
    memcpy(reader->bytes + reader->end, bytes, size);
    reader->end += size;
    return true;
}

/* RECORD_OK once `size` bytes are held. */
static enum record_status hold(struct record_reader *reader, uint64_t size) {
    while (reader->disk && held(reader) < size) {
        if (!make_room(reader, READ_SIZE)) return RECORD_ERROR;
        size_t got = 0;
        reader->error =
            reader->disk->read(reader->disk, reader->file, reader->offset + held(reader),
                               reader->bytes + reader->end, READ_SIZE, &got);
        if (reader->error != 0) return RECORD_ERROR;
        if (got == 0) break;
        reader->end += got;
    }
    if (held(reader) >= size) return RECORD_OK;
    return held(reader) == 0 ? RECORD_END : RECORD_SHORT;
}

static void consume(struct record_reader *reader, size_t size) {
    reader->start += size;
    reader->offset += size;
}

static uint64_t header_field(const struct record_reader *reader, size_t at, size_t width) {
    uint64_t value = 0;
    memcpy(&value, reader->bytes + reader->start + at, width);
    return value;
}

static uint64_t declared_size(const struct record_reader *reader) {
    return header_field(reader, 1, 7);
}

static bool header_is_sound(const struct record_reader *reader) {
    const uint8_t *header = reader->bytes + reader->start;
    return header[0] != 0 && header_field(reader, CHECKED_SIZE, 4) ==
                                 header_checksum(header, reader->salt, reader->offset);
}

static bool payload_is_sound(const struct record_reader *reader, size_t size) {
    const uint8_t *payload = reader->bytes + reader->start + RECORD_HEADER_SIZE;
    return record_checksum(payload, size) == header_field(reader, 8, 8);
}

enum record_status record_read(struct record_reader *reader, struct record *out) {
    enum record_status status = hold(reader, RECORD_HEADER_SIZE);
    if (status != RECORD_OK) return status;
    if (!header_is_sound(reader)) return RECORD_BAD_HEADER;
    uint64_t size = declared_size(reader);
    if ((status = hold(reader, RECORD_HEADER_SIZE + size)) != RECORD_OK) return status;
    if (!payload_is_sound(reader, size)) return RECORD_BAD_PAYLOAD;
    const uint8_t *header = reader->bytes + reader->start;
    *out = (struct record){header[0], header + RECORD_HEADER_SIZE, size};
    consume(reader, RECORD_HEADER_SIZE + size);
    return RECORD_OK;
}

enum record_status record_skip_damage(struct record_reader *reader) {
    while (held(reader) > 0) {
        consume(reader, 1);
        enum record_status status = hold(reader, RECORD_HEADER_SIZE);
        if (status == RECORD_ERROR) return status;
        if (status == RECORD_OK && header_is_sound(reader)) return status;
    }
    return RECORD_END;
}

enum record_status record_skip_and_show(struct record_reader *reader, remnant_visitor *visit,
                                        void *context) {
    uint64_t from = reader->offset + RECORD_HEADER_SIZE;
    enum record_status status = record_skip_damage(reader);
    if (status == RECORD_ERROR || reader->offset <= from) return status;
    size_t size = reader->offset - from < REMNANT_LIMIT ? reader->offset - from : REMNANT_LIMIT;
    void *bytes = reader->resize(NULL, size);
    reader->error =
        bytes ? disk_read_all(reader->disk, reader->file, from, bytes, size, &size) : ENOMEM;
    if (reader->error == 0) visit(context, bytes, size);
    if (bytes) reader->resize(bytes, 0);
    return reader->error == 0 ? status : RECORD_ERROR;
}

struct record record_refused(const struct record_reader *reader) {
    const uint8_t *header = reader->bytes + reader->start;
    return (struct record){header[0], header + RECORD_HEADER_SIZE, declared_size(reader)};
}

void record_reader_release(struct record_reader *reader) {
    if (reader->bytes) reader->resize(reader->bytes, 0);
    reader->bytes = NULL;
    reader->start = reader->end = reader->capacity = 0;
}
