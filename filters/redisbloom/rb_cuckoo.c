/* RedisBloom's cuckoo filter: one-byte fingerprints, and evictions that use no randomness. */
#include <math.h>

#include "filters/redisbloom/cuckoo_slots.h"
#include "filters/redisbloom/limit.h"
#include "filters/redisbloom/murmur.h"
#include "filters/support/prefetch.h"

/* What CF.INFO adds to the tables. */
enum { REPORTED_BASE = 40, REPORTED_PER_TABLE = 16 };
enum { FINGERPRINTS = 255, PREFETCHED_TABLES = 4 };

#define MAX_BUCKETS (UINT64_C(1) << 55)

static struct rb_cuckoo *cuckoo_of(const struct filter *filter) {
    return (struct rb_cuckoo *)filter;
}

static struct entry entry_for(struct filter_hash hash) {
    return (struct entry){hash.low, hash.low % FINGERPRINTS + 1};
}

/* Overwrites the first slot of the entry's buckets that holds `from`, newest table first. */
static bool replace(struct rb_cuckoo *cuckoo, struct entry entry, uint8_t from, uint8_t to) {
    for (uint32_t i = cuckoo->table_count; i-- > 0;) {
        size_t at = search(cuckoo, &cuckoo->tables[i], entry, from);
        if (at == NOWHERE) continue;
        exchange(&cuckoo->tables[i], at, to);
        return true;
    }
    return false;
}

struct rb_cuckoo *rb_cuckoo_new(struct filter_mem *mem, struct rb_cuckoo_shape shape) {
    struct rb_cuckoo *cuckoo = mem->allocate(mem, sizeof *cuckoo);
    if (!cuckoo) return NULL;
    cuckoo->base.engine = &redisbloom_cuckoo_engine;
    cuckoo->base.mem = mem;
    cuckoo->base.hash_size = 8;
    cuckoo->shape = shape;
    return cuckoo;
}

uint64_t rb_cuckoo_next_buckets(const struct rb_cuckoo *cuckoo) {
    uint64_t buckets;
    if (cuckoo->table_count == 0) return cuckoo->shape.buckets;
    if (cuckoo->table_count == rb_most_tables(&cuckoo->shape) ||
        __builtin_mul_overflow(newest(cuckoo)->mask + 1, cuckoo->shape.expansion, &buckets))
        return 0;
    return buckets <= MAX_BUCKETS ? buckets : 0;
}

enum filter_status rb_cuckoo_append(struct rb_cuckoo *cuckoo) {
    uint64_t buckets = rb_cuckoo_next_buckets(cuckoo);
    if (buckets == 0) return FILTER_FULL;
    struct rb_table table = {.mask = buckets - 1};
    struct rb_table *tables = rb_make_room(cuckoo->base.mem, cuckoo->tables, sizeof table,
                                           cuckoo->table_count, &cuckoo->table_room);
    if (!tables) return FILTER_NO_MEMORY;
    cuckoo->tables = tables;
    if (!region_allocate(&table.slots, cuckoo->base.mem, buckets * cuckoo->shape.width))
        return FILTER_NO_MEMORY;
    tables[cuckoo->table_count++] = table;
    return FILTER_OK;
}

static void cuckoo_destroy(struct filter *filter) {
    struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    while (cuckoo->table_count > 0) drop_newest(cuckoo);
    filter->mem->release(filter->mem, cuckoo->tables, cuckoo->table_room * sizeof *cuckoo->tables);
    filter->mem->release(filter->mem, cuckoo, sizeof *cuckoo);
}

static uint64_t power_of_two_from(uint64_t least) {
    uint64_t power = 1;
    while (power < least) power *= 2;
    return power;
}

