#include "filters/cuckoo/cuckoo.h"

enum {
    MIN_FACTOR = 2,
    MAX_FACTOR = 4,
    MIN_GROWN_CAPACITY = 64,
    SWEEP_BUDGET = 32 << 20 /* Bytes that one compaction may read. */
};

static struct cuckoo_shape first_shape(const struct growth *growth) {
    return cuckoo_shape_plan(growth->capacity, growth_first_rate(growth, growth_budget(growth)));
}

static struct cuckoo_shape next_shape(const struct cuckoo *cuckoo) {
    const struct growth *growth = &cuckoo->settings.growth;
    double spent = 0;
    for (size_t i = 0; i < cuckoo->layer_count; i++) {
        struct cuckoo_shape shape = cuckoo->layers[i].table.shape;
        spent += cuckoo_shape_rate(shape, shape.capacity);
    }
    uint64_t factor = growth->expansion;
    if (factor < MIN_FACTOR) factor = MIN_FACTOR;
    if (factor > MAX_FACTOR) factor = MAX_FACTOR;
    /* From the slots in use, so that a few items made to jam a table cannot multiply memory. */
    const struct cuckoo_layer *newest = cuckoo_newest(cuckoo);
    uint64_t capacity = newest->used * factor;
    if (capacity < newest->table.shape.capacity) capacity = newest->table.shape.capacity;
    if (capacity < MIN_GROWN_CAPACITY) capacity = MIN_GROWN_CAPACITY;
    if (capacity > CUCKOO_MAX_CAPACITY) capacity = CUCKOO_MAX_CAPACITY;
    return cuckoo_shape_plan(capacity, growth_next_rate(growth_budget(growth), spent));
}

static bool add_layer(struct cuckoo *cuckoo, struct cuckoo_shape shape) {
    return cuckoo_append_layer(cuckoo, shape, repeats_shape_plan(shape));
}

static enum filter_status create_empty(const struct cuckoo_settings *settings,
                                       struct filter_mem *mem, struct filter **out) {
    struct cuckoo *cuckoo = cuckoo_new(settings, mem);
    if (!cuckoo) return FILTER_NO_MEMORY;
    bool whole = add_layer(cuckoo, first_shape(&settings->growth));
    return engine_hand_over(&cuckoo->base, whole ? FILTER_OK : FILTER_NO_MEMORY, out);
}

static bool read_params(const struct filter_params *params, struct cuckoo_settings *settings) {
    settings->bucket_size = params->bucket_size;
    settings->max_iterations = params->max_iterations;
    return growth_from_params(params, &settings->growth) &&
           cuckoo_growth_is_valid(&settings->growth);
}

static enum filter_status cuckoo_create(const struct filter_params *params, struct filter_mem *mem,
                                        struct filter **out) {
    struct cuckoo_settings settings;
    return read_params(params, &settings) ? create_empty(&settings, mem, out) : FILTER_BAD_PARAMS;
}

static uint64_t layer_bytes(struct cuckoo_shape table, struct repeats_shape repeats) {
    return cuckoo_shape_bytes(table) + repeats_shape_bytes(repeats, table);
}

static uint64_t cuckoo_planned_size(const struct filter_params *params) {
    struct cuckoo_settings settings;
    if (!read_params(params, &settings)) return 0;
    struct cuckoo_shape shape = first_shape(&settings.growth);
    return sizeof(struct cuckoo) + sizeof(struct cuckoo_layer) +
           layer_bytes(shape, repeats_shape_plan(shape));
}

static enum filter_status cuckoo_clear(struct filter *filter) {
    struct cuckoo *cuckoo = (struct cuckoo *)filter;
    struct filter *created;
    enum filter_status status = create_empty(&cuckoo->settings, filter->mem, &created);
    if (status != FILTER_OK) return status;
    struct cuckoo *fresh = (struct cuckoo *)created, old = *cuckoo;
    *cuckoo = *fresh;
    cuckoo->base = old.base;
    *fresh = old;
    cuckoo_destroy(created);
    return FILTER_OK;
}

/* The oldest layer that matches, and the place in it; else NULL, and the place in the newest. */
static inline struct cuckoo_layer *
oldest_match(const struct cuckoo *cuckoo, struct filter_hash hash, struct cuckoo_place *place) {
    struct cuckoo_layer *layer = cuckoo->layers;
    do {
        *place = cuckoo_table_place(&layer->table, hash);
        if (cuckoo_table_has(&layer->table, *place)) return layer;
    } while (layer++ != cuckoo_newest(cuckoo));
    return NULL;
}

static struct repeats_key key_of(const struct cuckoo_table *table, struct cuckoo_place place) {
    return (struct repeats_key){place, cuckoo_table_find(table, place, place.fingerprint) /
                                           table->shape.bits};
}

