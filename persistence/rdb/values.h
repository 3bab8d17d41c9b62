/* persistence/rdb/values.h: the bodies of the value types of Redis 2.6 to 8.8 and Valkey 7 to 9.
 * A failure is left in the reader, as for its own calls. */
#pragma once

#include "persistence/rdb/reader.h"

/* As TYPE would say it, or "unknown". */
const char *rdb_type_name(unsigned type);
bool rdb_type_is_hash(unsigned type);

/* Values carry no size, so this walks one. It fails on a type that it does not know, since the next
 * key could not be found. */
void rdb_skip_value(struct rdb_reader *reader, unsigned type);
/* The rest of a module's value, after its id. */
void rdb_skip_module_fields(struct rdb_reader *reader);

/* To stop the reading, call rdb_fail. The bytes are borrowed for the call. */
typedef void rdb_field_visitor(void *context, struct rdb_bytes field, struct rdb_bytes value,
                               bool expires);
/* `type` is one that rdb_type_is_hash accepts. */
void rdb_read_hash(struct rdb_reader *reader, unsigned type, rdb_field_visitor *visit,
                   void *context);