static bool plan_shape(struct rb_cuckoo_shape *shape, const struct filter_params *params) {
    if (params->bucket_size < 1 || params->bucket_size > UINT8_MAX || params->max_iterations < 1 ||
        params->max_iterations > UINT16_MAX || params->expansion > FILTER_MAX_EXPANSION ||
        params->capacity < 1 || params->capacity >> 56 != 0)
        return false;
    bool grows = !params->nonscaling && params->expansion > 0;
    *shape = (struct rb_cuckoo_shape){power_of_two_from(params->capacity / params->bucket_size),
                                      params->bucket_size, params->max_iterations,
                                      grows ? power_of_two_from(params->expansion) : 0};
    return true;
}

static uint64_t cuckoo_planned_size(const struct filter_params *params) {
    struct rb_cuckoo_shape shape;
    if (params->capacity > REDISBLOOM_MAX_CAPACITY || !plan_shape(&shape, params)) return 0;
    return REPORTED_BASE + REPORTED_PER_TABLE + shape.buckets * shape.width;
}

enum filter_status redisbloom_create_unbounded_cuckoo(const struct filter_params *params,
                                                      struct filter_mem *mem, struct filter **out) {
    struct rb_cuckoo_shape shape;
    if (!plan_shape(&shape, params)) return FILTER_BAD_PARAMS;
    struct rb_cuckoo *cuckoo = rb_cuckoo_new(mem, shape);
    if (!cuckoo) return FILTER_NO_MEMORY;
    enum filter_status status = rb_cuckoo_append(cuckoo);
    if (status == FILTER_OK)
        *out = &cuckoo->base;
    else
        cuckoo_destroy(&cuckoo->base);
    return status;
}

static enum filter_status cuckoo_create(const struct filter_params *params, struct filter_mem *mem,
                                        struct filter **out) {
    if (params->capacity > REDISBLOOM_MAX_CAPACITY) return FILTER_BAD_PARAMS;
    return redisbloom_create_unbounded_cuckoo(params, mem, out);
}

static enum filter_status cuckoo_clear(struct filter *filter) {
    struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    struct rb_table first = cuckoo->tables[0];
    if (!region_allocate(&first.slots, filter->mem, first.slots.size)) return FILTER_NO_MEMORY;
    while (cuckoo->table_count > 0) drop_newest(cuckoo);
    cuckoo->tables[cuckoo->table_count++] = first;
    cuckoo->items = cuckoo->deletes = 0;
    filter->generation++;
    return FILTER_OK;
}

static void cuckoo_prefetch(const struct filter *filter, const struct filter_hash *hashes,
                            size_t count) {
    const struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    for (uint32_t age = 0; age < cuckoo->table_count && age < PREFETCHED_TABLES; age++) {
        const struct rb_table *table = newest(cuckoo) - age;
        for (size_t i = 0; i < count; i++) {
            struct entry entry = entry_for(hashes[i]);
            prefetch_line(table->slots.bytes + bucket_start(cuckoo, table, entry.bucket));
            prefetch_line(table->slots.bytes + bucket_start(cuckoo, table, partner(entry)));
        }
    }
}

static void cuckoo_hash(const struct filter *filter, const struct filter_item *items, size_t count,
                        struct filter_hash *hashes) {
    for (size_t i = 0; i < count; i++) hashes[i] = (struct filter_hash){murmur64(items[i], 0), 0};
    cuckoo_prefetch(filter, hashes, count);
}

static bool holds(const struct rb_cuckoo *cuckoo, struct entry entry) {
    for (uint32_t i = cuckoo->table_count; i-- > 0;)
        if (search(cuckoo, &cuckoo->tables[i], entry, entry.fingerprint) != NOWHERE) return true;
    return false;
}

static void cuckoo_lookup(const struct filter *filter, const struct filter_hash *hashes,
                          size_t count, uint8_t *found) {
    for (size_t i = 0; i < count; i++) found[i] = holds(cuckoo_of(filter), entry_for(hashes[i]));
}

