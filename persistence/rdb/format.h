/* persistence/rdb/format.h: the numbers in Redis's RDB files and DUMP payloads. */
#pragma once

#include <stdint.h>

enum rdb_version {
    RDB_VERSION_WITH_CHECKSUM = 5,
    RDB_VERSION_WITH_DUMP = 6,
    RDB_VERSION_WITH_MODULES = 8,
    RDB_NEWEST_VERSION = 14, /* Of Redis 8.8. */
    /* Valkey 9 left Redis's numbering, and gives some types and records a meaning of its own. */
    RDB_VALKEY_VERSION = 80,
};

enum rdb_type {
    RDB_STRING = 0,
    RDB_HASH = 4,
    RDB_MODULE = 7,
    RDB_HASH_ZIPMAP = 9,
    RDB_HASH_ZIPLIST = 13,
    RDB_STREAM = 15,
    RDB_HASH_LISTPACK = 16,
    RDB_STREAM_WITH_READ_COUNTS = 19,
    RDB_STREAM_WITH_ACTIVE_TIMES = 21,
    RDB_HASH_EXPIRING_PREVIEW = 22, /* Also Valkey's hash with field expiry, which differs. */
    RDB_HASH_LISTPACK_EXPIRING_PREVIEW = 23,
    RDB_HASH_EXPIRING = 24,
    RDB_HASH_LISTPACK_EXPIRING = 25,
    RDB_STREAM_WITH_PRODUCERS = 26,
    RDB_STREAM_WITH_RELEASED_ENTRIES = 27,
};

/* The first byte of a length, or of a string. */
enum rdb_lead {
    RDB_LENGTH_14 = 0x40,
    RDB_LENGTH_32 = 0x80,
    RDB_LENGTH_64 = 0x81,
    RDB_INTEGER_8 = 0xc0,
    RDB_INTEGER_16 = 0xc1,
    RDB_INTEGER_32 = 0xc2,
    RDB_COMPRESSED = 0xc3,
};

/* What precedes each field of a module's value. */
enum rdb_tag {
    RDB_TAG_END,
    RDB_TAG_SIGNED,
    RDB_TAG_UNSIGNED,
    RDB_TAG_FLOAT,
    RDB_TAG_DOUBLE,
    RDB_TAG_STRING,
};

/* A payload ends with its version and its checksum. */
enum { RDB_VERSION_SIZE = 2, RDB_CHECKSUM_SIZE = 8 };

enum { RDB_MODULE_NAME_LENGTH = 9, RDB_ENCODING_BITS = 10 };

#define RDB_MODULE_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

struct rdb_module {
    char name[RDB_MODULE_NAME_LENGTH + 1];
    unsigned encoding;
};
