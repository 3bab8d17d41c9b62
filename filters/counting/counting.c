/* The counting Bloom filter: a list of counter arrays from oldest to newest.
 *
 * An add or a delete goes to the oldest layer that matches the item, and an item that matches none
 * goes to the newest. So no counter of an older layer ever leaves zero, and each delete finds the
 * layer of its add. docs/deletion.md has the argument. */
#include "filters/counting/counters.h"
#include "filters/growth.h"

enum { FORMAT_VERSION = 1, DELETES_PER_CORRECTION = 16 };

struct layer {
    struct counters counters;
    uint64_t capacity;
    double error_rate;
    uint64_t copies;
    uint64_t distinct; /* An estimate, since adds and deletes that meet a false positive miss it. */
};

struct counting {
    struct filter base;
    struct growth growth;
    uint64_t deletes;
    struct layer *layers;
    size_t layer_count;
};

static struct layer *newest_layer(const struct counting *counting) {
    return &counting->layers[counting->layer_count - 1];
}

static struct layer plan_layer(uint64_t capacity, double error_rate) {
    return (struct layer){.counters.shape = counters_plan(capacity, error_rate),
                          .capacity = capacity,
                          .error_rate = error_rate};
}

static struct layer plan_first(const struct growth *growth) {
    return plan_layer(growth->capacity, growth_first_rate(growth, growth_budget(growth)));
}

static struct layer plan_next(const struct counting *counting) {
    const struct growth *growth = &counting->growth;
    double spent = 0;
    for (size_t i = 0; i < counting->layer_count; i++) spent += counting->layers[i].error_rate;
    return plan_layer(
        growth_next_capacity(growth, counting->layer_count, newest_layer(counting)->capacity),
        growth_next_rate(growth_budget(growth), spent));
}

/* False changes nothing. */
static bool append_layer(struct counting *counting, struct layer layer) {
    struct filter_mem *mem = counting->base.mem;
    uint64_t bytes = counters_shape_bytes(layer.counters.shape);
    if (bytes == 0 || !region_allocate(&layer.counters.lines, mem, bytes)) return false;
    size_t size = counting->layer_count * sizeof layer;
    struct layer *layers = size ? mem->resize(mem, counting->layers, size, size + sizeof layer)
                                : mem->allocate(mem, sizeof layer);
    if (!layers) {
        region_release(&layer.counters.lines, mem);
        return false;
    }
    layer.counters.salt = counting->layer_count;
    counting->layers = layers;
    counting->layers[counting->layer_count++] = layer;
    return true;
}

static void counting_destroy(struct filter *filter) {
    struct counting *counting = (struct counting *)filter;
    struct filter_mem *mem = filter->mem;
    for (size_t i = 0; i < counting->layer_count; i++)
        region_release(&counting->layers[i].counters.lines, mem);
    mem->release(mem, counting->layers, counting->layer_count * sizeof *counting->layers);
    mem->release(mem, counting, sizeof *counting);
}

static enum filter_status assemble(const struct growth *growth, const struct layer *layers,
                                   size_t count, struct filter_mem *mem, struct filter **out) {
    struct counting *counting = mem->allocate(mem, sizeof *counting);
    if (!counting) return FILTER_NO_MEMORY;
    counting->base = (struct filter){.engine = &counting_engine,
                                     .mem = mem,
                                     .hash_size = hash_size_for_rate(growth->error_rate)};
    counting->growth = *growth;
    bool whole = true;
    for (size_t i = 0; i < count && whole; i++) whole = append_layer(counting, layers[i]);
    return engine_hand_over(&counting->base, whole ? FILTER_OK : FILTER_NO_MEMORY, out);
}

static enum filter_status counting_create(const struct filter_params *params,
                                          struct filter_mem *mem, struct filter **out) {
    struct growth growth;
    if (!growth_from_params(params, &growth)) return FILTER_BAD_PARAMS;
    struct layer first = plan_first(&growth);
    return assemble(&growth, &first, 1, mem, out);
}

static uint64_t counting_planned_size(const struct filter_params *params) {
    struct growth growth;
    if (!growth_from_params(params, &growth)) return 0;
    uint64_t bytes = counters_shape_bytes(plan_first(&growth).counters.shape);
    return bytes ? sizeof(struct counting) + sizeof(struct layer) + bytes : 0;
}

static enum filter_status counting_clear(struct filter *filter) {
    struct counting *counting = (struct counting *)filter;
    struct layer first = plan_first(&counting->growth);
    struct filter *created;
    enum filter_status status = assemble(&counting->growth, &first, 1, filter->mem, &created);
    if (status != FILTER_OK) return status;
    struct counting *fresh = (struct counting *)created, old = *counting;
    *counting = *fresh;
    counting->base = old.base;
    *fresh = old;
    counting_destroy(created);
    return FILTER_OK;
}

/* An item that is not in an older layer seldom gets past its first line there. */
static inline void prefetch_item(const struct counting *counting, struct filter_hash hash) {
    const struct layer *newest = newest_layer(counting);
    counters_prefetch(&newest->counters, hash, 0, newest->counters.shape.banks);
    for (const struct layer *layer = counting->layers; layer != newest; layer++)
        counters_prefetch(&layer->counters, hash, 0, 1);
}

