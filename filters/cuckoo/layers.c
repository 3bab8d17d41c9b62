/* A cuckoo filter's memory and its stored header. */
#include "filters/cuckoo/cuckoo.h"

enum { FORMAT_VERSION = 1 };

bool cuckoo_growth_is_valid(const struct growth *growth) {
    return growth->capacity <= CUCKOO_MAX_CAPACITY && growth->error_rate >= CUCKOO_MIN_ERROR_RATE;
}

struct cuckoo *cuckoo_new(const struct cuckoo_settings *settings, struct filter_mem *mem) {
    struct cuckoo *cuckoo = mem->allocate(mem, sizeof *cuckoo);
    if (!cuckoo) return NULL;
    cuckoo->base.engine = &cuckoo_engine;
    cuckoo->base.mem = mem;
    cuckoo->base.hash_size = hash_size_for_rate(settings->growth.error_rate);
    cuckoo->settings = *settings;
    return cuckoo;
}

static void layer_destroy(struct cuckoo_layer *layer, struct filter_mem *mem) {
    region_release(&layer->table.slots, mem);
    repeats_destroy(&layer->repeats, mem);
}

void cuckoo_destroy(struct filter *filter) {
    struct cuckoo *cuckoo = (struct cuckoo *)filter;
    struct filter_mem *mem = filter->mem;
    for (size_t i = 0; i < cuckoo->layer_count; i++) layer_destroy(&cuckoo->layers[i], mem);
    mem->release(mem, cuckoo->layers, cuckoo->layer_room * sizeof *cuckoo->layers);
    mem->release(mem, cuckoo, sizeof *cuckoo);
}

static bool make_room_for_layer(struct cuckoo *cuckoo) {
    if (cuckoo->layer_count < cuckoo->layer_room) return true;
    struct filter_mem *mem = cuckoo->base.mem;
    size_t size = cuckoo->layer_room * sizeof *cuckoo->layers;
    struct cuckoo_layer *layers =
        size ? mem->resize(mem, cuckoo->layers, size, size + sizeof *layers)
             : mem->allocate(mem, sizeof *layers);
    if (!layers) return false;
    cuckoo->layers = layers;
    cuckoo->layer_room++;
    return true;
}

bool cuckoo_append_layer(struct cuckoo *cuckoo, struct cuckoo_shape table,
                         struct repeats_shape repeats) {
    struct filter_mem *mem = cuckoo->base.mem;
    struct cuckoo_layer layer = {0};
    if (!cuckoo_table_create(&layer.table, table, mem) ||
        !repeats_create(&layer.repeats, repeats, table, mem) || !make_room_for_layer(cuckoo)) {
        layer_destroy(&layer, mem);
        return false;
    }
    cuckoo->layers[cuckoo->layer_count++] = layer;
    return true;
}

void cuckoo_drop_layer(struct cuckoo *cuckoo, size_t index) {
    struct cuckoo_layer *layer = &cuckoo->layers[index];
    layer_destroy(layer, cuckoo->base.mem);
    memmove(layer, layer + 1, (--cuckoo->layer_count - index) * sizeof *layer);
    cuckoo->base.generation++;
}

void cuckoo_encode(const struct filter *filter, struct encoder *header) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    encode_uint(header, FORMAT_VERSION, 1);
    growth_encode(&cuckoo->settings.growth, header);
    encode_uint(header, cuckoo->settings.bucket_size, 4);
    encode_uint(header, cuckoo->settings.max_iterations, 4);
    encode_uint(header, cuckoo->items, 8);
    encode_uint(header, cuckoo->deletes, 8);
    encode_uint(header, cuckoo->layer_count, 1);
    for (size_t i = 0; i < cuckoo->layer_count; i++) {
        const struct cuckoo_layer *layer = &cuckoo->layers[i];
        encode_uint(header, layer->table.shape.capacity, 8);
        encode_uint(header, layer->table.shape.half, 4);
        encode_uint(header, layer->table.shape.bits, 1);
        encode_uint(header, layer->used, 8);
        encode_uint(header, layer->swept, 8);
        encode_uint(header, layer->repeats.shape.first_entries, 4);
        encode_uint(header, layer->repeats.shape.segments, 1);
        encode_uint(header, layer->repeats.shape.dense, 1);
    }
}

struct stored_layer {
    struct cuckoo_shape table;
    struct repeats_shape repeats;
    uint64_t used, swept;
};

static bool decode_layer(struct decoder *header, struct stored_layer *layer) {
    layer->table.capacity = decode_uint(header, 8);
    layer->table.half = (uint32_t)decode_uint(header, 4);
    layer->table.bits = (uint8_t)decode_uint(header, 1);
    layer->used = decode_uint(header, 8);
    layer->swept = decode_uint(header, 8);
    layer->repeats.first_entries = (uint32_t)decode_uint(header, 4);
    layer->repeats.segments = (uint8_t)decode_uint(header, 1);
    uint64_t dense = decode_uint(header, 1);
    layer->repeats.dense = dense;
    return !header->failed && dense <= 1 && cuckoo_shape_is_valid(layer->table) &&
           repeats_shape_is_valid(layer->repeats, layer->table) &&
           layer->used <= layer->table.capacity && layer->swept <= cuckoo_shape_bytes(layer->table);
}

enum filter_status cuckoo_decode(struct decoder *header, struct filter_mem *mem,
                                 struct filter **out) {
    if (decode_uint(header, 1) != FORMAT_VERSION) return FILTER_BAD_DATA;
    struct cuckoo_settings settings = {.growth = growth_decode(header)};
    if (!cuckoo_growth_is_valid(&settings.growth)) return FILTER_BAD_DATA;
    settings.bucket_size = (uint32_t)decode_uint(header, 4);
    settings.max_iterations = (uint32_t)decode_uint(header, 4);
    uint64_t items = decode_uint(header, 8), deletes = decode_uint(header, 8);
    size_t count = decode_uint(header, 1);
    if (count == 0 || count > CUCKOO_MAX_LAYERS || (items | deletes) > INT64_MAX / 2)
        return FILTER_BAD_DATA;
    struct stored_layer stored[CUCKOO_MAX_LAYERS];
    for (size_t i = 0; i < count; i++)
        if (!decode_layer(header, &stored[i])) return FILTER_BAD_DATA;

    struct cuckoo *cuckoo = cuckoo_new(&settings, mem);
    if (!cuckoo) return FILTER_NO_MEMORY;
    cuckoo->items = items;
    cuckoo->deletes = deletes;
    for (size_t i = 0; i < count; i++) {
        if (!cuckoo_append_layer(cuckoo, stored[i].table, stored[i].repeats))
            return engine_hand_over(&cuckoo->base, FILTER_NO_MEMORY, out);
        cuckoo->layers[i].used = stored[i].used;
        cuckoo->layers[i].swept = stored[i].swept;
    }
    return engine_hand_over(&cuckoo->base, FILTER_OK, out);
}
