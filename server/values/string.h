/* server/values/string.h: strings, which bitmaps are too. A string is one region, and
 * value.string.size is its length. Only the loop's thread may use a stored one. */
#pragma once

#include "server/values/types.h"

/* Whatever proto-max-bulk-len says. */
#define STRING_MAX_SIZE ((size_t)1 << 32)

/* A string may be a cache entry, which can be dropped, or the bits of somebody's filter, which must
 * not be. The role says which. It is stored and replicated with the string, goes along with a copy
 * or a rename, and lasts until the key is set anew. The numbers are stored in files. */
enum string_role {
    /* It came from Redis, by RESTORE or from an earlier release, none of which record a role. */
    STRING_UNKNOWN,
    STRING_PLAIN,  /* No bit command has written it. */
    STRING_BITMAP, /* A bit command has written it. */
    /* A bitmap that was salvaged from damaged files, so a clear bit may have been set. */
    STRING_INCOMPLETE,
    STRING_ROLES,
};

/* A string's role is which of these its type points to, so that it takes no room in each key. */
extern const struct value_type string_types[STRING_ROLES];

static inline enum string_role string_value_role(const struct value *value) {
    return (enum string_role)(value->type - string_types);
}

/* For a string that is not stored yet. */
static inline void string_value_cast(struct value *value, enum string_role role) {
    value->type = &string_types[role];
}

/* For a stored string. It is journalled, and cannot fail. */
void string_value_set_role(struct keyspace *keyspace, struct entry *entry, enum string_role role);

/* False only for a plain string, or for one of unknown role that is plainly text. */
bool string_value_may_be_bitmap(const struct value *value);

/* These make a plain string for keyspace_put, and return false without memory. Until it is stored,
 * the bytes of out->string may be written directly. */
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

/* Journals this part of a stored string as if it had just been written over zeros. */
void string_value_journal(struct keyspace *keyspace, struct entry *entry, size_t offset,
                          size_t size);
/* Makes a string that starts with what value_write writes for `value`, which is not stored. It may
 * pass the memory limit, though not the ceiling. False without memory. */
bool string_value_hold_written(struct value *value, struct value *out);
