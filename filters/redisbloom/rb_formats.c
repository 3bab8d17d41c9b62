/* The two ways in which RedisBloom writes a filter down: SCANDUMP headers and module values. */
#include "filters/redisbloom/layout.h"

enum { DEFAULT_EXPANSION = 2 };
/* The encodings in which a field first appeared. */
enum { SINCE_BITS = 1, SINCE_FLAGS = 2, SINCE_EXPANSION = 4, SINCE_CUCKOO_HASH = 4 };

/* Small blocks are zeroed as they are allocated, so a 38-byte header may ask for only so many. */
#define MOST_ZEROED_AT_ONCE ((uint64_t)256 << 20)

/* A layer as written down, not yet trusted. */
struct layer_record {
    uint64_t size, bits, count, probes, capacity, exponent;
    double error, bits_per_item;
};

/* Hands a finished filter to the caller, or destroys an unfinished one. */
static enum filter_status conclude(struct filter *filter, enum filter_status status,
                                   struct filter **out) {
    if (status != FILTER_OK) filter->engine->destroy(filter);
    *out = status == FILTER_OK ? filter : NULL;
    return status;
}

static bool layer_is_valid(const struct layer_record *layer) {
    return layer->error > 0 && layer->error < 1 && layer->size > 0 &&
           layer->size <= UINT64_MAX / 8 && layer->bits == layer->size * 8 &&
           layer->exponent < 64 && UINT64_C(1) << layer->exponent <= layer->bits &&
           layer->probes >= 1 && layer->probes <= RB_MAX_PROBES &&
           (double)layer->probes == rb_bloom_probes_for(layer->bits_per_item);
}

static enum filter_status append_layer(struct rb_bloom *bloom, const struct layer_record *record) {
    struct rb_layer layer = {.capacity = record->capacity,
                             .count = record->count,
                             .error = record->error,
                             .bits_per_item = record->bits_per_item,
                             .probes = record->probes,
                             .exponent = record->exponent};
    if (!layer_is_valid(record)) return FILTER_BAD_DATA;
    return rb_bloom_append(bloom, layer, record->size) ? FILTER_OK : FILTER_NO_MEMORY;
}

static bool chain_is_valid(uint64_t layers, uint64_t flags, uint64_t expansion) {
    return layers >= 1 && layers <= RB_MAX_LAYERS && flags <= RB_ALL_FLAGS &&
           expansion <= UINT32_MAX;
}

void rb_bloom_encode(const struct filter *filter, struct encoder *header) {
    const struct rb_bloom *bloom = (const struct rb_bloom *)filter;
    encode_uint(header, bloom->total, 8);
    encode_uint(header, bloom->layer_count, 4);
    encode_uint(header, bloom->flags, 4);
    encode_uint(header, bloom->expansion, 4);
    for (uint32_t i = 0; i < bloom->layer_count; i++) {
        const struct rb_layer *layer = &bloom->layers[i];
        encode_uint(header, layer->bits.size, 8);
        encode_uint(header, layer->bits.size * 8, 8);
        encode_uint(header, layer->count, 8);
        encode_double(header, layer->error);
        encode_double(header, layer->bits_per_item);
        encode_uint(header, layer->probes, 4);
        encode_uint(header, layer->capacity, 8);
        encode_uint(header, layer->exponent, 1);
    }
}

static struct layer_record decode_layer(struct decoder *header) {
    struct layer_record layer;
    layer.size = decode_uint(header, 8);
    layer.bits = decode_uint(header, 8);
    layer.count = decode_uint(header, 8);
    layer.error = decode_double(header);
    layer.bits_per_item = decode_double(header);
    layer.probes = decode_uint(header, 4);
    layer.capacity = decode_uint(header, 8);
    layer.exponent = decode_uint(header, 1);
    return layer;
}

/* A client's header must also end with its layers, and their counts must add up. */
static enum filter_status decode_bloom(struct decoder *header, bool from_client,
                                       struct filter_mem *mem, struct filter **out) {
    uint64_t total = decode_uint(header, 8), layers = decode_uint(header, 4);
    uint64_t flags = decode_uint(header, 4), expansion = decode_uint(header, 4), counted = 0;
    if (header->failed || !chain_is_valid(layers, flags, expansion)) return FILTER_BAD_DATA;
    struct decoder ahead = *header;
    for (uint64_t i = 0; i < layers; i++) {
        struct layer_record layer = decode_layer(&ahead);
        if (ahead.failed || !layer_is_valid(&layer)) return FILTER_BAD_DATA;
        counted += layer.count;
    }
    if (from_client && (ahead.left > 0 || counted != total)) return FILTER_BAD_DATA;

    struct rb_bloom *bloom = rb_bloom_new(mem, flags, expansion);
    if (!bloom) return FILTER_NO_MEMORY;
    bloom->total = total;
    enum filter_status status = FILTER_OK;
    while (status == FILTER_OK && bloom->layer_count < layers) {
        struct layer_record layer = decode_layer(header);
        status = append_layer(bloom, &layer);
    }
    return conclude(&bloom->base, status, out);
}

