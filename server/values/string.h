/* server/values/string.h: strings, which bitmaps are too. A string is one region, and
 * value.string.size is its length. */
#pragma once

#include "server/values/types.h"

/* Whatever proto-max-bulk-len says. */
#define STRING_MAX_SIZE ((size_t)1 << 32)

/* These make a value for keyspace_put, and return false without memory. Until it is stored, the
 * bytes of out->string may be written directly. */
bool string_value_create(struct slice bytes, struct value *out);
bool string_value_create_zeroed(size_t size, struct value *out);

/* Borrowed until the string changes. `data` is never NULL. */
static inline struct slice string_value_bytes(const struct value *value) {
    const struct region *string = &value->string;
    return string->bytes ? (struct slice){(const char *)string->bytes, string->size} : SLICE("");
}

/* Overwrites a stored string from `offset`, padding it with zeros if it is shorter. With no bytes
 * it only pads. Journals nothing if nothing changes. False (no memory) changes nothing; a write
 * within the present length cannot fail. */
bool string_value_write(struct keyspace *keyspace, struct entry *entry, size_t offset,
                        struct slice bytes);
