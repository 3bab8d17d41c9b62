#include "server/storage/snapshot/encoder.h"

#include "server/base/memory.h"
#include "server/storage/format.h"

enum {
    WHOLE_VALUE_LIMIT = 16 << 10, /* Copying this much at once is cheaper than a capture. */
    KEYS_PER_STEP = 32,
    BYTES_PER_STEP = 64 << 10,
    PAGE = 4096,
    PIECE_HEADER_LIMIT = 1 + 4 * VARINT_MAX_SIZE,
};

struct open_region {
    struct open_value *value;
    struct region_capture *capture; /* NULL when there is nothing more to deliver. */
};

/* A large value whose regions are still being captured. */
struct open_value {
    struct list link;
    struct snapshot_encoder *encoder;
    uint64_t id, piece_bytes;
    size_t region_count, next_region;
    struct open_region regions[];
};

static void end_item(struct snapshot_encoder *encoder) {
    if (encoder->block.len >= SNAPSHOT_BLOCK_SIZE && !encoder->block.failed) encoder->emit(encoder);
}

static void write_piece(struct open_region *region, size_t offset, const uint8_t *bytes,
                        size_t size) {
    struct open_value *value = region->value;
    struct buffer *block = &value->encoder->block;
    struct encoder piece = {(uint8_t *)buffer_reserve(block, PIECE_HEADER_LIMIT + size), 0};
    if (!piece.out) return;
    encode_uint(&piece, ITEM_PIECE, 1);
    encode_varint(&piece, value->id);
    encode_varint(&piece, (uint64_t)(region - value->regions));
    encode_varint(&piece, offset);
    encode_varint(&piece, size);
    encode_bytes(&piece, bytes, size);
    block->len += piece.size;
    value->piece_bytes += size;
    end_item(value->encoder);
}

static void receive_bytes(void *context, size_t offset, const uint8_t *bytes, size_t size) {
    struct open_region *region = context;
    const struct buffer *block = &region->value->encoder->block;
    for (size_t at = 0, share; at < size && !block->failed; at += share) {
        share = PAGE - (offset + at) % PAGE;
        if (share > size - at) share = size - at;
        if (!region_bytes_are_zero(bytes + at, share))
            write_piece(region, offset + at, bytes + at, share);
    }
}

static void write_key(struct buffer *block, uint8_t item, const struct entry *entry) {
    bool expires = entry->expires_ms != NO_EXPIRY;
    if (expires) item |= ITEM_EXPIRES;
    buffer_append(block, &item, 1);
    buffer_append_varint(block, entry->db);
    if (expires) buffer_append(block, &entry->expires_ms, sizeof entry->expires_ms);
    buffer_append_sized(block, entry_key(entry));
}

static void write_opening(struct buffer *block, const struct entry *entry, uint64_t id) {
    struct buffer header = EMPTY_BUFFER;
    entry->value.type->encode(&entry->value, &header);
    write_key(block, ITEM_OPEN, entry);
    buffer_append_varint(block, id);
    buffer_append_varint(block, entry->value.type->id);
    buffer_append_sized(block, buffer_slice(&header));
    block->failed |= header.failed;
    buffer_release(&header);
}

static bool open_value(struct snapshot_encoder *encoder, struct entry *entry) {
    const struct value_type *type = entry->value.type;
    size_t count = type->region_count(&entry->value);
    struct open_value *value = memory_allocate(sizeof *value + count * sizeof *value->regions);
    if (!value) return false;
    value->encoder = encoder;
    value->id = encoder->values_opened++;
    value->region_count = count;
    list_append(&encoder->open_values, &value->link);
    write_opening(&encoder->block, entry, value->id);
    for (size_t i = 0; i < count; i++) {
        struct region *region = type->region(&entry->value, i);
        if (region->size == 0) continue;
        struct open_region *open = &value->regions[i];
        open->value = value;
        open->capture = region_capture_begin(region, memory_for_work(), receive_bytes, open);
        if (!open->capture) return false;
    }
    return true;
}

static bool is_small(struct value *value) {
    size_t size = 0, count = value->type->region_count(value);
    for (size_t i = 0; i < count; i++) size += value->type->region(value, i)->size;
    return size <= WHOLE_VALUE_LIMIT;
}

static void visit_entry(void *context, struct entry *entry) {
    struct snapshot_encoder *encoder = context;
    if (encoder->block.failed) return;
    if (is_small(&entry->value)) {
        write_key(&encoder->block, ITEM_WHOLE, entry);
        value_write(&entry->value, false, &encoder->block);
    } else if (!open_value(encoder, entry)) {
        encoder->block.failed = true;
    }
    encoder->keys++;
    end_item(encoder);
}

static void drop_value(struct open_value *value) {
    for (size_t i = 0; i < value->region_count; i++)
        if (value->regions[i].capture) region_capture_end(value->regions[i].capture);
    list_remove(&value->link);
    memory_free(value);
}

static void step_value(struct snapshot_encoder *encoder, struct open_value *value) {
    if (value->next_region < value->region_count) {
        struct open_region *region = &value->regions[value->next_region];
        if (region->capture && !region_capture_step(region->capture, BYTES_PER_STEP)) return;
        if (region->capture) region_capture_end(region->capture);
        region->capture = NULL;
        value->next_region++;
        return;
    }
    buffer_append(&encoder->block, &(uint8_t){ITEM_CLOSE}, 1);
    buffer_append_varint(&encoder->block, value->id);
    buffer_append_varint(&encoder->block, value->piece_bytes);
    drop_value(value);
    end_item(encoder);
}

void snapshot_encoder_start(struct snapshot_encoder *encoder, struct keyspace *keyspace,
                            void (*emit)(struct snapshot_encoder *encoder)) {
    *encoder = (struct snapshot_encoder){
        .emit = emit, .block = EMPTY_BUFFER, .keyspace = keyspace, .walking = true};
    list_init(&encoder->open_values);
    keyspace_walk_begin(keyspace, visit_entry, encoder);
}

bool snapshot_encoder_step(struct snapshot_encoder *encoder) {
    if (!list_is_empty(&encoder->open_values)) {
        step_value(encoder, CONTAINER_OF(encoder->open_values.next, struct open_value, link));
        return false;
    }
    if (encoder->walking) {
        encoder->walking = !keyspace_walk_step(encoder->keyspace, KEYS_PER_STEP);
        return false;
    }
    if (encoder->block.len > 0 && !encoder->block.failed) encoder->emit(encoder);
    return true;
}

void snapshot_encoder_stop(struct snapshot_encoder *encoder) {
    if (!encoder->keyspace) return;
    if (encoder->walking) keyspace_walk_abandon(encoder->keyspace);
    LIST_FOR_EACH(link, &encoder->open_values) {
        drop_value(CONTAINER_OF(link, struct open_value, link));
    }
    buffer_release(&encoder->block);
    encoder->keyspace = NULL;
}