enum filter_status rb_bloom_decode(struct decoder *header, struct filter_mem *mem,
                                   struct filter **out) {
    return decode_bloom(header, false, mem, out);
}

static enum filter_status read_layer(struct rb_bloom *bloom, unsigned encoding,
                                     struct module_source *source) {
    struct layer_record record = {0};
    record.capacity = source->read_uint(source);
    record.error = source->read_double(source);
    record.probes = source->read_uint(source);
    record.bits_per_item = source->read_double(source);
    if (encoding >= SINCE_BITS) {
        record.bits = source->read_uint(source);
        record.exponent = source->read_uint(source);
    } else {
        double bits = (double)record.capacity * record.bits_per_item;
        record.bits = bits >= 0 && bits < 0x1p63 ? (uint64_t)bits : 0;
    }
    record.size = source->open_string(source);
    /* Before 2.2, RedisBloom left this field of a power-of-two layer at 0. */
    if (record.bits == 0 && record.exponent > 0) record.bits = record.size * 8;
    enum filter_status status = append_layer(bloom, &record);
    if (status != FILTER_OK) return status;
    struct rb_layer *layer = &bloom->layers[bloom->layer_count - 1];
    source->read_string(source, layer->bits.bytes);
    layer->count = source->read_uint(source);
    return source->failed ? FILTER_BAD_DATA : FILTER_OK;
}

static enum filter_status read_bloom(unsigned encoding, struct module_source *source,
                                     struct filter_mem *mem, struct filter **out) {
    uint64_t total = source->read_uint(source), layers = source->read_uint(source);
    uint64_t flags = encoding >= SINCE_FLAGS ? source->read_uint(source) : 0;
    uint64_t expansion =
        encoding >= SINCE_EXPANSION ? source->read_uint(source) : DEFAULT_EXPANSION;
    if (source->failed || !chain_is_valid(layers, flags, expansion)) return FILTER_BAD_DATA;
    struct rb_bloom *bloom = rb_bloom_new(mem, flags, expansion);
    if (!bloom) return FILTER_NO_MEMORY;
    bloom->total = total;
    enum filter_status status = FILTER_OK;
    while (status == FILTER_OK && bloom->layer_count < layers)
        status = read_layer(bloom, encoding, source);
    if (status == FILTER_OK && !bloom->base.engine->seal(&bloom->base)) status = FILTER_BAD_DATA;
    return conclude(&bloom->base, status, out);
}

static void write_bloom(const struct rb_bloom *bloom, struct module_sink *sink) {
    sink->write_uint(sink, bloom->total);
    sink->write_uint(sink, bloom->layer_count);
    sink->write_uint(sink, bloom->flags);
    sink->write_uint(sink, bloom->expansion);
    for (uint32_t i = 0; i < bloom->layer_count; i++) {
        const struct rb_layer *layer = &bloom->layers[i];
        sink->write_uint(sink, layer->capacity);
        sink->write_double(sink, layer->error);
        sink->write_uint(sink, layer->probes);
        sink->write_double(sink, layer->bits_per_item);
        sink->write_uint(sink, layer->bits.size * 8);
        sink->write_uint(sink, layer->exponent);
        sink->write_string(sink, layer->bits.bytes, layer->bits.size);
        sink->write_uint(sink, layer->count);
    }
}

struct cuckoo_record {
    struct rb_cuckoo_shape shape;
    uint64_t tables, items, deletes;
};

static bool is_power_of_two(uint64_t value) {
    return value > 0 && (value & (value - 1)) == 0;
}

static bool cuckoo_is_valid(const struct cuckoo_record *record) {
    const struct rb_cuckoo_shape *shape = &record->shape;
    return shape->width >= 1 && shape->width <= UINT8_MAX && shape->max_kicks >= 1 &&
           shape->max_kicks <= UINT16_MAX && is_power_of_two(shape->buckets) &&
           shape->buckets >> 56 == 0 && record->tables >= 1 &&
           shape->expansion <= FILTER_MAX_EXPANSION &&
           (shape->expansion == 0 ? record->tables == 1 : is_power_of_two(shape->expansion));
}

static enum filter_status read_table(struct rb_cuckoo *cuckoo, struct module_source *source) {
    uint64_t buckets = rb_cuckoo_next_buckets(cuckoo);
    if (source->read_uint(source) != buckets) return FILTER_BAD_DATA;
    if (source->open_string(source) != buckets * cuckoo->shape.width) return FILTER_BAD_DATA;
    enum filter_status status = rb_cuckoo_append(cuckoo);
    if (status != FILTER_OK) return status;
    source->read_string(source, cuckoo->tables[cuckoo->table_count - 1].slots.bytes);
    return source->failed ? FILTER_BAD_DATA : FILTER_OK;
}

