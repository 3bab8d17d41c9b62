/* persistence/rdb/writer.h: DUMP payloads. Nothing is compressed,
 * so equal values give equal bytes. */
#pragma once

#include <stddef.h>

#include "persistence/rdb/format.h"

/* With `out` NULL it only counts, so one function can both measure and write. */
struct rdb_writer {
    uint8_t *out;
    size_t size;
};

/* Little-endian, of 1 to 8 bytes. */
void rdb_write_fixed(struct rdb_writer *writer, uint64_t value, size_t size);
void rdb_write_length(struct rdb_writer *writer, uint64_t value);
void rdb_write_string(struct rdb_writer *writer, const void *bytes, size_t size);
/* A string for the caller to fill in; NULL while counting. */
uint8_t *rdb_reserve_string(struct rdb_writer *writer, size_t size);
/* `name` has RDB_MODULE_NAME_LENGTH characters of RDB_MODULE_ALPHABET. */
void rdb_write_module(struct rdb_writer *writer, const char *name, unsigned encoding);
/* Ends a payload of a string, a plain hash or a module's value. Redis refuses a version above its
 * own, so this stamps the oldest that has the type. */
void rdb_finish_payload(struct rdb_writer *writer);
