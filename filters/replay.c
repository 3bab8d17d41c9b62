#include "filters/replay.h"

#include "filters/chunk_state.h"
#include "filters/exclusions.h"

enum { CLOCK_SIZE = 8 };

void effect_record(struct filter_journal *journal, enum effect_type type, const void *payload,
                   size_t size) {
    struct encoder effect = {journal ? journal->reserve(journal, 1 + size) : NULL, 0};
    if (!effect.out) return;
    encode_uint(&effect, type, 1);
    encode_bytes(&effect, payload, size);
    journal->commit(journal, effect.size, 1);
}

/* Without a branch: a hash that changed nothing is overwritten by the next. */
static inline size_t pack_changes(uint8_t *out, const struct filter_hash *hashes,
                                  const uint8_t *outcomes, size_t count, size_t hash_size) {
    const unsigned changing = 1U << FILTER_ITEM_ADDED | 1U << ENGINE_ITEM_REFRESHED;
    size_t changes = 0;
    for (size_t i = 0; i < count; i++) {
        memcpy(out + changes * hash_size, &hashes[i], hash_size);
        changes += changing >> outcomes[i] & 1;
    }
    return changes;
}

void effect_record_inserts(struct filter_journal *journal, const struct filter *filter,
                           const struct filter_hash *hashes, const uint8_t *outcomes,
                           size_t count) {
    if (!journal) return;
    size_t hash_size = filter->hash_size;
    struct encoder effect = {journal->reserve(journal, 1 + CLOCK_SIZE + count * hash_size), 0};
    if (!effect.out) return;
    encode_uint(&effect, filter->engine->clock ? EFFECT_INSERT_AT : EFFECT_INSERT, 1);
    if (filter->engine->clock) encode_uint(&effect, filter->engine->clock(filter), CLOCK_SIZE);
    uint8_t *out = effect.out + effect.size;
    size_t changes = hash_size == 8 ? pack_changes(out, hashes, outcomes, count, 8)
                                    : pack_changes(out, hashes, outcomes, count, 16);
    if (changes > 0) journal->commit(journal, effect.size + changes * hash_size, changes);
}

static struct filter_hash decode_hash(const struct filter *filter, struct decoder *effect) {
    struct filter_hash hash = {decode_uint(effect, 8), 0};
    if (filter->hash_size == 16) hash.high = decode_uint(effect, 8);
    return hash;
}

static enum filter_status replay_inserts(struct filter *filter, struct decoder *effect) {
    const struct filter_engine *engine = filter->engine;
    int64_t time_ms = engine->clock ? (int64_t)decode_uint(effect, CLOCK_SIZE) : 0;
    if (effect->failed || time_ms < 0 || effect->left % filter->hash_size != 0)
        return FILTER_BAD_DATA;
    if (engine->clock) engine->backdate(filter, time_ms);
    while (effect->left > 0) {
        struct filter_hash hashes[FILTER_BATCH];
        uint8_t outcomes[FILTER_BATCH];
        size_t count = 0;
        while (count < FILTER_BATCH && effect->left > 0)
            hashes[count++] = decode_hash(filter, effect);
        if (engine->prefetch) engine->prefetch(filter, hashes, count);
        engine->insert(filter, hashes, count, false, outcomes);
        if (memchr(outcomes, FILTER_ITEM_NO_MEMORY, count)) return FILTER_NO_MEMORY;
        if (memchr(outcomes, FILTER_ITEM_FULL, count)) return FILTER_BAD_DATA;
    }
    return FILTER_OK;
}

static enum filter_status replay_remove(struct filter *filter, struct decoder *effect) {
    if (!filter->engine->remove || effect->left != filter->hash_size) return FILTER_BAD_DATA;
    filter->engine->remove(filter, decode_hash(filter, effect));
    return FILTER_OK;
}

static enum filter_status replay_exclusion(struct filter *filter, const struct decoder *effect,
                                           bool excluded) {
    if (!exclusions_supported(filter)) return FILTER_BAD_DATA;
    struct filter_item item = {(const char *)effect->at, effect->left};
    uint64_t hash = engine_hash(filter, item).low;
    if (!excluded) {
        filter->generation += exclusions_remove(&filter->exclusions, filter->mem, hash, item);
        return FILTER_OK;
    }
    enum filter_status status = exclusions_add(&filter->exclusions, filter->mem, hash, item);
    return status == FILTER_FULL ? FILTER_BAD_DATA : status;
}

static enum filter_status replay_mark(struct filter *filter, const struct decoder *effect) {
    if (effect->left != 1 || *effect->at > 1) return FILTER_BAD_DATA;
    filter_set_incomplete(filter, *effect->at, NULL);
    return FILTER_OK;
}

enum filter_status filter_replay(struct filter *filter, const uint8_t *effect, size_t size) {
    struct decoder rest = {effect, size, false};
    uint64_t type = decode_uint(&rest, 1);
    if (type == TRANSFER_EFFECT) return transfer_replay(filter, &rest);
    if (type == EFFECT_INCOMPLETE) return replay_mark(filter, &rest);
    if (filter_is_loading(filter)) return FILTER_BAD_DATA;
    switch (type) {
    case EFFECT_INSERT:
    case EFFECT_INSERT_AT:
        if ((type == EFFECT_INSERT_AT) != (filter->engine->clock != NULL)) return FILTER_BAD_DATA;
        return replay_inserts(filter, &rest);
    case EFFECT_REMOVE: return replay_remove(filter, &rest);
    case EFFECT_COMPACT:
        if (!filter->engine->compact || rest.left > 0) return FILTER_BAD_DATA;
        filter_compact(filter, NULL);
        return FILTER_OK;
    case EFFECT_CLEAR: return rest.left > 0 ? FILTER_BAD_DATA : filter_clear(filter, NULL);
    case EFFECT_EXCLUDE:
    case EFFECT_READMIT: return replay_exclusion(filter, &rest, type == EFFECT_EXCLUDE);
    default: return FILTER_BAD_DATA;
    }
}
