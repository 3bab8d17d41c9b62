/* server/keyspace/value.h: what a key holds. Snapshots, the log and replication know a value only
 * as a header and a list of regions. */
#pragma once

#include "filters/filter.h"
#include "filters/support/codec.h"
#include "protocol/buffer.h"

struct entry;
struct keyspace;

struct value {
    const struct value_type *type;
    union {
        struct {
            struct filter *filter;
            struct filter *replacement; /* NULL unless a rebuild is under way. */
            struct rebuild *rebuild;    /* See server/values/rebuild.h. Usually NULL. */
        };
        struct region string;
        struct hash *hash;
    };
};

enum value_status {
    VALUE_OK,
    VALUE_NO_MEMORY,
    VALUE_BAD_DATA,
    VALUE_NO_DATABASE, /* From keyspace_replay: the batch uses more databases than there are. */
};

/* Values take their memory from memory_for_data(). Functions that make a value set out->type, and
 * leave nothing to release when they fail. */
struct value_type {
    unsigned id;      /* Stored in files. */
    const char *name; /* As TYPE gives it. */

    void (*release)(struct value *value);
    enum value_status (*copy)(const struct value *value, struct value *out);
    size_t (*memory)(const struct value *value);

    /* Optional. Tells the value that this entry holds it from now on. */
    void (*placed)(struct entry *entry);

    /* Appends everything that is not in a region. */
    void (*encode)(const struct value *value, struct buffer *header);
    /* From an untrusted header, with zeroed regions. Fill them, then call `seal`. */
    enum value_status (*decode)(struct slice header, struct value *out);
    size_t (*region_count)(const struct value *value);
    struct region *(*region)(struct value *value, size_t index);
    bool (*seal)(struct value *value); /* False: bad data; release the value. */

    /* Applies what this type passed to keyspace_commit_change. */
    enum value_status (*replay)(struct keyspace *keyspace, struct entry *entry,
                                struct decoder *change);
};

/* The type that is stored under this id, or NULL if there is none. */
typedef const struct value_type *value_type_finder(uint64_t id);

/* A whole value in one run of bytes, with zero stretches left out. `blank` promises that every
 * region is all zeros, which saves reading them. */
void value_write(struct value *value, bool blank, struct buffer *out);
/* Validates and seals. */
enum value_status value_read(struct decoder *in, value_type_finder *find_type, struct value *out);

/* Varint framing over a buffer, for headers and changes. */
void buffer_append_varint(struct buffer *buffer, uint64_t value);
void buffer_append_sized(struct buffer *buffer, struct slice bytes);
struct slice decode_sized(struct decoder *decoder);

static inline struct decoder decoder_of(struct slice bytes) {
    return (struct decoder){(const uint8_t *)bytes.data, bytes.len, false};
}