static void counting_prefetch(const struct filter *filter, const struct filter_hash *hashes,
                              size_t count) {
    for (size_t i = 0; i < count; i++) prefetch_item((const struct counting *)filter, hashes[i]);
}

static void counting_hash(const struct filter *filter, const struct filter_item *items,
                          size_t count, struct filter_hash *hashes) {
    const struct counting *counting = (const struct counting *)filter;
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_item(items[i], counting->growth.seed, filter->hash_size);
        prefetch_item(counting, hashes[i]);
    }
}

/* Marks the items that match. It goes bank by bank, fetching a survivor's next line meanwhile. */
static void find_in_layer(const struct layer *layer, const struct filter_hash *hashes, size_t count,
                          bool prefetched, uint8_t *found) {
    const struct counters counters = layer->counters; /* Out of reach of the byte writes below. */
    uint8_t survivors[FILTER_BATCH];
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        survivors[left] = (uint8_t)i;
        left += !found[i];
    }
    for (unsigned bank = 0; bank < counters.shape.banks; bank++) {
        size_t tried = left;
        for (size_t i = 0; bank > 0 && !prefetched && i < tried; i++)
            counters_prefetch(&counters, hashes[survivors[i]], bank, bank + 1);
        left = 0;
        for (size_t i = 0; i < tried; i++) {
            survivors[left] = survivors[i];
            left += counters_match(&counters, hashes[survivors[i]], bank, bank + 1);
        }
    }
    for (size_t i = 0; i < left; i++) found[survivors[i]] = 1;
}

static void counting_lookup(const struct filter *filter, const struct filter_hash *hashes,
                            size_t count, uint8_t *found) {
    const struct counting *counting = (const struct counting *)filter;
    memset(found, 0, count);
    for (size_t i = counting->layer_count; i-- > 0;)
        find_in_layer(&counting->layers[i], hashes, count, i + 1 == counting->layer_count, found);
}

/* Among the first `layers` layers; NULL if none matches. */
static inline struct layer *oldest_match(const struct counting *counting, size_t layers,
                                         struct filter_hash hash) {
    for (size_t i = 0; i < layers; i++) {
        struct layer *layer = &counting->layers[i];
        if (counters_match(&layer->counters, hash, 0, layer->counters.shape.banks)) return layer;
    }
    return NULL;
}

/* The second test holds the rate when deletes or saturated counters have misled the first. */
static bool is_full(const struct layer *layer) {
    return layer->distinct >= layer->capacity ||
           layer->counters.in_use >= layer->counters.shape.most_in_use;
}

static inline enum filter_outcome insert_one(struct counting *counting, struct filter_hash hash,
                                             bool only_absent) {
    bool full = is_full(newest_layer(counting));
    /* While the newest layer has room, it takes the item whether it matches or not. */
    struct layer *layer =
        oldest_match(counting, counting->layer_count - (!full && !only_absent), hash);
    if (layer && only_absent) return FILTER_ITEM_PRESENT;
    if (!layer && full) {
        if (!growth_allowed(&counting->growth) || counting->layer_count == GROWTH_MAX_LAYERS)
            return FILTER_ITEM_FULL;
        if (!append_layer(counting, plan_next(counting))) return FILTER_ITEM_NO_MEMORY;
    }
    if (!layer) layer = newest_layer(counting);
    layer->distinct += counters_add(&layer->counters, hash);
    layer->copies++;
    return FILTER_ITEM_ADDED;
}

static void counting_insert(struct filter *filter, const struct filter_hash *hashes, size_t count,
                            bool only_absent, uint8_t *outcomes) {
    for (size_t i = 0; i < count; i++)
        outcomes[i] = (uint8_t)insert_one((struct counting *)filter, hashes[i], only_absent);
}

static bool counting_remove(struct filter *filter, struct filter_hash hash) {
    struct counting *counting = (struct counting *)filter;
    struct layer *layer = oldest_match(counting, counting->layer_count, hash);
    if (!layer) return false;
    if (counters_remove(&layer->counters, hash) && layer->distinct > 0) layer->distinct--;
    if (layer->copies > 0) layer->copies--;
    /* Otherwise the estimate's misses add up under churn, until the layer seems full or empty. */
    if (++counting->deletes % DELETES_PER_CORRECTION == 0)
        layer->distinct = counters_correct(&layer->counters, layer->distinct);
    if (layer->distinct > layer->copies) layer->distinct = layer->copies;
    return true;
}

static uint64_t counting_count(const struct filter *filter, struct filter_hash hash) {
    const struct counting *counting = (const struct counting *)filter;
    const struct layer *layer = oldest_match(counting, counting->layer_count, hash);
    return layer ? counters_least(&layer->counters, hash) : 0;
}

