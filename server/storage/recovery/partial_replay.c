#include "server/storage/recovery/partial_replay.h"

#include "server/keyspace/internal.h"
#include "server/values/string.h"
#include "server/values/types.h"

struct place {
    unsigned db;
    struct slice key;
};

struct effect_outline {
    enum effect type;
    struct place subject, target; /* The same, but for a move or a copy. */
    struct slice bytes;
};

static unsigned decode_database(const struct keyspace *keyspace, struct decoder *in) {
    uint64_t db = decode_varint(in);
    in->failed |= db >= keyspace->database_count;
    return (unsigned)db;
}

static enum value_status skip_value(struct decoder *in) {
    struct value value;
    enum value_status status = value_read(in, value_type_by_id, &value);
    if (status == VALUE_OK) value.type->release(&value);
    return status;
}

static enum value_status read_outline(const struct keyspace *keyspace, struct decoder *in,
                                      struct effect_outline *out) {
    const uint8_t *start = in->at;
    enum value_status status = VALUE_OK;
    out->type = (enum effect)decode_uint(in, 1);
    out->subject.db = decode_database(keyspace, in);
    out->subject.key = out->type == EFFECT_FLUSH ? SLICE("") : decode_sized(in);
    out->target = out->subject;
    switch (out->type) {
    case EFFECT_PUT:
        decode_varint(in);
        status = skip_value(in);
        break;
    case EFFECT_EXPIRY: decode_varint(in); break;
    case EFFECT_MOVE:
    case EFFECT_COPY:
        out->target.db = decode_database(keyspace, in);
        out->target.key = decode_sized(in);
        break;
    case EFFECT_CHANGE: decode_sized(in); break;
    case EFFECT_DELETE:
    case EFFECT_FLUSH: break;
    default: in->failed = true;
    }
    out->bytes = (struct slice){(const char *)start, (size_t)(in->at - start)};
    return in->failed ? VALUE_BAD_DATA : status;
}

static void remove_key(struct keyspace *keyspace, struct place place) {
    struct entry *entry = keyspace_peek(keyspace, place.db, place.key);
    if (entry) keyspace_delete(keyspace, entry);
}

bool salvage_note_harm(struct keyspace *harmed, unsigned db, struct slice key) {
    struct value nothing;
    return string_value_create(SLICE(""), &nothing) &&
           keyspace_put(harmed, db, key, nothing, NO_EXPIRY, true);
}

/* False without memory. */
static bool apply(struct keyspace *keyspace, struct keyspace *harmed,
                  const struct effect_outline *effect) {
    enum value_status status = keyspace_replay(keyspace, effect->bytes);
    if (status == VALUE_NO_MEMORY) return false;
    bool harm = status != VALUE_OK;
    switch (effect->type) {
    case EFFECT_FLUSH: keyspace_flush(harmed, effect->subject.db); return true;
    case EFFECT_PUT:
    case EFFECT_DELETE: remove_key(harmed, effect->subject); return true;
    case EFFECT_MOVE:
    case EFFECT_COPY:
        /* What the target held before must not pass for what should have replaced it. */
        if (harm) remove_key(keyspace, effect->target);
        harm |= keyspace_peek(harmed, effect->subject.db, effect->subject.key) != NULL;
        remove_key(harmed, effect->target);
        if (effect->type == EFFECT_MOVE) remove_key(harmed, effect->subject);
        break;
    default: break;
    }
    return !harm || salvage_note_harm(harmed, effect->target.db, effect->target.key);
}

enum value_status salvage_replay(struct keyspace *keyspace, struct keyspace *harmed,
                                 struct slice batch) {
    for (struct decoder in = decoder_of(batch); in.left > 0;) {
        struct effect_outline effect;
        enum value_status status = read_outline(keyspace, &in, &effect);
        if (status != VALUE_OK) return status;
        if (!apply(keyspace, harmed, &effect)) return VALUE_NO_MEMORY;
    }
    return VALUE_OK;
}
