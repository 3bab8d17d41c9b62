/* A chain's layers: making, describing and storing them. */
#include "filters/bloom/chain.h"

/* One visit at 1% takes 4% more memory than the classic formula, and two take 1% more. A filter
 * that may grow favours speed, and one that may not favours size. */
#define LEAST_LINE_RATE_SCALING 0.0079
#define LEAST_LINE_RATE_FIXED 0.05

static struct bloom_layer plan_layer(const struct growth *growth, uint64_t capacity, double rate) {
    double least = growth_allowed(growth) ? LEAST_LINE_RATE_SCALING : LEAST_LINE_RATE_FIXED;
    return (struct bloom_layer){
        .shape = sizing_plan(capacity, rate, least), .capacity = capacity, .rate = rate};
}

struct bloom_layer chain_plan(struct chain_rules rules) {
    return plan_layer(rules.growth, rules.growth->capacity,
                      growth_first_rate(rules.growth, rules.budget));
}

void chain_begin(struct chain *chain, unsigned number) {
    *chain = (struct chain){.layers = &chain->only, .room = 1, .number = number};
}

static void replace_list(struct chain *chain, struct bloom_layer *layers, size_t room,
                         struct filter_mem *mem) {
    memcpy(layers, chain->layers, chain->count * sizeof *layers);
    if (chain->room > 1) mem->release(mem, chain->layers, chain->room * sizeof *layers);
    chain->layers = layers;
    chain->room = room;
}

bool chain_append(struct chain *chain, const struct bloom_layer *plan, struct filter_mem *mem) {
    if (chain->count == GROWTH_MAX_LAYERS || plan->shape.lines == LINE_MAX_COUNT) return false;
    struct bloom_layer layer = *plan;
    layer.salt = probe_first_salt((uint64_t)chain->number << 32 | chain->count);
    if (!region_allocate(&layer.bits, mem, layer.shape.lines * LINE_SIZE)) return false;
    if (chain->count == chain->room) {
        struct bloom_layer *layers = mem->allocate(mem, (chain->count + 1) * sizeof layer);
        if (!layers) {
            region_release(&layer.bits, mem);
            return false;
        }
        replace_list(chain, layers, chain->count + 1, mem);
    }
    chain->layers[chain->count++] = layer;
    return true;
}

bool chain_grow(struct chain *chain, struct chain_rules rules) {
    uint64_t last_capacity = chain->layers[chain->count - 1].capacity;
    struct bloom_layer plan =
        plan_layer(rules.growth, growth_next_capacity(rules.growth, chain->count, last_capacity),
                   growth_next_rate(rules.budget, chain_totals(chain).rate));
    return chain_append(chain, &plan, rules.mem);
}

void chain_truncate(struct chain *chain, size_t count, struct filter_mem *mem) {
    while (chain->count > count) region_release(&chain->layers[--chain->count].bits, mem);
    if (chain->count <= 1 && chain->room > 1) replace_list(chain, &chain->only, 1, mem);
}

/* Fresh pages are quicker than zeroing a large array,
 * and leave the old one to a running capture. */
static void wipe(struct region *bits, struct filter_mem *mem) {
    struct region fresh;
    if (bits->size >= FILTER_MEM_MAPPED_SIZE && region_allocate(&fresh, mem, bits->size)) {
        region_release(bits, mem);
        *bits = fresh;
        return;
    }
    region_will_write(bits, 0, bits->size);
    memset(bits->bytes, 0, bits->size);
}

void chain_clear(struct chain *chain, struct chain_rules rules) {
    chain_truncate(chain, 1, rules.mem);
    wipe(&chain->only.bits, rules.mem);
    chain->only.items = 0;
    chain->only.rate = growth_first_rate(rules.growth, rules.budget);
}

struct chain_totals chain_totals(const struct chain *chain) {
    struct chain_totals totals = {.memory = chain->room > 1 ? chain->room * sizeof chain->only : 0};
    for (size_t i = 0; i < chain->count; i++) {
        totals.capacity += chain->layers[i].capacity;
        totals.items += chain->layers[i].items;
        totals.memory += chain->layers[i].bits.size;
        totals.rate += chain->layers[i].rate;
    }
    return totals;
}

struct filter_layer_info chain_layer_info(const struct chain *chain, size_t layer) {
    const struct bloom_layer *it = &chain->layers[layer];
    return (struct filter_layer_info){.bytes = it->bits.size,
                                      .capacity = it->capacity,
                                      .items = it->items,
                                      .probes = it->shape.visits * it->shape.marks,
                                      .error_rate = it->rate};
}

double chain_rate(const struct chain *chain) {
    double rate = 0;
    for (size_t i = 0; i < chain->count; i++) {
        const struct bloom_layer *layer = &chain->layers[i];
        double expected = sizing_rate_of_counted(layer->shape, layer->items);
        /* A merge that overfills a layer measures its rate, which beats the model. */
        rate += (1 - rate) * (expected < layer->rate ? expected : layer->rate);
    }
    return rate;
}

void chain_encode(const struct chain *chain, struct encoder *header) {
    encode_uint(header, chain->count, 1);
    for (size_t i = 0; i < chain->count; i++) {
        const struct bloom_layer *layer = &chain->layers[i];
        line_shape_encode(layer->shape, header);
        encode_varint(header, layer->capacity);
        encode_varint(header, layer->items);
        encode_double(header, layer->rate);
    }
}

enum filter_status chain_decode(struct chain *chain, struct decoder *header,
                                struct chain_rules rules) {
    uint64_t count = decode_uint(header, 1);
    if (count < 1 || count > (growth_allowed(rules.growth) ? GROWTH_MAX_LAYERS : 1))
        return FILTER_BAD_DATA;
    for (; count > 0; count--) {
        struct bloom_layer plan = {.shape = line_shape_decode(header)};
        plan.capacity = decode_varint(header);
        plan.items = decode_varint(header);
        plan.rate = decode_double(header);
        /* Each counted item has set a bit of its own. */
        uint64_t bits = plan.shape.lines * LINE_BITS;
        if (header->failed || plan.capacity < 1 || plan.capacity > bits || plan.items > bits ||
            !(plan.rate > 0 && plan.rate <= 1))
            return FILTER_BAD_DATA;
        if (chain && !chain_append(chain, &plan, rules.mem)) return FILTER_NO_MEMORY;
    }
    return FILTER_OK;
}
