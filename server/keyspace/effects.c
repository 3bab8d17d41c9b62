/* Effects: how each change is written to the journal, and how it is replayed. */
#include "server/base/memory.h"
#include "server/keyspace/internal.h"

static void append_key(struct buffer *out, const struct entry *entry) {
    buffer_append_varint(out, entry->db);
    buffer_append_sized(out, entry_key(entry));
}

/* NULL if there is no journal. */
static struct buffer *begin(struct keyspace *keyspace, enum effect effect,
                            const struct entry *entry) {
    if (!keyspace->journal) return NULL;
    struct buffer *out = &keyspace->journal->batch;
    keyspace->journal->changes++;
    buffer_append_varint(out, effect);
    append_key(out, entry);
    return out;
}

/* XOR makes "never", the usual case, one byte. */
static void append_expiry(struct buffer *out, int64_t expires_ms) {
    buffer_append_varint(out, (uint64_t)(expires_ms ^ NO_EXPIRY));
}

static int64_t decode_expiry(struct decoder *in) {
    return (int64_t)decode_varint(in) ^ NO_EXPIRY;
}

void effect_put(struct keyspace *keyspace, struct entry *entry, bool blank) {
    struct buffer *out = begin(keyspace, EFFECT_PUT, entry);
    if (!out) return;
    append_expiry(out, entry->expires_ms);
    value_write(&entry->value, blank, out);
}

void effect_delete(struct keyspace *keyspace, const struct entry *entry) {
    begin(keyspace, EFFECT_DELETE, entry);
}

void effect_expiry(struct keyspace *keyspace, const struct entry *entry) {
    struct buffer *out = begin(keyspace, EFFECT_EXPIRY, entry);
    if (out) append_expiry(out, entry->expires_ms);
}

void effect_transfer(struct keyspace *keyspace, enum effect effect, const struct entry *from,
                     const struct entry *to) {
    struct buffer *out = begin(keyspace, effect, from);
    if (out) append_key(out, to);
}

void effect_flush(struct keyspace *keyspace, unsigned db) {
    if (!keyspace->journal) return;
    keyspace->journal->changes += keyspace->databases[db].keys.count;
    buffer_append_varint(&keyspace->journal->batch, EFFECT_FLUSH);
    buffer_append_varint(&keyspace->journal->batch, db);
}

/* The change is written before its size is known, so the size gets as many bytes as `most` would
 * need: a varint may be padded. */
uint8_t *keyspace_reserve_change(struct keyspace *keyspace, struct entry *entry, size_t most) {
    if (!keyspace->journal) {
        watch_disturb(keyspace, entry);
        return NULL;
    }
    struct buffer *out = &keyspace->journal->batch;
    size_t head_size = 1 + 3 * VARINT_MAX_SIZE + entry->node.key_len;
    struct encoder head = {(uint8_t *)buffer_reserve(out, head_size + most), 0};
    if (!head.out) {
        watch_disturb(keyspace, entry);
        return NULL;
    }
    encode_varint(&head, EFFECT_CHANGE);
    encode_varint(&head, entry->db);
    encode_varint(&head, entry->node.key_len);
    encode_bytes(&head, entry->key, entry->node.key_len);
    keyspace->change.size_at = out->len + head.size;
    encode_varint(&head, most);
    keyspace->change.bytes_at = out->len + head.size;
    return head.out + head.size;
}

void keyspace_commit_change(struct keyspace *keyspace, struct entry *entry, size_t size,
                            size_t changes) {
    struct buffer *out = &keyspace->journal->batch;
    out->len = keyspace->change.bytes_at + size;
    for (size_t at = keyspace->change.size_at; at < keyspace->change.bytes_at; at++, size >>= 7)
        out->data[at] = (char)((size & 0x7f) | (at + 1 < keyspace->change.bytes_at ? 0x80 : 0));
    keyspace->journal->changes += changes;
    watch_disturb(keyspace, entry);
}

static enum value_status memory_status(bool succeeded) {
    return succeeded ? VALUE_OK : VALUE_NO_MEMORY;
}

static bool decode_database(const struct keyspace *keyspace, struct decoder *in, unsigned *db) {
    uint64_t number = decode_varint(in);
    *db = (unsigned)number;
    return !in->failed && number < keyspace->database_count;
}

static enum value_status replay_put(struct keyspace *keyspace, unsigned db, struct slice key,
                                    struct decoder *in) {
    int64_t expires_ms = decode_expiry(in);
    struct value value;
    enum value_status status = value_read(in, keyspace->find_type, &value);
    if (status != VALUE_OK) return status;
    return memory_status(keyspace_put(keyspace, db, key, value, expires_ms, false) != NULL);
}

static enum value_status replay_transfer(struct keyspace *keyspace, enum effect effect,
                                         struct entry *entry, struct decoder *in) {
    unsigned db;
    if (!decode_database(keyspace, in, &db)) return VALUE_NO_DATABASE;
    struct slice key = decode_sized(in);
    if (in->failed || keyspace_peek(keyspace, db, key) == entry) return VALUE_BAD_DATA;
    return memory_status(effect == EFFECT_MOVE ? keyspace_move(keyspace, entry, db, key)
                                               : keyspace_copy(keyspace, entry, db, key));
}

static enum value_status replay_change(struct keyspace *keyspace, struct entry *entry,
                                       struct decoder *in) {
    struct decoder change = decoder_of(decode_sized(in));
    if (in->failed) return VALUE_BAD_DATA;
    keyspace_will_change(keyspace, entry);
    watch_disturb(keyspace, entry);
    return entry->value.type->replay(keyspace, entry, &change);
}

static enum value_status replay_effect(struct keyspace *keyspace, struct decoder *in) {
    enum effect effect = (enum effect)decode_uint(in, 1);
    unsigned db;
    if (!decode_database(keyspace, in, &db)) return VALUE_NO_DATABASE;
    if (effect == EFFECT_FLUSH) {
        keyspace_flush(keyspace, db);
        return VALUE_OK;
    }
    struct slice key = decode_sized(in);
    if (in->failed) return VALUE_BAD_DATA;
    if (effect == EFFECT_PUT) return replay_put(keyspace, db, key, in);
    struct entry *entry = keyspace_peek(keyspace, db, key);
    if (!entry) return VALUE_BAD_DATA;
    switch (effect) {
    case EFFECT_DELETE: keyspace_delete(keyspace, entry); return VALUE_OK;
    case EFFECT_EXPIRY:
        return memory_status(keyspace_set_expiry(keyspace, entry, decode_expiry(in)));
    case EFFECT_MOVE:
    case EFFECT_COPY: return replay_transfer(keyspace, effect, entry, in);
    case EFFECT_CHANGE: return replay_change(keyspace, entry, in);
    default: return VALUE_BAD_DATA;
    }
}

enum value_status keyspace_replay(struct keyspace *keyspace, struct slice batch) {
    struct journal *journal = keyspace_set_journal(keyspace, NULL);
    struct decoder in = decoder_of(batch);
    enum value_status status = VALUE_OK;
    size_t applied = 0;
    memory_suspend_limit();
    while (status == VALUE_OK && in.left > 0) {
        status = replay_effect(keyspace, &in);
        if (in.failed) status = VALUE_BAD_DATA;
        if (status != VALUE_OK) break;
        applied = batch.len - in.left;
        if (journal) journal->changes++;
    }
    memory_resume_limit();
    if (journal) buffer_append(&journal->batch, batch.data, applied);
    keyspace_set_journal(keyspace, journal);
    return status;
}
