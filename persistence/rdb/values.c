#include "persistence/rdb/values.h"

#include "persistence/rdb/packed.h"

enum { STREAM_ID_SIZE = 16, TIME_SIZE = 8 };
/* In an old sorted set, the sizes from here on stand for NaN and the infinities. */
enum { FIRST_SPECIAL_SCORE = 253 };

#define UNKNOWN_TYPE "this type cannot be read or stepped over"
#define VALKEY_NO_EXPIRY UINT64_MAX

typedef void skipper(struct rdb_reader *reader, unsigned type);

/* A length, and then that many of something. Each takes input, so a forged count soon fails. */
static void skip_each(struct rdb_reader *reader, unsigned type, skipper *skip_one) {
    for (uint64_t left = rdb_read_length(reader); left > 0 && !reader->problem; left--)
        skip_one(reader, type);
}

static void skip_string(struct rdb_reader *reader, unsigned type) {
    (void)type;
    rdb_skip_string(reader);
}

static void skip_text_scored_member(struct rdb_reader *reader, unsigned type) {
    skip_string(reader, type);
    uint64_t size = rdb_read_fixed(reader, 1);
    if (size < FIRST_SPECIAL_SCORE) rdb_skip_bytes(reader, size);
}

static void skip_scored_member(struct rdb_reader *reader, unsigned type) {
    skip_string(reader, type);
    rdb_skip_bytes(reader, sizeof(double));
}

static void skip_list_node(struct rdb_reader *reader, unsigned type) {
    rdb_skip_lengths(reader, 1);
    skip_string(reader, type);
}

static void skip_stream_node(struct rdb_reader *reader, unsigned type) {
    skip_string(reader, type);
    skip_string(reader, type);
}

static void skip_stream_id(struct rdb_reader *reader, unsigned type) {
    (void)type;
    rdb_skip_bytes(reader, STREAM_ID_SIZE);
}

static void skip_pending_entry(struct rdb_reader *reader, unsigned type) {
    skip_stream_id(reader, type);
    rdb_skip_bytes(reader, TIME_SIZE);
    rdb_skip_lengths(reader, 1);
}

static void skip_consumer(struct rdb_reader *reader, unsigned type) {
    rdb_skip_string(reader);
    rdb_skip_bytes(reader, type >= RDB_STREAM_WITH_ACTIVE_TIMES ? 2 * TIME_SIZE : TIME_SIZE);
    skip_each(reader, type, skip_stream_id);
}

static void skip_consumer_group(struct rdb_reader *reader, unsigned type) {
    rdb_skip_string(reader);
    rdb_skip_lengths(reader, type >= RDB_STREAM_WITH_READ_COUNTS ? 3 : 2);
    skip_each(reader, type, skip_pending_entry);
    skip_each(reader, type, skip_consumer);
    if (type >= RDB_STREAM_WITH_RELEASED_ENTRIES) skip_each(reader, type, skip_stream_id);
}

static void skip_produced_entry(struct rdb_reader *reader, unsigned type) {
    skip_string(reader, type);
    rdb_skip_lengths(reader, 2);
}

static void skip_producer(struct rdb_reader *reader, unsigned type) {
    rdb_skip_string(reader);
    skip_each(reader, type, skip_produced_entry);
}

static void skip_stream(struct rdb_reader *reader, unsigned type) {
    skip_each(reader, type, skip_stream_node);
    rdb_skip_lengths(reader, type >= RDB_STREAM_WITH_READ_COUNTS ? 8 : 3);
    skip_each(reader, type, skip_consumer_group);
    if (type < RDB_STREAM_WITH_PRODUCERS) return;
    rdb_skip_lengths(reader, 2);
    skip_each(reader, type, skip_producer);
    rdb_skip_lengths(reader, 2);
}

static void skip_array(struct rdb_reader *reader, unsigned type) {
    enum { TAG_STRING, TAG_INTEGER, TAG_FLOAT, TAG_SHORT_STRING };
    uint64_t left = rdb_read_length(reader), has_cursor = rdb_read_length(reader);
    if (has_cursor > 1) rdb_fail(reader, "an array is malformed");
    if (has_cursor) rdb_skip_lengths(reader, 1);
    for (; left > 0 && !reader->problem; left--) {
        rdb_skip_lengths(reader, 1);
        switch (rdb_read_length(reader)) {
        case TAG_STRING:
        case TAG_SHORT_STRING: skip_string(reader, type); break;
        case TAG_INTEGER:
        case TAG_FLOAT: rdb_skip_bytes(reader, 8); break;
        default: rdb_fail(reader, "an array is malformed");
        }
    }
}

void rdb_skip_module_fields(struct rdb_reader *reader) {
    for (uint64_t tag; (tag = rdb_read_length(reader)) != RDB_TAG_END;) {
        switch (tag) {
        case RDB_TAG_SIGNED:
        case RDB_TAG_UNSIGNED: rdb_read_length(reader); break;
        case RDB_TAG_FLOAT: rdb_read_fixed(reader, sizeof(float)); break;
        case RDB_TAG_DOUBLE: rdb_read_fixed(reader, sizeof(double)); break;
        case RDB_TAG_STRING: rdb_skip_string(reader); break;
        default: rdb_fail(reader, "a module's field has an unknown tag");
        }
    }
}

static void skip_module(struct rdb_reader *reader, unsigned type) {
    (void)type;
    rdb_read_module(reader);
    rdb_skip_module_fields(reader);
}

