#include "persistence/rdb/reader.h"

#include <inttypes.h>
#include <limits.h>
#include <lzf.h>
#include <string.h>

#include "persistence/rdb/crc64.h"

/* Three bytes of LZF stand for at most 264. */
enum { LZF_MAX_RATIO = 88, BLOCK_SIZE = 16384 };

#define CUT_SHORT "the data is cut short"

bool rdb_fail(struct rdb_reader *reader, const char *problem) {
    if (!reader->problem) reader->problem = problem;
    return false;
}

bool rdb_fail_memory(struct rdb_reader *reader) {
    if (!reader->problem) reader->out_of_memory = true;
    return rdb_fail(reader, "there is not enough memory");
}

static bool has(struct rdb_reader *reader, uint64_t size) {
    return size <= reader->left ? !reader->problem : rdb_fail(reader, CUT_SHORT);
}

const uint8_t *rdb_borrow_bytes(struct rdb_reader *reader, uint64_t size) {
    if (!has(reader, size)) return NULL;
    reader->left -= size;
    reader->memory += size;
    return reader->memory - size;
}

void rdb_read_bytes(struct rdb_reader *reader, void *out, size_t size) {
    if (size == 0 || !has(reader, size)) return;
    if (!reader->file) {
        memcpy(out, reader->memory, size);
        rdb_borrow_bytes(reader, size);
    } else if (fread(out, 1, size, reader->file) == size) {
        reader->left -= size;
        reader->checksum = crc64_update(reader->checksum, out, size);
    } else {
        rdb_fail(reader, ferror(reader->file) ? "the file cannot be read" : CUT_SHORT);
    }
}

/* The bytes are read all the same, for the checksum's sake. */
void rdb_skip_bytes(struct rdb_reader *reader, uint64_t size) {
    char block[BLOCK_SIZE];
    while (size > 0 && has(reader, size)) {
        size_t part = size < sizeof block ? size : sizeof block;
        rdb_read_bytes(reader, block, part);
        size -= part;
    }
}

uint64_t rdb_read_fixed(struct rdb_reader *reader, size_t size) {
    uint64_t value = 0;
    rdb_read_bytes(reader, &value, size);
    return reader->problem ? 0 : value;
}

bool rdb_open_payload(struct rdb_reader *reader, struct rdb_bytes payload, rdb_allocator *resize) {
    if (payload.len < RDB_VERSION_SIZE + RDB_CHECKSUM_SIZE) return false;
    size_t body = payload.len - RDB_VERSION_SIZE - RDB_CHECKSUM_SIZE;
    struct rdb_reader footer = {.memory = (const uint8_t *)payload.data + body,
                                .left = payload.len - body};
    uint64_t version = rdb_read_fixed(&footer, RDB_VERSION_SIZE);
    if ((version > RDB_NEWEST_VERSION && version != RDB_VALKEY_VERSION) ||
        rdb_read_fixed(&footer, RDB_CHECKSUM_SIZE) !=
            crc64_update(0, payload.data, body + RDB_VERSION_SIZE))
        return false;
    *reader = (struct rdb_reader){.memory = (const uint8_t *)payload.data,
                                  .left = body,
                                  .resize = resize,
                                  .is_valkey = version == RDB_VALKEY_VERSION};
    return true;
}

static uint64_t read_length_after(struct rdb_reader *reader, uint64_t lead) {
    if (lead < RDB_LENGTH_14) return lead;
    if (lead < RDB_LENGTH_32) return (lead - RDB_LENGTH_14) << 8 | rdb_read_fixed(reader, 1);
    if (lead == RDB_LENGTH_32) return __builtin_bswap32(rdb_read_fixed(reader, 4));
    if (lead == RDB_LENGTH_64) return __builtin_bswap64(rdb_read_fixed(reader, 8));
    return rdb_fail(reader, "a length is malformed");
}

uint64_t rdb_read_length(struct rdb_reader *reader) {
    return read_length_after(reader, rdb_read_fixed(reader, 1));
}

void rdb_skip_lengths(struct rdb_reader *reader, unsigned count) {
    while (count-- > 0) rdb_read_length(reader);
}

