#include "persistence/rdb/values.h"

#include "persistence/rdb/packed.h"

enum walk { UNWALKABLE, ONE_STRING, STRINGS, SCORED_STRINGS, LIST_NODES, HASH, MODULE };

static const struct {
    const char *name;
    enum walk walk;
} types[] = {
    [RDB_STRING] = {"string", ONE_STRING},
    [1] = {"list", STRINGS},
    [2] = {"set", STRINGS},
    [3] = {"zset of an old encoding", UNWALKABLE},
    [RDB_HASH] = {"hash", HASH},
    [5] = {"zset", SCORED_STRINGS},
    [RDB_MODULE] = {"module", MODULE},
    [RDB_HASH_ZIPMAP] = {"hash of an old encoding", UNWALKABLE},
    [10] = {"list", ONE_STRING},
    [11] = {"set", ONE_STRING},
    [12] = {"zset", ONE_STRING},
    [RDB_HASH_ZIPLIST] = {"hash", HASH},
    [14] = {"list", STRINGS},
    [15] = {"stream", UNWALKABLE},
    [RDB_HASH_LISTPACK] = {"hash", HASH},
    [17] = {"zset", ONE_STRING},
    [18] = {"list", LIST_NODES},
    [19] = {"stream", UNWALKABLE},
    [20] = {"set", ONE_STRING},
    [21] = {"stream", UNWALKABLE},
    [RDB_HASH_EXPIRING] = {"hash", HASH},
    [RDB_HASH_LISTPACK_EXPIRING] = {"hash", HASH},
    [26] = {"stream", UNWALKABLE},
    [27] = {"stream", UNWALKABLE},
    [28] = {"array", UNWALKABLE},
};

static bool is_known(unsigned type) {
    return type < sizeof types / sizeof *types && types[type].name;
}

const char *rdb_type_name(unsigned type) {
    return is_known(type) ? types[type].name : "unknown";
}

bool rdb_type_is_hash(unsigned type) {
    return is_known(type) && types[type].walk == HASH;
}

bool rdb_type_is_collection(unsigned type) {
    return is_known(type) && type != RDB_STRING && type != RDB_MODULE && type != RDB_HASH_ZIPMAP &&
           !rdb_type_is_hash(type);
}

static void read_plain_hash(struct rdb_reader *reader, bool with_expiry, rdb_field_visitor *visit,
                            void *context) {
    struct rdb_scratch field_room = {0}, value_room = {0};
    for (uint64_t left = rdb_read_length(reader); left > 0 && !reader->problem; left--) {
        bool expires = with_expiry && rdb_read_length(reader) != 0;
        struct rdb_bytes field = rdb_read_string(reader, &field_room);
        struct rdb_bytes value = rdb_read_string(reader, &value_room);
        if (!reader->problem) visit(context, field, value, expires);
    }
    rdb_release_scratch(reader, &field_room);
    rdb_release_scratch(reader, &value_room);
}

static void read_packed_hash(struct rdb_reader *reader, unsigned type, rdb_field_visitor *visit,
                             void *context) {
    struct rdb_scratch room = {0};
    struct packed_list list = packed_open(rdb_read_string(reader, &room), type == RDB_HASH_ZIPLIST);
    struct packed_element field, value, expiry = {.text = {"0", 1}};
    while (!reader->problem && packed_next(&list, &field)) {
        if (packed_next(&list, &value) &&
            (type != RDB_HASH_LISTPACK_EXPIRING || packed_next(&list, &expiry)))
            visit(context, field.text, value.text,
                  expiry.text.len != 1 || *expiry.text.data != '0');
        else
            rdb_fail(reader, "a hash field has no value");
    }
    if (list.bytes.problem) rdb_fail(reader, list.bytes.problem);
    rdb_release_scratch(reader, &room);
}

void rdb_read_hash(struct rdb_reader *reader, unsigned type, rdb_field_visitor *visit,
                   void *context) {
    /* These start with the earliest expiry. */
    if (type == RDB_HASH_EXPIRING || type == RDB_HASH_LISTPACK_EXPIRING) rdb_read_fixed(reader, 8);
    if (type == RDB_HASH || type == RDB_HASH_EXPIRING)
        read_plain_hash(reader, type == RDB_HASH_EXPIRING, visit, context);
    else
        read_packed_hash(reader, type, visit, context);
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

static void skip_elements(struct rdb_reader *reader, enum walk walk) {
    for (uint64_t left = rdb_read_length(reader); left > 0 && !reader->problem; left--) {
        if (walk == LIST_NODES) rdb_read_length(reader);
        rdb_skip_string(reader);
        if (walk == SCORED_STRINGS) rdb_read_fixed(reader, sizeof(double));
    }
}

static void ignore_field(void *context, struct rdb_bytes field, struct rdb_bytes value,
                         bool expires) {
    (void)context, (void)field, (void)value, (void)expires;
}

void rdb_skip_value(struct rdb_reader *reader, unsigned type) {
    enum walk walk = is_known(type) ? types[type].walk : UNWALKABLE;
    switch (walk) {
    case UNWALKABLE: rdb_fail(reader, "this type cannot be read or skipped"); break;
    case ONE_STRING: rdb_skip_string(reader); break;
    case HASH: rdb_read_hash(reader, type, ignore_field, NULL); break;
    case MODULE:
        rdb_read_module(reader);
        rdb_skip_module_fields(reader);
        break;
    default: skip_elements(reader, walk);
    }
}