/* Redis puts a field's expiry before it, and Valkey after its value. */
static void read_plain_hash(struct rdb_reader *reader, bool with_expiry, rdb_field_visitor *visit,
                            void *context) {
    struct rdb_scratch field_room = {0}, value_room = {0};
    for (uint64_t left = rdb_read_length(reader); left > 0 && !reader->problem; left--) {
        bool expires = with_expiry && !reader->is_valkey && rdb_read_length(reader) != 0;
        struct rdb_bytes field = rdb_read_string(reader, &field_room);
        struct rdb_bytes value = rdb_read_string(reader, &value_room);
        if (with_expiry && reader->is_valkey)
            expires = rdb_read_fixed(reader, TIME_SIZE) != VALKEY_NO_EXPIRY;
        if (!reader->problem) visit(context, field, value, expires);
    }
    rdb_release_scratch(reader, &field_room);
    rdb_release_scratch(reader, &value_room);
}

static void read_packed_hash(struct rdb_reader *reader, enum packing packing, bool with_expiry,
                             rdb_field_visitor *visit, void *context) {
    struct rdb_scratch room = {0};
    struct packed_list list = packed_open(rdb_read_string(reader, &room), packing);
    struct packed_element field, value, expiry = {.text = {"0", 1}};
    while (!reader->problem && packed_next(&list, &field)) {
        if (packed_next(&list, &value) && (!with_expiry || packed_next(&list, &expiry)))
            visit(context, field.text, value.text,
                  expiry.text.len != 1 || *expiry.text.data != '0');
        else
            rdb_fail(reader, "a hash field has no value");
    }
    if (list.bytes.problem) rdb_fail(reader, list.bytes.problem);
    rdb_release_scratch(reader, &room);
}

static bool check_family(struct rdb_reader *reader, unsigned type) {
    return !reader->is_valkey || type <= RDB_HASH_EXPIRING_PREVIEW ||
           rdb_fail(reader, UNKNOWN_TYPE);
}

void rdb_read_hash(struct rdb_reader *reader, unsigned type, rdb_field_visitor *visit,
                   void *context) {
    if (!check_family(reader, type)) return;
    bool with_expiry = type >= RDB_HASH_EXPIRING_PREVIEW;
    if (type >= RDB_HASH_EXPIRING) rdb_skip_bytes(reader, TIME_SIZE); /* The earliest expiry. */
    switch (type) {
    case RDB_HASH:
    case RDB_HASH_EXPIRING_PREVIEW:
    case RDB_HASH_EXPIRING: read_plain_hash(reader, with_expiry, visit, context); break;
    case RDB_HASH_ZIPMAP: read_packed_hash(reader, PACKED_ZIPMAP, false, visit, context); break;
    case RDB_HASH_ZIPLIST: read_packed_hash(reader, PACKED_ZIPLIST, false, visit, context); break;
    default: read_packed_hash(reader, PACKED_LISTPACK, with_expiry, visit, context);
    }
}

static void ignore_field(void *context, struct rdb_bytes field, struct rdb_bytes value,
                         bool expires) {
    (void)context, (void)field, (void)value, (void)expires;
}

static void skip_hash(struct rdb_reader *reader, unsigned type) {
    rdb_read_hash(reader, type, ignore_field, NULL);
}

static const struct {
    const char *name;
    skipper *skip;
    bool repeats; /* The body is a length, and then that many of what `skip` takes. */
} types[] = {
    [RDB_STRING] = {"string", skip_string, false},
    [1] = {"list", skip_string, true},
    [2] = {"set", skip_string, true},
    [3] = {"zset", skip_text_scored_member, true},
    [RDB_HASH] = {"hash", skip_hash, false},
    [5] = {"zset", skip_scored_member, true},
    [RDB_MODULE] = {"module", skip_module, false},
    [RDB_HASH_ZIPMAP] = {"hash", skip_hash, false},
    [10] = {"list", skip_string, false},
    [11] = {"set", skip_string, false},
    [12] = {"zset", skip_string, false},
    [RDB_HASH_ZIPLIST] = {"hash", skip_hash, false},
    [14] = {"list", skip_string, true},
    [RDB_STREAM] = {"stream", skip_stream, false},
    [RDB_HASH_LISTPACK] = {"hash", skip_hash, false},
    [17] = {"zset", skip_string, false},
    [18] = {"list", skip_list_node, true},
    [RDB_STREAM_WITH_READ_COUNTS] = {"stream", skip_stream, false},
    [20] = {"set", skip_string, false},
    [RDB_STREAM_WITH_ACTIVE_TIMES] = {"stream", skip_stream, false},
    [RDB_HASH_EXPIRING_PREVIEW] = {"hash", skip_hash, false},
    [RDB_HASH_LISTPACK_EXPIRING_PREVIEW] = {"hash", skip_hash, false},
    [RDB_HASH_EXPIRING] = {"hash", skip_hash, false},
    [RDB_HASH_LISTPACK_EXPIRING] = {"hash", skip_hash, false},
    [RDB_STREAM_WITH_PRODUCERS] = {"stream", skip_stream, false},
    [RDB_STREAM_WITH_RELEASED_ENTRIES] = {"stream", skip_stream, false},
    [28] = {"array", skip_array, false},
};

static bool is_known(unsigned type) {
    return type < sizeof types / sizeof *types && types[type].name;
}

const char *rdb_type_name(unsigned type) {
    return is_known(type) ? types[type].name : "unknown";
}

bool rdb_type_is_hash(unsigned type) {
    return is_known(type) && types[type].skip == skip_hash;
}

void rdb_skip_value(struct rdb_reader *reader, unsigned type) {
    if (!is_known(type) || !check_family(reader, type))
        rdb_fail(reader, UNKNOWN_TYPE);
    else if (types[type].repeats)
        skip_each(reader, type, types[type].skip);
    else
        types[type].skip(reader, type);
}