struct rdb_module rdb_read_module(struct rdb_reader *reader) {
    uint64_t id = rdb_read_length(reader);
    struct rdb_module module = {.encoding = id % (1 << RDB_ENCODING_BITS)};
    id >>= RDB_ENCODING_BITS;
    for (size_t i = RDB_MODULE_NAME_LENGTH; i-- > 0; id /= 64)
        module.name[i] = RDB_MODULE_ALPHABET[id % 64];
    return module;
}

static int32_t read_integer(struct rdb_reader *reader, uint64_t lead) {
    if (lead == RDB_INTEGER_8) return (int8_t)rdb_read_fixed(reader, 1);
    if (lead == RDB_INTEGER_16) return (int16_t)rdb_read_fixed(reader, 2);
    return (int32_t)rdb_read_fixed(reader, 4);
}

uint64_t rdb_open_string(struct rdb_reader *reader) {
    uint64_t lead = rdb_read_fixed(reader, 1), size, stored = 0;
    reader->string.compressed = lead == RDB_COMPRESSED;
    reader->string.numeric = lead >= RDB_INTEGER_8 && lead <= RDB_INTEGER_32;
    if (reader->string.numeric) {
        size = snprintf(reader->string.digits, sizeof reader->string.digits, "%" PRId32,
                        read_integer(reader, lead));
    } else if (reader->string.compressed) {
        stored = rdb_read_length(reader);
        size = rdb_read_length(reader);
        if (has(reader, stored) && (stored == 0 || size == 0 || size > stored * LZF_MAX_RATIO))
            rdb_fail(reader, "a compressed string has impossible sizes");
    } else {
        size = stored = read_length_after(reader, lead);
    }
    if (!has(reader, stored)) size = stored = 0;
    reader->string.stored = stored;
    return reader->string.size = size;
}

static char *scratch_room(struct rdb_reader *reader, struct rdb_scratch *scratch, size_t size) {
    if (size < scratch->room) return scratch->bytes;
    rdb_release_scratch(reader, scratch);
    scratch->bytes = reader->resize(NULL, size + 1);
    if (scratch->bytes)
        scratch->room = size + 1;
    else
        rdb_fail_memory(reader);
    return scratch->bytes;
}

void rdb_release_scratch(const struct rdb_reader *reader, struct rdb_scratch *scratch) {
    if (scratch->bytes) reader->resize(scratch->bytes, 0);
    *scratch = (struct rdb_scratch){0};
}

/* The open string as it is stored. */
static const char *read_stored(struct rdb_reader *reader, struct rdb_scratch *scratch) {
    if (!reader->file) return (const char *)rdb_borrow_bytes(reader, reader->string.stored);
    char *room = scratch_room(reader, scratch, reader->string.stored);
    if (room) rdb_read_bytes(reader, room, reader->string.stored);
    return room;
}

static void decompress(struct rdb_reader *reader, void *out) {
    uint64_t size = reader->string.size, stored = reader->string.stored;
    if (size > UINT_MAX || stored > UINT_MAX) {
        rdb_fail(reader, "a compressed string is over 4 GiB; save it with 'rdbcompression no'");
        return;
    }
    struct rdb_scratch scratch = {0};
    const char *packed = read_stored(reader, &scratch);
    if (!reader->problem && lzf_decompress(packed, stored, out, size) != size)
        rdb_fail(reader, "a compressed string is damaged");
    rdb_release_scratch(reader, &scratch);
}

void rdb_finish_string(struct rdb_reader *reader, void *out) {
    if (reader->problem) return;
    if (reader->string.numeric)
        memcpy(out, reader->string.digits, reader->string.size);
    else if (reader->string.compressed)
        decompress(reader, out);
    else
        rdb_read_bytes(reader, out, reader->string.size);
}

struct rdb_bytes rdb_read_string(struct rdb_reader *reader, struct rdb_scratch *scratch) {
    uint64_t size = rdb_open_string(reader);
    const char *bytes;
    if (reader->string.numeric || reader->string.compressed) {
        bytes = scratch_room(reader, scratch, size);
        if (bytes) rdb_finish_string(reader, scratch->bytes);
    } else {
        bytes = read_stored(reader, scratch);
    }
    return reader->problem ? (struct rdb_bytes){"", 0} : (struct rdb_bytes){bytes, size};
}

void rdb_skip_string(struct rdb_reader *reader) {
    rdb_open_string(reader);
    rdb_skip_bytes(reader, reader->string.stored);
}
