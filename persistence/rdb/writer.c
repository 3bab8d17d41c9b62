#include "persistence/rdb/writer.h"

#include <stdbool.h>
#include <string.h>

#include "persistence/rdb/crc64.h"

void rdb_write_fixed(struct rdb_writer *writer, uint64_t value, size_t size) {
    if (writer->out) memcpy(writer->out + writer->size, &value, size);
    writer->size += size;
}

void rdb_write_length(struct rdb_writer *writer, uint64_t value) {
    if (value < RDB_LENGTH_14) {
        rdb_write_fixed(writer, value, 1);
    } else if (value < 1 << 14) {
        rdb_write_fixed(writer, __builtin_bswap16(RDB_LENGTH_14 << 8 | value), 2);
    } else if (value <= UINT32_MAX) {
        rdb_write_fixed(writer, RDB_LENGTH_32, 1);
        rdb_write_fixed(writer, __builtin_bswap32(value), 4);
    } else {
        rdb_write_fixed(writer, RDB_LENGTH_64, 1);
        rdb_write_fixed(writer, __builtin_bswap64(value), 8);
    }
}

uint8_t *rdb_reserve_string(struct rdb_writer *writer, size_t size) {
    rdb_write_length(writer, size);
    uint8_t *room = writer->out ? writer->out + writer->size : NULL;
    writer->size += size;
    return room;
}

void rdb_write_string(struct rdb_writer *writer, const void *bytes, size_t size) {
    uint8_t *room = rdb_reserve_string(writer, size);
    if (room && size > 0) memcpy(room, bytes, size);
}

void rdb_write_module(struct rdb_writer *writer, const char *name, unsigned encoding) {
    static const char alphabet[] = RDB_MODULE_ALPHABET;
    uint64_t id = 0;
    for (size_t i = 0; i < RDB_MODULE_NAME_LENGTH; i++)
        id = id * 64 + (uint64_t)(strchr(alphabet, name[i]) - alphabet);
    rdb_write_length(writer, id << RDB_ENCODING_BITS | encoding);
}

void rdb_finish_payload(struct rdb_writer *writer) {
    bool is_module = writer->out && writer->out[0] == RDB_MODULE;
    rdb_write_fixed(writer, is_module ? RDB_VERSION_WITH_MODULES : RDB_VERSION_WITH_DUMP,
                    RDB_VERSION_SIZE);
    rdb_write_fixed(writer, writer->out ? crc64_update(0, writer->out, writer->size) : 0,
                    RDB_CHECKSUM_SIZE);
}