static enum filter_outcome add_repeat(struct cuckoo *cuckoo, struct cuckoo_layer *layer,
                                      struct cuckoo_place place) {
    struct repeats_key key = key_of(&layer->table, place);
    if (repeats_add(&layer->repeats, key)) return FILTER_ITEM_ADDED;
    /* A filter that never grows takes more counters only to hold the items it was reserved for. */
    if (!growth_allowed(&cuckoo->settings.growth) &&
        cuckoo->items >= cuckoo->settings.growth.capacity)
        return FILTER_ITEM_FULL;
    bool appends = layer == cuckoo_newest(cuckoo) && !layer->repeats.shape.dense;
    enum filter_status status = repeats_grow(&layer->repeats, layer->table.shape, cuckoo->base.mem);
    if (status != FILTER_OK)
        return status == FILTER_FULL ? FILTER_ITEM_FULL : FILTER_ITEM_NO_MEMORY;
    if (!appends) cuckoo->base.generation++;
    repeats_add(&layer->repeats, key);
    return FILTER_ITEM_ADDED;
}

/* Frees a slot of the place by moving other fingerprints on; CUCKOO_NO_SLOT changes nothing. */
static uint64_t evict(struct cuckoo *cuckoo, struct cuckoo_layer *layer,
                      struct cuckoo_place place) {
    struct cuckoo_table *table = &layer->table;
    struct cuckoo_path path;
    if (!cuckoo_table_find_path(table, place, &path)) return CUCKOO_NO_SLOT;
    for (size_t i = 1; i < path.length; i++) {
        uint64_t from = path.slots[i], to = path.slots[i - 1];
        cuckoo_table_set(table, to, cuckoo_table_get(table, from));
        if (layer->repeats.shape.dense)
            repeats_move(&layer->repeats, from / table->shape.bits, to / table->shape.bits);
    }
    cuckoo->base.generation++;
    return path.slots[path.length - 1];
}

static inline bool store_in_newest(struct cuckoo *cuckoo, struct cuckoo_place place) {
    struct cuckoo_layer *layer = cuckoo_newest(cuckoo);
    if (layer->used >= layer->table.shape.capacity) return false;
    uint64_t slot = cuckoo_table_find(&layer->table, place, 0);
    if (slot == CUCKOO_NO_SLOT) slot = evict(cuckoo, layer, place);
    if (slot == CUCKOO_NO_SLOT) return false;
    cuckoo_table_set(&layer->table, slot, place.fingerprint);
    layer->used++;
    layer->swept = 0;
    return true;
}

static enum filter_outcome grow_and_store(struct cuckoo *cuckoo, struct filter_hash hash) {
    if (!growth_allowed(&cuckoo->settings.growth) || cuckoo->layer_count == CUCKOO_MAX_LAYERS)
        return FILTER_ITEM_FULL;
    if (!add_layer(cuckoo, next_shape(cuckoo))) return FILTER_ITEM_NO_MEMORY;
    store_in_newest(cuckoo, cuckoo_table_place(&cuckoo_newest(cuckoo)->table, hash));
    return FILTER_ITEM_ADDED;
}

static void cuckoo_insert(struct filter *filter, const struct filter_hash *hashes, size_t count,
                          bool only_absent, uint8_t *outcomes) {
    struct cuckoo *cuckoo = (struct cuckoo *)filter;
    if (count > 1) cuckoo_prefetch(filter, hashes, count);
    for (size_t i = 0; i < count; i++) {
        struct cuckoo_place place;
        struct cuckoo_layer *match = oldest_match(cuckoo, hashes[i], &place);
        enum filter_outcome outcome = FILTER_ITEM_ADDED;
        if (match)
            outcome = only_absent ? FILTER_ITEM_PRESENT : add_repeat(cuckoo, match, place);
        else if (!store_in_newest(cuckoo, place))
            outcome = grow_and_store(cuckoo, hashes[i]);
        cuckoo->items += outcome == FILTER_ITEM_ADDED;
        outcomes[i] = (uint8_t)outcome;
    }
}

static bool cuckoo_remove(struct filter *filter, struct filter_hash hash) {
    struct cuckoo *cuckoo = (struct cuckoo *)filter;
    struct cuckoo_place place;
    struct cuckoo_layer *layer = oldest_match(cuckoo, hash, &place);
    if (!layer) return false;
    struct repeats_key key = key_of(&layer->table, place);
    if (!repeats_remove(&layer->repeats, key)) {
        cuckoo_table_set(&layer->table, key.slot_number * layer->table.shape.bits, 0);
        if (layer->used > 0) layer->used--;
    }
    if (cuckoo->items > 0) cuckoo->items--;
    cuckoo->deletes++;
    return true;
}

static uint64_t cuckoo_count(const struct filter *filter, struct filter_hash hash) {
    struct cuckoo_place place;
    const struct cuckoo_layer *layer = oldest_match((const struct cuckoo *)filter, hash, &place);
    return layer ? 1 + repeats_count(&layer->repeats, key_of(&layer->table, place)) : 0;
}

