/* The native Bloom engine: one chain. */
#include "filters/bloom/bloom.h"

static struct chain *chain_of(struct filter *filter) {
    return &((struct bloom *)filter)->chain;
}

static struct chain_rules rules_for(const struct growth *growth, struct filter_mem *mem) {
    return (struct chain_rules){growth, growth_budget(growth), mem};
}

static struct chain_rules rules_of(const struct filter *filter) {
    return rules_for(&bloom_of(filter)->growth, filter->mem);
}

static struct filter *allocate(const struct growth *growth, struct filter_mem *mem) {
    struct bloom *bloom = mem->allocate(mem, sizeof *bloom);
    if (!bloom) return NULL;
    bloom->base = (struct filter){
        .engine = &bloom_engine, .mem = mem, .hash_size = hash_size_for_rate(growth->error_rate)};
    bloom->growth = *growth;
    chain_begin(&bloom->chain, 0);
    return &bloom->base;
}

static void destroy(struct filter *filter) {
    chain_truncate(chain_of(filter), 0, filter->mem);
    filter->mem->release(filter->mem, filter, sizeof(struct bloom));
}

static enum filter_status create(const struct filter_params *params, struct filter_mem *mem,
                                 struct filter **out) {
    struct growth growth;
    if (!growth_from_params(params, &growth)) return FILTER_BAD_PARAMS;
    struct filter *filter = allocate(&growth, mem);
    if (!filter) return FILTER_NO_MEMORY;
    struct bloom_layer plan = chain_plan(rules_of(filter));
    return engine_hand_over(
        filter, chain_append(chain_of(filter), &plan, mem) ? FILTER_OK : FILTER_NO_MEMORY, out);
}

static uint64_t planned_size(const struct filter_params *params) {
    struct growth growth;
    if (!growth_from_params(params, &growth)) return 0;
    uint64_t lines = chain_plan(rules_for(&growth, NULL)).shape.lines;
    return lines < LINE_MAX_COUNT ? sizeof(struct bloom) + lines * LINE_SIZE : 0;
}

static enum filter_status clear(struct filter *filter) {
    chain_clear(chain_of(filter), rules_of(filter));
    return FILTER_OK;
}

static void hash(const struct filter *filter, const struct filter_item *items, size_t count,
                 struct filter_hash *hashes) {
    const struct bloom *bloom = bloom_of(filter);
    chain_hash(&bloom->chain, bloom->growth.seed, filter->hash_size, items, count, hashes);
}

static void prefetch(const struct filter *filter, const struct filter_hash *hashes, size_t count) {
    chain_prefetch(&bloom_of(filter)->chain, hashes, count);
}

static void lookup(const struct filter *filter, const struct filter_hash *hashes, size_t count,
                   uint8_t *found) {
    struct pending pending;
    pending_begin(&pending, hashes, count);
    memset(found, 0, count);
    chain_find(&bloom_of(filter)->chain, &pending, found, 1);
}

static void insert(struct filter *filter, const struct filter_hash *hashes, size_t count,
                   bool only_absent, uint8_t *outcomes) {
    (void)only_absent;
    chain_insert(chain_of(filter), rules_of(filter), hashes, count, outcomes);
}

static struct filter_info info(const struct filter *filter) {
    const struct bloom *bloom = bloom_of(filter);
    struct chain_totals totals = chain_totals(&bloom->chain);
    return (struct filter_info){.params = growth_to_params(&bloom->growth),
                                .capacity = totals.capacity,
                                .size = sizeof *bloom + totals.memory,
                                .memory = sizeof *bloom + totals.memory,
                                .layers = bloom->chain.count,
                                .items = totals.items};
}

static struct filter_layer_info layer_info(const struct filter *filter, size_t layer) {
    return chain_layer_info(&bloom_of(filter)->chain, layer);
}

static double estimated_rate(const struct filter *filter) {
    return chain_rate(&bloom_of(filter)->chain);
}

static void encode(const struct filter *filter, struct encoder *header) {
    growth_encode(&bloom_of(filter)->growth, header);
    chain_encode(&bloom_of(filter)->chain, header);
}

static enum filter_status decode(struct decoder *header, struct filter_mem *mem,
                                 struct filter **out) {
    struct growth growth = growth_decode(header);
    struct decoder trial = *header;
    if (chain_decode(NULL, &trial, rules_for(&growth, mem)) != FILTER_OK) return FILTER_BAD_DATA;
    struct filter *filter = allocate(&growth, mem);
    if (!filter) return FILTER_NO_MEMORY;
    return engine_hand_over(filter, chain_decode(chain_of(filter), header, rules_of(filter)), out);
}

static size_t region_count(const struct filter *filter) {
    return bloom_of(filter)->chain.count;
}

static struct region *region(struct filter *filter, size_t index) {
    return &chain_of(filter)->layers[index].bits;
}

const struct filter_engine bloom_engine = {
    .id = ENGINE_BLOOM,
    .kind = FILTER_BLOOM,
    .layout = FILTER_NATIVE,
    .create = create,
    .planned_size = planned_size,
    .destroy = destroy,
    .clear = clear,
    .hash = hash,
    .prefetch = prefetch,
    .lookup = lookup,
    .insert = insert,
    .merge = bloom_merge,
    .info = info,
    .layer_info = layer_info,
    .estimated_rate = estimated_rate,
    .encode = encode,
    .decode = decode,
    .region_count = region_count,
    .region = region,
};