static struct filter_layer_info counting_layer_info(const struct filter *filter, size_t index) {
    const struct layer *layer = &((const struct counting *)filter)->layers[index];
    return (struct filter_layer_info){.bytes = layer->counters.lines.size,
                                      .capacity = layer->capacity,
                                      .items = layer->distinct,
                                      .probes = layer->counters.shape.banks * COUNTERS_SECTORS,
                                      .error_rate = layer->error_rate};
}

static struct filter_info counting_info(const struct filter *filter) {
    const struct counting *counting = (const struct counting *)filter;
    struct filter_info info = {.params = growth_to_params(&counting->growth),
                               .size = sizeof *counting,
                               .layers = counting->layer_count,
                               .deletes = counting->deletes};
    info.params.kind = FILTER_COUNTING;
    for (size_t i = 0; i < counting->layer_count; i++) {
        const struct layer *layer = &counting->layers[i];
        info.capacity += layer->capacity;
        info.items += layer->copies;
        info.size += sizeof *layer + layer->counters.lines.size;
    }
    info.memory = info.size;
    return info;
}

static double counting_estimated_rate(const struct filter *filter) {
    const struct counting *counting = (const struct counting *)filter;
    double rate = 0;
    for (size_t i = 0; i < counting->layer_count; i++)
        rate += (1 - rate) * counters_rate(&counting->layers[i].counters);
    return rate;
}

static void counting_encode(const struct filter *filter, struct encoder *header) {
    const struct counting *counting = (const struct counting *)filter;
    encode_uint(header, FORMAT_VERSION, 1);
    growth_encode(&counting->growth, header);
    encode_uint(header, counting->deletes, 8);
    encode_uint(header, counting->layer_count, 1);
    for (size_t i = 0; i < counting->layer_count; i++) {
        const struct layer *layer = &counting->layers[i];
        encode_uint(header, layer->capacity, 8);
        encode_double(header, layer->error_rate);
        encode_uint(header, layer->counters.shape.rows, 8);
        encode_uint(header, layer->counters.shape.banks, 1);
        encode_uint(header, layer->counters.shape.most_in_use, 8);
        encode_uint(header, layer->counters.in_use, 8);
        encode_uint(header, layer->copies, 8);
        encode_uint(header, layer->distinct, 8);
    }
}

static bool decode_layer(struct decoder *header, struct layer *layer) {
    *layer = (struct layer){.capacity = decode_uint(header, 8)};
    layer->error_rate = decode_double(header);
    struct counters_shape *shape = &layer->counters.shape;
    shape->rows = decode_uint(header, 8);
    shape->banks = (uint8_t)decode_uint(header, 1);
    shape->most_in_use = decode_uint(header, 8);
    layer->counters.in_use = decode_uint(header, 8);
    layer->copies = decode_uint(header, 8);
    layer->distinct = decode_uint(header, 8);
    /* The next layer is sized from `capacity`, so it must be one that this layer could hold. */
    return !header->failed && counters_shape_is_valid(*shape) && layer->capacity > 0 &&
           layer->capacity <= counters_shape_bytes(*shape) && layer->error_rate > 0 &&
           layer->error_rate < 1 && layer->counters.in_use <= INT64_MAX &&
           layer->copies <= INT64_MAX / 2 / GROWTH_MAX_LAYERS && layer->distinct <= layer->copies;
}

static enum filter_status counting_decode(struct decoder *header, struct filter_mem *mem,
                                          struct filter **out) {
    if (decode_uint(header, 1) != FORMAT_VERSION) return FILTER_BAD_DATA;
    struct growth growth = growth_decode(header);
    uint64_t deletes = decode_uint(header, 8);
    size_t count = decode_uint(header, 1);
    if (count == 0 || count > GROWTH_MAX_LAYERS || deletes > INT64_MAX / 2) return FILTER_BAD_DATA;
    struct layer layers[GROWTH_MAX_LAYERS];
    for (size_t i = 0; i < count; i++)
        if (!decode_layer(header, &layers[i])) return FILTER_BAD_DATA;
    if (layers[0].capacity != growth.capacity) return FILTER_BAD_DATA;
    enum filter_status status = assemble(&growth, layers, count, mem, out);
    if (status == FILTER_OK) ((struct counting *)*out)->deletes = deletes;
    return status;
}

static size_t counting_region_count(const struct filter *filter) {
    return ((const struct counting *)filter)->layer_count;
}

static struct region *counting_region(struct filter *filter, size_t index) {
    return &((struct counting *)filter)->layers[index].counters.lines;
}

const struct filter_engine counting_engine = {
    .id = ENGINE_COUNTING,
    .kind = FILTER_COUNTING,
    .layout = FILTER_NATIVE,
    .create = counting_create,
    .planned_size = counting_planned_size,
    .destroy = counting_destroy,
    .clear = counting_clear,
    .hash = counting_hash,
    .prefetch = counting_prefetch,
    .lookup = counting_lookup,
    .insert = counting_insert,
    .remove = counting_remove,
    .count = counting_count,
    .info = counting_info,
    .layer_info = counting_layer_info,
    .estimated_rate = counting_estimated_rate,
    .encode = counting_encode,
    .decode = counting_decode,
    .region_count = counting_region_count,
    .region = counting_region,
};