/* The tables come from `source`, or are left zeroed without one. */
static enum filter_status build_cuckoo(const struct cuckoo_record *record,
                                       struct module_source *source, struct filter_mem *mem,
                                       struct filter **out) {
    if (!cuckoo_is_valid(record)) return FILTER_BAD_DATA;
    if (record->tables > rb_most_tables(&record->shape))
        return source ? FILTER_FULL : FILTER_BAD_DATA;
    struct rb_cuckoo *cuckoo = rb_cuckoo_new(mem, record->shape);
    if (!cuckoo) return FILTER_NO_MEMORY;
    cuckoo->items = record->items;
    cuckoo->deletes = record->deletes;
    enum filter_status status = FILTER_OK;
    while (status == FILTER_OK && cuckoo->table_count < record->tables)
        status = source ? read_table(cuckoo, source) : rb_cuckoo_append(cuckoo);
    return conclude(&cuckoo->base, status == FILTER_FULL ? FILTER_BAD_DATA : status, out);
}

void rb_cuckoo_encode(const struct filter *filter, struct encoder *header) {
    const struct rb_cuckoo *cuckoo = (const struct rb_cuckoo *)filter;
    encode_uint(header, cuckoo->items, 8);
    encode_uint(header, cuckoo->shape.buckets, 8);
    encode_uint(header, cuckoo->deletes, 8);
    encode_uint(header, cuckoo->table_count, 8);
    encode_uint(header, cuckoo->shape.width, 2);
    encode_uint(header, cuckoo->shape.max_kicks, 2);
    encode_uint(header, cuckoo->shape.expansion, 2);
}

static bool is_slow_to_zero(const struct cuckoo_record *record) {
    uint64_t size = record->shape.buckets * record->shape.width;
    return record->shape.expansion == 1 && size < FILTER_MEM_MAPPED_SIZE &&
           size * record->tables > MOST_ZEROED_AT_ONCE;
}

static enum filter_status decode_cuckoo(struct decoder *header, bool from_client,
                                        struct filter_mem *mem, struct filter **out) {
    struct cuckoo_record record;
    record.items = decode_uint(header, 8);
    record.shape.buckets = decode_uint(header, 8);
    record.deletes = decode_uint(header, 8);
    record.tables = decode_uint(header, 8);
    record.shape.width = decode_uint(header, 2);
    record.shape.max_kicks = decode_uint(header, 2);
    record.shape.expansion = decode_uint(header, 2);
    if (header->failed || (from_client && (header->left > 0 || is_slow_to_zero(&record))))
        return FILTER_BAD_DATA;
    return build_cuckoo(&record, NULL, mem, out);
}

enum filter_status rb_cuckoo_decode(struct decoder *header, struct filter_mem *mem,
                                    struct filter **out) {
    return decode_cuckoo(header, false, mem, out);
}

static enum filter_status read_cuckoo(unsigned encoding, struct module_source *source,
                                      struct filter_mem *mem, struct filter **out) {
    if (encoding < SINCE_CUCKOO_HASH) return FILTER_MISMATCH;
    struct cuckoo_record record;
    record.tables = source->read_uint(source);
    record.shape.buckets = source->read_uint(source);
    record.items = source->read_uint(source);
    record.deletes = source->read_uint(source);
    record.shape.width = source->read_uint(source);
    record.shape.max_kicks = source->read_uint(source);
    record.shape.expansion = source->read_uint(source);
    return build_cuckoo(&record, source, mem, out);
}

static void write_cuckoo(const struct rb_cuckoo *cuckoo, struct module_sink *sink) {
    sink->write_uint(sink, cuckoo->table_count);
    sink->write_uint(sink, cuckoo->shape.buckets);
    sink->write_uint(sink, cuckoo->items);
    sink->write_uint(sink, cuckoo->deletes);
    sink->write_uint(sink, cuckoo->shape.width);
    sink->write_uint(sink, cuckoo->shape.max_kicks);
    sink->write_uint(sink, cuckoo->shape.expansion);
    for (uint32_t i = 0; i < cuckoo->table_count; i++) {
        const struct rb_table *table = &cuckoo->tables[i];
        sink->write_uint(sink, table->mask + 1);
        sink->write_string(sink, table->slots.bytes, table->slots.size);
    }
}

enum filter_status redisbloom_read_header(enum filter_kind kind, const uint8_t *header, size_t size,
                                          struct filter_mem *mem, struct filter **out) {
    struct decoder decoder = {.at = header, .left = size};
    *out = NULL;
    if (kind == FILTER_BLOOM) return decode_bloom(&decoder, true, mem, out);
    return kind == FILTER_CUCKOO ? decode_cuckoo(&decoder, true, mem, out) : FILTER_BAD_DATA;
}

enum filter_status redisbloom_read_module(enum filter_kind kind, unsigned encoding,
                                          struct module_source *source, struct filter_mem *mem,
                                          struct filter **out) {
    *out = NULL;
    if (encoding > REDISBLOOM_ENCODING) return FILTER_UNSUPPORTED;
    return kind == FILTER_BLOOM ? read_bloom(encoding, source, mem, out)
                                : read_cuckoo(encoding, source, mem, out);
}

void redisbloom_write_module(const struct filter *filter, struct module_sink *sink) {
    if (filter->engine->kind == FILTER_BLOOM)
        write_bloom((const struct rb_bloom *)filter, sink);
    else
        write_cuckoo((const struct rb_cuckoo *)filter, sink);
}
