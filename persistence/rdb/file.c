#include "persistence/rdb/file.h"

#include <stdlib.h>
#include <string.h>

#include "persistence/rdb/values.h"

enum record {
    RECORD_MEMORY_USE = 0x6b,   /* Redis Enterprise's. */
    RECORD_KEY_METADATA = 0xf3, /* In Valkey, the slots that are arriving. */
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

#define REDIS_MARK "REDIS"
#define VALKEY_MARK "VALKEY"

static bool starts_with(const char *start, const char *mark) {
    return memcmp(start, mark, strlen(mark)) == 0;
}

bool rdb_has_signature(const char *start) {
    return starts_with(start, REDIS_MARK) || starts_with(start, VALKEY_MARK);
}

bool rdb_file_begin(struct rdb_file *file) {
    struct rdb_reader *reader = &file->reader;
    char start[RDB_SIGNATURE_SIZE + 1] = "";
    if (reader->left >= RDB_SIGNATURE_SIZE) rdb_read_bytes(reader, start, RDB_SIGNATURE_SIZE);
    reader->is_valkey = file->notes.by_valkey = starts_with(start, VALKEY_MARK);
    const char *digits = start + strlen(reader->is_valkey ? VALKEY_MARK : REDIS_MARK);
    if (!rdb_has_signature(start) ||
        digits + strspn(digits, "0123456789") != start + RDB_SIGNATURE_SIZE)
        return rdb_fail(reader, "it is not a Redis snapshot");
    file->version = strtoul(digits, NULL, 10);
    if (reader->is_valkey)
        return file->version == RDB_VALKEY_VERSION ||
               rdb_fail(reader, "its RDB version is newer than 80, that of Valkey 9");
    return file->version <= RDB_NEWEST_VERSION ||
           rdb_fail(reader, "its RDB version is newer than 14, that of Redis 8.8");
}

static bool spells(struct rdb_bytes bytes, const char *text) {
    return bytes.len == strlen(text) && memcmp(bytes.data, text, bytes.len) == 0;
}

/* The number that a note's value starts with, or 0. */
static int64_t read_number(struct rdb_reader *reader) {
    char text[32] = "";
    if (rdb_open_string(reader) < sizeof text)
        rdb_finish_string(reader, text);
    else
        rdb_skip_bytes(reader, reader->string.stored);
    long long number = strtoll(text, NULL, 10);
    return number > 0 ? number : 0;
}

static void read_note(struct rdb_file *file) {
    struct rdb_notes *notes = &file->notes;
    struct rdb_bytes name = rdb_read_string(&file->reader, &file->key_room);
    int64_t number = read_number(&file->reader);
    if (spells(name, "ctime")) notes->taken_s = number;
    if (spells(name, "redis-ver")) notes->redis_major = number;
    if (spells(name, "valkey-ver")) notes->by_valkey = true;
    if (spells(name, "repl-stream-db")) notes->stream_db = (uint64_t)number;
    if (spells(name, "aof-base")) notes->is_base = number != 0;
    if (spells(name, "aof-preamble")) notes->is_preamble = number != 0;
    if (spells(name, "slot-info")) file->is_shard = true;
}

static void skip_key_metadata(struct rdb_reader *reader) {
    enum { CLASS_SIZE = 4 };
    for (uint64_t left = rdb_read_length(reader); left > 0 && !reader->problem; left--) {
        rdb_skip_bytes(reader, CLASS_SIZE);
        rdb_skip_module_fields(reader);
    }
}

static void read_arriving_slots(struct rdb_file *file) {
    struct rdb_reader *reader = &file->reader;
    rdb_skip_string(reader);
    for (uint64_t left = rdb_read_length(reader); left > 0 && !reader->problem; left--) {
        uint64_t slot = rdb_read_length(reader), last = rdb_read_length(reader);
        for (; slot <= last && slot < RDB_SLOTS; slot++) {
            uint8_t *byte = &file->arriving_slots[slot / 8];
            /* A slot arrives once. Refusing repeats also bounds the work. */
            if (*byte >> slot % 8 & 1) rdb_fail(reader, "a slot is listed twice");
            *byte |= 1U << slot % 8;
            file->has_arriving_slots = true;
        }
    }
}

/* The CRC-16 (XMODEM) of the name, or of the part in its first braces unless that is empty. */
static unsigned slot_of(struct rdb_bytes name) {
    const char *end = name.data + name.len, *open = memchr(name.data, '{', name.len);
    const char *close = open ? memchr(open, '}', (size_t)(end - open)) : NULL;
    if (close && close > open + 1) name = (struct rdb_bytes){open + 1, (size_t)(close - open - 1)};
    unsigned crc = 0;
    for (size_t i = 0; i < name.len; i++) {
        crc ^= (unsigned)(uint8_t)name.data[i] << 8;
        for (int bit = 0; bit < 8; bit++) crc = crc << 1 ^ (crc & 0x8000 ? 0x11021 : 0);
    }
    return crc % RDB_SLOTS;
}

static bool is_arriving(const struct rdb_file *file, struct rdb_bytes name) {
    if (!file->has_arriving_slots) return false;
    unsigned slot = slot_of(name);
    return file->arriving_slots[slot / 8] >> slot % 8 & 1;
}

static void read_end(struct rdb_file *file) {
    struct rdb_reader *reader = &file->reader;
    uint64_t computed = reader->checksum, stated = 0;
    if (file->version >= RDB_VERSION_WITH_CHECKSUM)
        stated = rdb_read_fixed(reader, RDB_CHECKSUM_SIZE);
    if (stated != 0 && stated != computed) rdb_fail(reader, "its checksum is wrong");
}

static void read_record(struct rdb_file *file, unsigned record, struct rdb_key *key) {
    struct rdb_reader *reader = &file->reader;
    switch (record) {
    case RECORD_DATABASE: file->db = rdb_read_length(reader); break;
    case RECORD_NOTE: read_note(file); break;
    case RECORD_SLOT_SIZES:
        file->is_shard = true;
        rdb_skip_lengths(reader, 3);
        break;
    case RECORD_TABLE_SIZES: rdb_skip_lengths(reader, 2); break;
    case RECORD_MEMORY_USE:
    case RECORD_IDLE_TIME: rdb_skip_lengths(reader, 1); break;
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
    case RECORD_KEY_METADATA:
        if (reader->is_valkey)
            read_arriving_slots(file);
        else
            skip_key_metadata(reader);
        break;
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
        if (record >= RECORD_KEY_METADATA || record == RECORD_MEMORY_USE) {
            read_record(file, record, key);
            continue;
        }
        key->type = record;
        key->db = file->db;
        key->name = rdb_read_string(reader, &file->key_room);
        key->is_arriving = is_arriving(file, key->name);
        return !reader->problem;
    }
    return false;
}

void rdb_file_release(struct rdb_file *file) {
    rdb_release_scratch(&file->reader, &file->key_room);
}