static uint64_t count_in_bucket(const struct rb_cuckoo *cuckoo, const struct rb_table *table,
                                size_t start, uint8_t fingerprint) {
    uint64_t count = 0;
    for (size_t slot = 0; slot < cuckoo->shape.width; slot++)
        count += table->slots.bytes[start + slot] == fingerprint;
    return count;
}

/* Unlike RedisBloom, this counts a bucket that is its own partner only once. */
static uint64_t cuckoo_count(const struct filter *filter, struct filter_hash hash) {
    const struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    struct entry entry = entry_for(hash);
    uint64_t count = 0;
    for (uint32_t i = 0; i < cuckoo->table_count; i++) {
        const struct rb_table *table = &cuckoo->tables[i];
        size_t first = bucket_start(cuckoo, table, entry.bucket);
        size_t second = bucket_start(cuckoo, table, partner(entry));
        count += count_in_bucket(cuckoo, table, first, entry.fingerprint);
        if (second != first) count += count_in_bucket(cuckoo, table, second, entry.fingerprint);
    }
    return count;
}

static uint8_t kick(struct rb_cuckoo *cuckoo, struct entry carried, uint64_t round) {
    struct rb_table *table = newest(cuckoo);
    size_t at = bucket_start(cuckoo, table, carried.bucket) + round % cuckoo->shape.width;
    return exchange(table, at, carried.fingerprint);
}

/* False leaves the table as it was: the chain of evictions can be walked backwards. */
static bool evict_into_newest(struct rb_cuckoo *cuckoo, struct entry carried) {
    struct rb_table *table = newest(cuckoo);
    for (uint64_t round = 0; round < cuckoo->shape.max_kicks; round++) {
        carried.fingerprint = kick(cuckoo, carried, round);
        carried.bucket = partner(carried);
        size_t at = search_bucket(cuckoo, table, carried.bucket, FREE);
        if (at == NOWHERE) continue;
        exchange(table, at, carried.fingerprint);
        /* Within one chunk, a dump cannot see a fingerprint on its way. */
        if (table->slots.size > REDISBLOOM_CHUNK_SIZE) cuckoo->base.generation++;
        return true;
    }
    for (uint64_t round = cuckoo->shape.max_kicks; round-- > 0;) {
        carried.bucket = partner(carried);
        carried.fingerprint = kick(cuckoo, carried, round);
    }
    return false;
}

void filter_limit_layers(struct filter *filter, uint64_t most) {
    if (filter->engine == &redisbloom_cuckoo_engine) cuckoo_of(filter)->table_limit = most;
}

static enum filter_outcome add(struct rb_cuckoo *cuckoo, struct entry entry) {
    while (!replace(cuckoo, entry, FREE, entry.fingerprint) && !evict_into_newest(cuckoo, entry)) {
        if (cuckoo->table_limit > 0 && cuckoo->table_count >= cuckoo->table_limit)
            return FILTER_ITEM_FULL;
        enum filter_status status = rb_cuckoo_append(cuckoo);
        if (status == FILTER_FULL) return FILTER_ITEM_FULL;
        if (status != FILTER_OK) return FILTER_ITEM_NO_MEMORY;
    }
    cuckoo->items++;
    return FILTER_ITEM_ADDED;
}

static void cuckoo_insert(struct filter *filter, const struct filter_hash *hashes, size_t count,
                          bool only_absent, uint8_t *outcomes) {
    struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    for (size_t i = 0; i < count; i++) {
        struct entry entry = entry_for(hashes[i]);
        outcomes[i] =
            only_absent && holds(cuckoo, entry) ? FILTER_ITEM_PRESENT : add(cuckoo, entry);
    }
}

static void cuckoo_compact(struct filter *filter) {
    rb_cuckoo_compact(cuckoo_of(filter), true);
}

static bool is_due_for_compaction(uint64_t tables, uint64_t items, uint64_t deletes) {
    return tables > 1 && (double)deletes > (double)items * 0.1;
}

