#include "persistence/rdb/file.h"

#include <stdlib.h>
#include <string.h>

#include "persistence/rdb/values.h"

enum record {
    RECORD_KEY_METADATA = 0xf3,
    RECORD_SLOT_SIZES = 0xf4,
    RECORD_FUNCTIONS = 0xf5,
    RECORD_MODULE_DATA = 0xf7,
    RECORD_IDLE_TIME = 0xf8,
    RECORD_FREQUENCY = 0xf9,
    RECORD_NOTE = 0xfa,
    RECORD_TABLE_SIZES = 0xfb,
    RECORD_EXPIRY_MS = 0xfc,
    RECORD_EXPIRY_SECONDS = 0xfd,
    RECORD_DATABASE = 0xfe,
    RECORD_END = 0xff,
};

enum { FIRST_VERSION_WITH_CHECKSUM = 5 };

bool rdb_file_begin(struct rdb_file *file) {
    char start[sizeof "REDIS0000"] = "";
    const char *digits = start + strlen("REDIS");
    if (file->reader.left >= sizeof start - 1)
        rdb_read_bytes(&file->reader, start, sizeof start - 1);
    if (memcmp(start, "REDIS", digits - start) != 0 || strspn(digits, "0123456789") != 4)
        return rdb_fail(&file->reader, "it is not a Redis snapshot");
    file->version = strtoul(digits, NULL, 10);
    return file->version <= RDB_VERSION ||
           rdb_fail(&file->reader, "its RDB version is newer than 14, that of Redis 8.8");
}

static void read_note(struct rdb_file *file) {
    static const char wanted[] = "repl-stream-db";
    struct rdb_bytes name = rdb_read_string(&file->reader, &file->key_room);
    if (name.len != strlen(wanted) || memcmp(name.data, wanted, name.len) != 0) {
        rdb_skip_string(&file->reader);
        return;
    }
    char digits[12] = "";
    if (rdb_open_string(&file->reader) < sizeof digits)
        rdb_finish_string(&file->reader, digits);
    else
        rdb_fail(&file->reader, "its repl-stream-db is malformed");
    long db = strtol(digits, NULL, 10);
    file->stream_db = db > 0 ? db : 0;
}

static void skip_lengths(struct rdb_reader *reader, int count) {
    while (count-- > 0) rdb_read_length(reader);
}

static void read_end(struct rdb_file *file) {
    struct rdb_reader *reader = &file->reader;
    uint64_t computed = reader->checksum, stated = 0;
    if (file->version >= FIRST_VERSION_WITH_CHECKSUM)
        stated = rdb_read_fixed(reader, RDB_CHECKSUM_SIZE);
    if (stated != 0 && stated != computed) rdb_fail(reader, "its checksum is wrong");
    if (reader->left > 0)
        rdb_fail(reader, "more data follows its end, as in an append-only file; use SAVE's file");
}

static void read_record(struct rdb_file *file, unsigned record, struct rdb_key *key) {
    struct rdb_reader *reader = &file->reader;
    switch (record) {
    case RECORD_DATABASE: file->db = rdb_read_length(reader); break;
    case RECORD_NOTE: read_note(file); break;
    case RECORD_SLOT_SIZES: skip_lengths(reader, 3); break;
    case RECORD_TABLE_SIZES: skip_lengths(reader, 2); break;
    case RECORD_IDLE_TIME: skip_lengths(reader, 1); break;
    case RECORD_FREQUENCY: rdb_read_fixed(reader, 1); break;
    case RECORD_MODULE_DATA: rdb_skip_value(reader, RDB_MODULE); break;
    case RECORD_FUNCTIONS:
        file->function_libraries++;
        rdb_skip_string(reader);
        break;
    case RECORD_EXPIRY_MS:
        key->expires = true;
        key->expires_ms = (int64_t)rdb_read_fixed(reader, 8);
        break;
    case RECORD_EXPIRY_SECONDS:
        key->expires = true;
        key->expires_ms = (int64_t)(int32_t)rdb_read_fixed(reader, 4) * 1000;
        break;
    case RECORD_KEY_METADATA: rdb_fail(reader, "a key has a module's metadata"); break;
    default: rdb_fail(reader, "it has a record of an unknown kind");
    }
}

bool rdb_file_next(struct rdb_file *file, struct rdb_key *key) {
    struct rdb_reader *reader = &file->reader;
    *key = (struct rdb_key){0};
    while (!reader->problem) {
        unsigned record = rdb_read_fixed(reader, 1);
        if (record == RECORD_END) {
            read_end(file);
            return false;
        }
        if (record >= RECORD_KEY_METADATA) {
            read_record(file, record, key);
            continue;
        }
        key->type = record;
        key->db = file->db;
        key->name = rdb_read_string(reader, &file->key_room);
        return !reader->problem;
    }
    return false;
}

void rdb_file_release(struct rdb_file *file) {
    rdb_release_scratch(&file->reader, &file->key_room);
}
