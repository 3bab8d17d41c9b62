#include "server/storage/snapshot/encoder.h"

#include "server/base/memory.h"
#include "server/keyspace/capture.h"
#include "server/storage/format.h"

enum {
    WHOLE_VALUE_LIMIT = 16 << 10, /* Copying this much at once is cheaper than a capture. */
    KEYS_PER_STEP = 32,
    BYTES_PER_STEP = 64 << 10,
    PAGE = 4096,
    PIECE_HEADER_LIMIT = 1 + 4 * VARINT_MAX_SIZE,
};

/* A large value whose regions are still being captured. */
struct open_value {
    struct list link;
    struct snapshot_encoder *encoder;
    uint64_t id, piece_bytes;
    struct value_capture *capture;
};

static void end_item(struct snapshot_encoder *encoder) {
    if (encoder->block.len >= SNAPSHOT_BLOCK_SIZE && !encoder->block.failed) encoder->emit(encoder);
}

static void write_piece(struct open_value *value, size_t region, size_t offset,
                        const uint8_t *bytes, size_t size) {
    struct buffer *block = &value->encoder->block;
    struct encoder piece = {(uint8_t *)buffer_reserve(block, PIECE_HEADER_LIMIT + size), 0};
    if (!piece.out) return;
    encode_uint(&piece, ITEM_PIECE, 1);
    encode_varint(&piece, value->id);
    encode_varint(&piece, region);
    encode_varint(&piece, offset);
    encode_varint(&piece, size);
    encode_bytes(&piece, bytes, size);
    block->len += piece.size;
    value->piece_bytes += size;
    end_item(value->encoder);
}

static void receive_bytes(void *context, size_t region, size_t offset, const uint8_t *bytes,
                          size_t size) {
    struct open_value *value = context;
    const struct buffer *block = &value->encoder->block;
    for (size_t at = 0, share; at < size && !block->failed; at += share) {
        share = PAGE - (offset + at) % PAGE;
        if (share > size - at) share = size - at;
        if (!region_bytes_are_zero(bytes + at, share))
            write_piece(value, region, offset + at, bytes + at, share);
    }
}

static void write_key(struct buffer *block, uint8_t item, unsigned db, const struct entry *entry) {
    bool expires = entry->expires_ms != NO_EXPIRY;
    if (expires) item |= ITEM_EXPIRES;
    buffer_append(block, &item, 1);
    buffer_append_varint(block, db);
    if (expires) buffer_append(block, &entry->expires_ms, sizeof entry->expires_ms);
    buffer_append_sized(block, entry_key(entry));
}

static void write_opening(struct buffer *block, unsigned db, const struct entry *entry,
                          uint64_t id) {
    struct buffer header = EMPTY_BUFFER;
    entry->value.type->encode(&entry->value, &header);
    write_key(block, ITEM_OPEN, db, entry);
    buffer_append_varint(block, id);
    buffer_append_varint(block, entry->value.type->id);
    buffer_append_sized(block, buffer_slice(&header));
    block->failed |= header.failed;
    buffer_release(&header);
}

static bool open_value(struct snapshot_encoder *encoder, unsigned db, struct entry *entry) {
    struct open_value *value = memory_allocate(sizeof *value);
    if (!value) return false;
    value->encoder = encoder;
    value->id = encoder->values_opened++;
    list_append(&encoder->open_values, &value->link);
    write_opening(&encoder->block, db, entry, value->id);
    value->capture = value_capture_begin(&entry->value, receive_bytes, value);
    return value->capture != NULL;
}

static void visit_entry(void *context, unsigned db, struct entry *entry) {
    struct snapshot_encoder *encoder = context;
    if (encoder->block.failed) return;
    if (value_stored_size(&entry->value) <= WHOLE_VALUE_LIMIT) {
        write_key(&encoder->block, ITEM_WHOLE, db, entry);
        value_write(&entry->value, false, &encoder->block);
    } else if (!open_value(encoder, db, entry)) {
        encoder->block.failed = true;
    }
    encoder->keys++;
    end_item(encoder);
}

static void drop_value(struct open_value *value) {
    value_capture_end(value->capture);
    list_remove(&value->link);
    memory_free(value);
}

static void step_value(struct snapshot_encoder *encoder, struct open_value *value) {
    if (value->capture && !value_capture_step(value->capture, BYTES_PER_STEP)) return;
    buffer_append(&encoder->block, &(uint8_t){ITEM_CLOSE}, 1);
    buffer_append_varint(&encoder->block, value->id);
    buffer_append_varint(&encoder->block, value->piece_bytes);
    drop_value(value);
    end_item(encoder);
}

void snapshot_encoder_start(struct snapshot_encoder *encoder, struct keyspace *keyspace,
                            void (*emit)(struct snapshot_encoder *encoder)) {
    *encoder = (struct snapshot_encoder){.emit = emit, .block = EMPTY_BUFFER, .keyspace = keyspace};
    list_init(&encoder->open_values);
    encoder->walk = keyspace_walk_begin(keyspace, WALK_EVERY_DATABASE, visit_entry, encoder);
    encoder->block.failed = !encoder->walk;
}

bool snapshot_encoder_step(struct snapshot_encoder *encoder) {
    if (!list_is_empty(&encoder->open_values)) {
        step_value(encoder, CONTAINER_OF(encoder->open_values.next, struct open_value, link));
        return false;
    }
    if (encoder->walk) {
        if (!keyspace_walk_step(encoder->walk, KEYS_PER_STEP)) return false;
        keyspace_walk_end(encoder->walk);
        encoder->walk = NULL;
        return false;
    }
    if (encoder->block.len > 0 && !encoder->block.failed) encoder->emit(encoder);
    return true;
}

void snapshot_encoder_stop(struct snapshot_encoder *encoder) {
    if (!encoder->keyspace) return;
    keyspace_walk_end(encoder->walk);
    LIST_FOR_EACH(link, &encoder->open_values) {
        drop_value(CONTAINER_OF(link, struct open_value, link));
    }
    buffer_release(&encoder->block);
    encoder->keyspace = NULL;
}