bool redisbloom_remove_compacts(const struct filter *filter, struct filter_item item) {
    if (filter->engine != &redisbloom_cuckoo_engine) return false;
    const struct rb_cuckoo *cuckoo = (const struct rb_cuckoo *)filter;
    return is_due_for_compaction(cuckoo->table_count, cuckoo->items - 1, cuckoo->deletes + 1) &&
           filter->engine->count(filter, engine_hash(filter, item)) > 0;
}

static bool cuckoo_remove(struct filter *filter, struct filter_hash hash) {
    struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    struct entry entry = entry_for(hash);
    if (!replace(cuckoo, entry, entry.fingerprint, FREE)) return false;
    /* The slot may have been a twin's, which now rests on a copy in another chunk. */
    filter->generation++;
    cuckoo->items--;
    cuckoo->deletes++;
    if (is_due_for_compaction(cuckoo->table_count, cuckoo->items, cuckoo->deletes))
        rb_cuckoo_compact(cuckoo, false);
    return true;
}

static uint64_t slot_count(const struct rb_cuckoo *cuckoo) {
    uint64_t slots = 0;
    for (uint32_t i = 0; i < cuckoo->table_count; i++) slots += cuckoo->tables[i].slots.size;
    return slots;
}

static double load(const struct rb_cuckoo *cuckoo) {
    return fmin(1, (double)cuckoo->items / (double)slot_count(cuckoo));
}

/* The chance that one of so many fingerprints in each slot of two buckets is an absent item's. */
static double match_rate(const struct rb_cuckoo *cuckoo, double per_slot) {
    return 1 - pow(1 - 1.0 / FINGERPRINTS, 2 * (double)cuckoo->shape.width * per_slot);
}

static struct filter_info cuckoo_info(const struct filter *filter) {
    const struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    uint64_t slots = slot_count(cuckoo);
    return (struct filter_info){
        .params = {.kind = FILTER_CUCKOO,
                   .layout = FILTER_REDISBLOOM,
                   .capacity = cuckoo->tables[0].slots.size,
                   .error_rate = match_rate(cuckoo, 1),
                   .expansion = cuckoo->shape.expansion,
                   .nonscaling = cuckoo->shape.expansion == 0,
                   .bucket_size = cuckoo->shape.width,
                   .max_iterations = cuckoo->shape.max_kicks},
        .capacity = slots,
        .size = REPORTED_BASE + (uint64_t)REPORTED_PER_TABLE * cuckoo->table_count + slots,
        .memory = sizeof *cuckoo + cuckoo->table_room * sizeof *cuckoo->tables + slots,
        .layers = cuckoo->table_count,
        .items = cuckoo->items,
        .deletes = cuckoo->deletes,
        .buckets = cuckoo->shape.buckets};
}

/* This layout does not count items by table. */
static struct filter_layer_info cuckoo_layer_info(const struct filter *filter, size_t index) {
    const struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    uint64_t slots = cuckoo->tables[index].slots.size;
    return (struct filter_layer_info){
        .bytes = slots, .capacity = slots, .probes = 2, .error_rate = match_rate(cuckoo, 1)};
}

static double cuckoo_estimated_rate(const struct filter *filter) {
    const struct rb_cuckoo *cuckoo = cuckoo_of(filter);
    return match_rate(cuckoo, load(cuckoo) * cuckoo->table_count);
}

static size_t cuckoo_region_count(const struct filter *filter) {
    return cuckoo_of(filter)->table_count;
}

static struct region *cuckoo_region(struct filter *filter, size_t index) {
    return &cuckoo_of(filter)->tables[index].slots;
}

const struct filter_engine redisbloom_cuckoo_engine = {
    .id = ENGINE_REDISBLOOM_CUCKOO,
    .kind = FILTER_CUCKOO,
    .layout = FILTER_REDISBLOOM,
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
    .encode = rb_cuckoo_encode,
    .decode = rb_cuckoo_decode,
    .region_count = cuckoo_region_count,
    .region = cuckoo_region,
};
