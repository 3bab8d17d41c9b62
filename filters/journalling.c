#include "filters/journalling.h"

#include "filters/bloom/window.h"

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
    struct encoder effect = {journal->reserve(journal, 1 + EFFECT_AGE_SIZE + count * hash_size), 0};
    if (!effect.out) return;
    encode_uint(&effect, is_window(filter) ? EFFECT_INSERT_AT : EFFECT_INSERT, 1);
    if (is_window(filter)) encode_uint(&effect, window_insert_age(filter), EFFECT_AGE_SIZE);
    uint8_t *out = effect.out + effect.size;
    size_t changes = hash_size == 8 ? pack_changes(out, hashes, outcomes, count, 8)
                                    : pack_changes(out, hashes, outcomes, count, 16);
    if (changes > 0) journal->commit(journal, effect.size + changes * hash_size, changes);
}
