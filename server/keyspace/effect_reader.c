#include "server/keyspace/effect_reader.h"

static unsigned decode_database(struct decoder *in) {
    uint64_t db = decode_varint(in);
    in->failed |= db > UINT16_MAX;
    return (unsigned)db;
}

static struct key_place decode_place(struct decoder *in) {
    unsigned db = decode_database(in);
    return (struct key_place){db, decode_sized(in)};
}

static int64_t decode_expiry(struct decoder *in) {
    return (int64_t)decode_varint(in) ^ NO_EXPIRY;
}

enum value_status effect_read(struct decoder *batch, value_type_finder *find_type,
                              struct parsed_effect *out) {
    *out = (struct parsed_effect){.type = (enum effect)decode_uint(batch, 1)};
    out->subject = out->type == EFFECT_FLUSH ? (struct key_place){decode_database(batch), SLICE("")}
                                             : decode_place(batch);
    out->target = out->subject;
    switch (out->type) {
    case EFFECT_PUT:
        out->expires_ms = decode_expiry(batch);
        return batch->failed ? VALUE_BAD_DATA : value_read(batch, find_type, &out->value);
    case EFFECT_EXPIRY: out->expires_ms = decode_expiry(batch); break;
    case EFFECT_MOVE:
    case EFFECT_COPY: out->target = decode_place(batch); break;
    case EFFECT_CHANGE: out->change = decode_sized(batch); break;
    case EFFECT_DELETE:
    case EFFECT_FLUSH: break;
    default: batch->failed = true;
    }
    return batch->failed ? VALUE_BAD_DATA : VALUE_OK;
}
