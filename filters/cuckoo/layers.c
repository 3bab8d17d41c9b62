/* A cuckoo filter's memory and its stored header. */
#include "filters/cuckoo/cuckoo.h"

enum { FORMAT_VERSION = 1 };

bool cuckoo_params_are_valid(const struct filter_params *params) {
    return params->capacity > 0 && params->capacity <= CUCKOO_MAX_CAPACITY &&
           params->error_rate >= CUCKOO_MIN_ERROR_RATE && params->error_rate < 1 &&
           params->expansion <= FILTER_MAX_EXPANSION && params->window_ms == 0;
}

struct cuckoo *cuckoo_new(const struct filter_params *params, struct filter_mem *mem) {
    struct cuckoo *cuckoo = mem->allocate(mem, sizeof *cuckoo);
    if (!cuckoo) return NULL;
    cuckoo->base.engine = &cuckoo_engine;
    cuckoo->base.mem = mem;
    cuckoo->base.hash_size = hash_size_for_rate(params->error_rate);
    cuckoo->params = *params;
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
    encode_uint(header, cuckoo->params.capacity, 8);
    encode_double(header, cuckoo->params.error_rate);
    encode_uint(header, cuckoo->params.seed, 8);
    encode_uint(header, cuckoo->params.expansion, 4);
    encode_uint(header, cuckoo->params.nonscaling, 1);
    encode_uint(header, cuckoo->params.bucket_size, 4);
    encode_uint(header, cuckoo->params.max_iterations, 4);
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

static bool decode_flag(struct decoder *header) {
    uint64_t flag = decode_uint(header, 1);
    if (flag > 1) header->failed = true;
    return flag == 1;
}

static bool decode_params(struct decoder *header, struct filter_params *params) {
    *params = (struct filter_params){.kind = FILTER_CUCKOO, .layout = FILTER_NATIVE};
    params->capacity = decode_uint(header, 8);
    params->error_rate = decode_double(header);
    params->seed = decode_uint(header, 8);
    params->expansion = (uint32_t)decode_uint(header, 4);
    params->nonscaling = decode_flag(header);
    params->bucket_size = (uint32_t)decode_uint(header, 4);
    params->max_iterations = (uint32_t)decode_uint(header, 4);
    return cuckoo_params_are_valid(params);
}

static bool decode_layer(struct decoder *header, struct stored_layer *layer) {
    layer->table.capacity = decode_uint(header, 8);
    layer->table.half = (uint32_t)decode_uint(header, 4);
    layer->table.bits = (uint8_t)decode_uint(header, 1);
    layer->used = decode_uint(header, 8);
    layer->swept = decode_uint(header, 8);
    layer->repeats.first_entries = (uint32_t)decode_uint(header, 4);
    layer->repeats.segments = (uint8_t)decode_uint(header, 1);
    layer->repeats.dense = decode_flag(header);
    return !header->failed && cuckoo_shape_is_valid(layer->table) &&
           repeats_shape_is_valid(layer->repeats, layer->table) &&
           layer->used <= layer->table.capacity && layer->swept <= cuckoo_shape_bytes(layer->table);
}

enum filter_status cuckoo_decode(struct decoder *header, struct filter_mem *mem,
                                 struct filter **out) {
    *out = NULL;
    struct filter_params params;
    if (decode_uint(header, 1) != FORMAT_VERSION || !decode_params(header, &params))
        return FILTER_BAD_DATA;
    uint64_t items = decode_uint(header, 8), deletes = decode_uint(header, 8);
    size_t count = decode_uint(header, 1);
    if (count == 0 || count > CUCKOO_MAX_LAYERS || (items | deletes) > INT64_MAX / 2)
        return FILTER_BAD_DATA;
    struct stored_layer stored[CUCKOO_MAX_LAYERS];
    for (size_t i = 0; i < count; i++)
        if (!decode_layer(header, &stored[i])) return FILTER_BAD_DATA;

    struct cuckoo *cuckoo = cuckoo_new(&params, mem);
    if (!cuckoo) return FILTER_NO_MEMORY;
    cuckoo->items = items;
    cuckoo->deletes = deletes;
    for (size_t i = 0; i < count; i++) {
        if (!cuckoo_append_layer(cuckoo, stored[i].table, stored[i].repeats)) {
            cuckoo_destroy(&cuckoo->base);
            return FILTER_NO_MEMORY;
        }
        cuckoo->layers[i].used = stored[i].used;
        cuckoo->layers[i].swept = stored[i].swept;
    }
    *out = &cuckoo->base;
    return FILTER_OK;
}
