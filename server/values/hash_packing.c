#include "server/values/hash_packing.h"

#include <stdlib.h>

#include "server/base/memory.h"

enum {
    LARGEST_UNPACKED = 16 << 10,
    GATHERED = 4096,
    FIELD_COST = 128, /* Reaching a field takes as long as copying so many bytes. */
};

/* A long name or content. Its place in the output is kept, and is filled over several steps. */
struct gap {
    const char *bytes;
    size_t offset, size;
};

struct packer {
    struct list link;
    struct hash *hash;
    const struct list *next; /* The first field that it has not passed, or the list's head. */
    uint32_t epoch;          /* Fields of this epoch and later ones are not its own. */
    region_sink *sink;
    void *context;
    const struct field *open; /* The field that was packed last, while it has gaps. */
    struct gap gaps[2];
    size_t gap_count;
    size_t delivered, gathered;
    uint8_t bytes[GATHERED];
};

static size_t varint_size(uint64_t value) {
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

size_t field_packed_size(const struct field *field) {
    return varint_size(field->rank) + varint_size(field->node.key_len) + field->node.key_len +
           varint_size(field->content_len) + field->content_len;
}

static void deliver(struct packer *packer, const void *bytes, size_t size) {
    if (size > 0) packer->sink(packer->context, packer->delivered, bytes, size);
    packer->delivered += size;
}

static void deliver_gathered(struct packer *packer) {
    deliver(packer, packer->bytes, packer->gathered);
    packer->gathered = 0;
}

/* Delivers up to `most` bytes of each gap. */
static void fill_gaps(struct packer *packer, size_t most) {
    bool is_whole = true;
    for (struct gap *gap = packer->gaps; gap < packer->gaps + packer->gap_count; gap++) {
        size_t size = gap->size < most ? gap->size : most;
        if (size > 0) packer->sink(packer->context, gap->offset, (const void *)gap->bytes, size);
        *gap = (struct gap){gap->bytes + size, gap->offset + size, gap->size - size};
        is_whole &= gap->size == 0;
    }
    if (!is_whole) return;
    packer->open = NULL;
    packer->gap_count = 0;
}

static void put_bytes(struct packer *packer, const void *bytes, size_t size, bool may_wait) {
    if (size > GATHERED - packer->gathered) deliver_gathered(packer);
    if (size > GATHERED && may_wait) {
        packer->gaps[packer->gap_count++] = (struct gap){bytes, packer->delivered, size};
        packer->delivered += size;
        return;
    }
    if (size > GATHERED) {
        deliver(packer, bytes, size);
        return;
    }
    memcpy(packer->bytes + packer->gathered, bytes, size);
    packer->gathered += size;
}

static void put_varint(struct packer *packer, uint64_t value) {
    uint8_t bytes[VARINT_MAX_SIZE];
    struct encoder encoder = {bytes, 0};
    encode_varint(&encoder, value);
    put_bytes(packer, bytes, encoder.size, false);
}

static void pack_if_own(struct packer *packer, const struct field *field, bool may_wait) {
    if (field->epoch >= packer->epoch) return;
    put_varint(packer, field->rank);
    put_varint(packer, field->node.key_len);
    put_bytes(packer, field->bytes, field->node.key_len, may_wait);
    put_varint(packer, field->content_len);
    put_bytes(packer, field_content(field).data, field->content_len, may_wait);
}

void packers_will_lose(struct hash *hash, const struct field *field) {
    LIST_FOR_EACH(link, &hash->packers) {
        struct packer *packer = CONTAINER_OF(link, struct packer, link);
        if (packer->open == field) fill_gaps(packer, SIZE_MAX);
        if (packer->next == &hash->order || field->rank < field_at(packer->next)->rank) continue;
        pack_if_own(packer, field, false);
        if (packer->next == &field->order) packer->next = field->order.next;
    }
}

static size_t packed_size(const struct value *value) {
    return value->hash->packed_size > LARGEST_UNPACKED ? value->hash->packed_size : 0;
}

static struct packer *packer_begin(struct value *value, region_sink *sink, void *context) {
    struct packer *packer = memory_allocate(sizeof *packer);
    if (!packer) return NULL;
    struct hash *hash = packer->hash = value->hash;
    packer->next = hash->order.next;
    packer->epoch = ++hash->epoch;
    packer->sink = sink;
    packer->context = context;
    list_append(&hash->packers, &packer->link);
    return packer;
}

static bool packer_step(struct packer *packer, size_t budget) {
    if (packer->open) fill_gaps(packer, budget > 0 ? budget : 1);
    if (packer->open) return false;
    for (size_t spent = 0; packer->next != &packer->hash->order;) {
        if (spent > budget) return false;
        const struct field *field = field_at(packer->next);
        pack_if_own(packer, field, field_size(field) > budget);
        packer->next = field->order.next;
        spent += FIELD_COST + field_size(field);
        if (packer->gap_count > 0) {
            packer->open = field;
            return false;
        }
    }
    deliver_gathered(packer);
    return true;
}

static void packer_end(struct packer *packer) {
    list_remove(&packer->link);
    hash_free_if_unused(packer->hash);
    memory_free(packer);
}

const struct value_packing hash_packing = {packed_size, packer_begin, packer_step, packer_end};

struct packed_field {
    uint64_t rank;
    size_t offset; /* Of its name. */
};

static int by_rank(const void *a, const void *b) {
    uint64_t first = ((const struct packed_field *)a)->rank;
    uint64_t second = ((const struct packed_field *)b)->rank;
    return (first > second) - (first < second);
}

static enum value_status list_fields(const struct region *packed, struct buffer *fields) {
    struct decoder in = {packed->bytes, packed->size, false};
    bool is_sorted = true;
    for (uint64_t previous = 0; in.left > 0;) {
        struct packed_field field = {.rank = decode_varint(&in)};
        field.offset = packed->size - in.left;
        decode_sized(&in);
        decode_sized(&in);
        /* Ranks differ, which also refuses a large region of zeros at once. */
        if (in.failed || (fields->len > 0 && field.rank == previous)) return VALUE_BAD_DATA;
        is_sorted &= field.rank >= previous;
        previous = field.rank;
        buffer_append(fields, &field, sizeof field);
        if (fields->failed) return VALUE_NO_MEMORY;
    }
    size_t size = sizeof(struct packed_field);
    if (!is_sorted) qsort(fields->data, fields->len / size, size, by_rank);
    return VALUE_OK;
}

enum value_status hash_unpack(struct hash *hash, bool (*fill)(struct hash *, struct slice name,
                                                              struct slice content)) {
    const struct region *packed = &hash->packed;
    struct buffer list = EMPTY_BUFFER;
    enum value_status status = list_fields(packed, &list);
    const struct packed_field *fields = (const void *)list.data;
    for (size_t i = 0; status == VALUE_OK && i < list.len / sizeof *fields; i++) {
        size_t offset = fields[i].offset;
        struct decoder in = {packed->bytes + offset, packed->size - offset, false};
        struct slice name = decode_sized(&in);
        if (!fill(hash, name, decode_sized(&in))) status = VALUE_NO_MEMORY;
    }
    buffer_release(&list);
    return status;
}
