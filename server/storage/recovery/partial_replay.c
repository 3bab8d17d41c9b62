#include "server/storage/recovery/partial_replay.h"

#include "server/keyspace/effect_reader.h"
#include "server/keyspace/recipe.h"
#include "server/values/string.h"
#include "server/values/types.h"

static void remove_key(struct keyspace *keyspace, struct place place) {
    struct entry *entry = keyspace_peek(keyspace, place.db, place.key);
    if (entry) keyspace_delete(keyspace, entry);
}

bool salvage_note_harm(struct keyspace *harmed, unsigned db, struct slice key) {
    struct value nothing;
    return string_value_create(SLICE(""), &nothing) &&
           keyspace_put(harmed, db, key, nothing, NO_EXPIRY, true);
}

static bool any_source_is_harmed(const struct keyspace *harmed, struct slice recipe) {
    struct place source;
    for (struct decoder in = recipe_sources(recipe); recipe_next_source(&in, &source);)
        if (source.key.data && keyspace_peek(harmed, source.db, source.key)) return true;
    return false;
}

/* False without memory. */
static bool apply(struct keyspace *keyspace, struct keyspace *harmed, struct effect *effect) {
    enum value_status status = keyspace_apply(keyspace, effect);
    if (status == VALUE_NO_MEMORY) return false;
    bool harm = status != VALUE_OK;
    switch (effect->kind) {
    case EFFECT_FLUSH: keyspace_flush(harmed, effect->subject.db); return true;
    case EFFECT_SWAP:
        if (!harm) keyspace_swap(harmed, effect->subject.db, effect->target.db);
        return true;
    case EFFECT_DERIVE:
        if (harm) remove_key(keyspace, effect->target);
        harm |= any_source_is_harmed(harmed, effect->payload);
        remove_key(harmed, effect->target);
        break;
    case EFFECT_PUT:
    case EFFECT_DELETE: remove_key(harmed, effect->subject); return true;
    case EFFECT_MOVE:
    case EFFECT_COPY:
        /* What the target held before must not pass for what should have replaced it. */
        if (harm) remove_key(keyspace, effect->target);
        harm |= keyspace_peek(harmed, effect->subject.db, effect->subject.key) != NULL;
        remove_key(harmed, effect->target);
        if (effect->kind == EFFECT_MOVE) remove_key(harmed, effect->subject);
        break;
    default: break;
    }
    return !harm || salvage_note_harm(harmed, effect->target.db, effect->target.key);
}

enum value_status salvage_replay(struct keyspace *keyspace, struct keyspace *harmed,
                                 struct slice batch) {
    for (struct decoder in = decoder_of(batch); in.left > 0;) {
        struct effect effect;
        enum value_status status = effect_read(&in, value_type_by_id, &effect);
        if (status != VALUE_OK) return status;
        if (!keyspace_has_database(keyspace, effect.subject.db) ||
            !keyspace_has_database(keyspace, effect.target.db)) {
            effect_release(&effect);
            return VALUE_BAD_DATA;
        }
        if (!apply(keyspace, harmed, &effect)) return VALUE_NO_MEMORY;
    }
    return VALUE_OK;
}