/* Reads on through a table that should be empty. True once all of it is known to be. */
static bool sweep(struct cuckoo_layer *layer, size_t *budget) {
    const struct region *slots = &layer->table.slots;
    size_t size = slots->size - layer->swept < *budget ? slots->size - layer->swept : *budget;
    *budget -= size;
    if (region_bytes_are_zero(slots->bytes + layer->swept, size)) layer->swept += size;
    return layer->swept == slots->size;
}

/* Newest first, so that an emptied filter keeps its smallest table. A table that thereby becomes
 * the newest may take new items again, since no item lives after it. */
static void cuckoo_compact(struct filter *filter) {
    struct cuckoo *cuckoo = (struct cuckoo *)filter;
    size_t budget = SWEEP_BUDGET;
    for (size_t i = cuckoo->layer_count; i-- > 0 && cuckoo->layer_count > 1;)
        if (cuckoo->layers[i].used == 0 && sweep(&cuckoo->layers[i], &budget))
            cuckoo_drop_layer(cuckoo, i);
}

/* A header may be forged, or older or newer than the bytes that were dumped under writes. */
static bool cuckoo_seal(struct filter *filter) {
    struct cuckoo *cuckoo = (struct cuckoo *)filter;
    for (size_t i = 0; i < cuckoo->layer_count; i++) {
        struct cuckoo_layer *layer = &cuckoo->layers[i];
        if (!region_bytes_are_zero(layer->table.slots.bytes, layer->swept)) layer->swept = 0;
    }
    return true;
}

static struct filter_layer_info cuckoo_layer_info(const struct filter *filter, size_t index) {
    const struct cuckoo_layer *layer = &((const struct cuckoo *)filter)->layers[index];
    struct cuckoo_shape shape = layer->table.shape;
    return (struct filter_layer_info){.bytes = layer_bytes(shape, layer->repeats.shape),
                                      .capacity = shape.capacity,
                                      .items = layer->used,
                                      .probes = 2,
                                      .error_rate = cuckoo_shape_rate(shape, shape.capacity)};
}

static struct filter_info cuckoo_info(const struct filter *filter) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    struct filter_info info = {.params = growth_to_params(&cuckoo->settings.growth),
                               .size =
                                   sizeof *cuckoo + cuckoo->layer_count * sizeof *cuckoo->layers,
                               .layers = cuckoo->layer_count,
                               .items = cuckoo->items,
                               .deletes = cuckoo->deletes,
                               .buckets = 2 * (uint64_t)cuckoo->layers[0].table.shape.half};
    info.params.kind = FILTER_CUCKOO;
    info.params.bucket_size = cuckoo->settings.bucket_size;
    info.params.max_iterations = cuckoo->settings.max_iterations;
    for (size_t i = 0; i < cuckoo->layer_count; i++) {
        struct filter_layer_info layer = cuckoo_layer_info(filter, i);
        info.capacity += layer.capacity;
        info.size += layer.bytes;
    }
    info.memory = info.size + (cuckoo->layer_room - cuckoo->layer_count) * sizeof *cuckoo->layers;
    return info;
}

static double cuckoo_estimated_rate(const struct filter *filter) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    double rate = 0;
    for (size_t i = 0; i < cuckoo->layer_count; i++) {
        const struct cuckoo_layer *layer = &cuckoo->layers[i];
        rate += (1 - rate) * cuckoo_shape_rate(layer->table.shape, layer->used);
    }
    return rate;
}

static size_t cuckoo_region_count(const struct filter *filter) {
    const struct cuckoo *cuckoo = (const struct cuckoo *)filter;
    size_t count = 0;
    for (size_t i = 0; i < cuckoo->layer_count; i++)
        count += 1 + repeats_region_count(&cuckoo->layers[i].repeats);
    return count;
}

static struct region *cuckoo_region(struct filter *filter, size_t index) {
    struct cuckoo_layer *layer = ((struct cuckoo *)filter)->layers;
    for (; index > repeats_region_count(&layer->repeats); layer++)
        index -= 1 + repeats_region_count(&layer->repeats);
    return index == 0 ? &layer->table.slots : repeats_region(&layer->repeats, index - 1);
}

const struct filter_engine cuckoo_engine = {
    .id = ENGINE_CUCKOO,
    .kind = FILTER_CUCKOO,
    .layout = FILTER_NATIVE,
    .create = cuckoo_create,
    .planned_size = cuckoo_planned_size,
    .destroy = cuckoo_destroy,
    .clear = cuckoo_clear,
    .hash = cuckoo_hash,
    .prefetch = cuckoo_prefetch,
    .lookup = cuckoo_lookup,
    .insert = cuckoo_insert,
    .remove = cuckoo_remove,
    .count = cuckoo_count,
    .compact = cuckoo_compact,
    .info = cuckoo_info,
    .layer_info = cuckoo_layer_info,
    .estimated_rate = cuckoo_estimated_rate,
    .encode = cuckoo_encode,
    .decode = cuckoo_decode,
    .seal = cuckoo_seal,
    .region_count = cuckoo_region_count,
    .region = cuckoo_region,
};
