#include "server/keyspace/effect_reader.h"

static int64_t decode_expiry(struct decoder *in) {
    return (int64_t)decode_varint(in) ^ NO_EXPIRY;
}

static unsigned decode_database(struct decoder *in) {
    uint64_t number = decode_varint(in);
    in->failed |= number > STAGING_DB;
    return (unsigned)number;
}

static struct place decode_place(struct decoder *in) {
    unsigned db = decode_database(in);
    return (struct place){db, decode_sized(in)};
}

/* Everything but the value of an EFFECT_PUT. */
static void decode_outline(struct decoder *in, struct effect *effect) {
    enum effect_kind kind = effect->kind;
    if (kind == EFFECT_ANNOUNCE || kind == EFFECT_RETRACT) {
        effect->payload = decode_sized(in);
    } else if (kind == EFFECT_FLUSH || kind == EFFECT_SWAP) {
        effect->subject.db = decode_database(in);
        effect->target.db = kind == EFFECT_SWAP ? decode_database(in) : effect->subject.db;
    } else {
        effect->subject = effect->target = decode_place(in);
        if (kind == EFFECT_MOVE || kind == EFFECT_COPY) effect->target = decode_place(in);
        if (kind == EFFECT_PUT || kind == EFFECT_EXPIRY || kind == EFFECT_DERIVE)
            effect->expires_ms = decode_expiry(in);
        if (kind == EFFECT_CHANGE || kind == EFFECT_DERIVE) effect->payload = decode_sized(in);
    }
}

enum value_status effect_read(struct decoder *in, value_type_finder *find_type,
                              struct effect *out) {
    const char *start = (const char *)in->at;
    uint64_t kind = decode_uint(in, 1);
    if (kind < EFFECT_PUT || kind > EFFECT_RETRACT) return VALUE_BAD_DATA;
    out->kind = (enum effect_kind)kind;
    out->subject = out->target = (struct place){0, SLICE("")};
    decode_outline(in, out);
    if (in->failed) return VALUE_BAD_DATA;
    enum value_status status =
        kind == EFFECT_PUT ? value_read(in, find_type, &out->value) : VALUE_OK;
    out->bytes = (struct slice){start, (size_t)((const char *)in->at - start)};
    return status;
}

void effect_release(struct effect *effect) {
    if (effect->kind == EFFECT_PUT) effect->value.type->release(&effect->value);
}
