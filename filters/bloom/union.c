/* Merging native Bloom filters: layer by layer, the OR of their bits. */
#include <math.h>

#include "filters/bloom/bloom.h"

/* Overfilled layers may take this much of the budget that growth has not given out. */
#define SPARE_BUDGET_SHARE 0.85
/* An estimate this many standard errors short of the sum of the counts shows no real overlap. */
#define OVERLAP_ERRORS 3

enum { BLOCK_LINES = 64 };

struct parts {
    const struct bloom *dest;
    const struct filter *const *sources;
    size_t count; /* Including `dest`, which is part 0. */
};

static const struct bloom *part(struct parts parts, size_t index) {
    return index == 0 ? parts.dest : bloom_of(parts.sources[index - 1]);
}

static const char *why_different(const struct bloom *a, const struct bloom *b) {
    if (a->growth.seed != b->growth.seed) return "the filters have different seeds";
    if (a->growth.error_rate != b->growth.error_rate)
        return "the filters have different error rates";
    if (a->growth.capacity != b->growth.capacity) return "the filters have different capacities";
    if (growth_allowed(&a->growth) != growth_allowed(&b->growth))
        return "a scaling and a non-scaling filter have different shapes";
    for (size_t i = 0; i < a->chain.count && i < b->chain.count; i++) {
        struct line_shape x = a->chain.layers[i].shape, y = b->chain.layers[i].shape;
        if (x.lines != y.lines || x.visits != y.visits || x.marks != y.marks)
            return "the filters have layers of different shapes";
    }
    return NULL;
}

/* Some lines of one layer of the union. */
struct block {
    uint64_t words[BLOCK_LINES * LINE_LANES];
    size_t size;
};

static void gather(struct block *block, struct parts parts, size_t depth, size_t offset,
                   size_t layer_size) {
    size_t left = layer_size - offset;
    block->size = left < sizeof block->words ? left : sizeof block->words;
    memset(block->words, 0, block->size);
    for (size_t i = 0; i < parts.count; i++) {
        const struct chain *chain = &part(parts, i)->chain;
        if (depth >= chain->count) continue;
        const struct bloom_layer *layer = &chain->layers[depth];
        uint8_t *restrict to = (uint8_t *)block->words;
        const uint8_t *restrict from = layer->bits.bytes + offset;
        for (size_t at = 0, size = block->size; at < size; at++) to[at] |= from[at];
    }
}

/* The chance that a line holds a stranger's marks, summed over the ways to choose their lanes. */
static double line_matches(const uint64_t *lanes, unsigned marks) {
    double sums[LINE_LANES + 1] = {1};
    for (unsigned lane = 0; lane < LINE_LANES; lane++) {
        double fill = __builtin_popcountll(lanes[lane]) / (double)LANE_BITS;
        for (unsigned chosen = marks; chosen > 0; chosen--) sums[chosen] += sums[chosen - 1] * fill;
    }
    return sums[marks];
}

/* The false-positive rate of the union's layer, exactly, from its bits. */
static double measure_rate(struct parts parts, size_t depth, const struct bloom_layer *plan) {
    double sum = 0;
    struct block block;
    for (size_t offset = 0; offset < plan->bits.size; offset += block.size) {
        gather(&block, parts, depth, offset, plan->bits.size);
        for (size_t line = 0; line < block.size / LINE_SIZE; line++)
            sum += line_matches(block.words + line * LINE_LANES, plan->shape.marks);
    }
    double ways = (double)plan->shape.lines * (double)probe_lane_sets(plan->shape.marks).count;
    return sizing_power(sum / ways, plan->shape.visits);
}

/* Counts cannot simply be added, since the parts may share items, so the bits decide. */
static uint64_t count_items(struct parts parts, size_t depth, const struct bloom_layer *fullest,
                            double sum) {
    if (sum == (double)fullest->items) return fullest->items;
    uint64_t marked = 0;
    bool gains = false;
    struct block block;
    for (size_t offset = 0; offset < fullest->bits.size; offset += block.size) {
        gather(&block, parts, depth, offset, fullest->bits.size);
        gains = gains || memcmp(block.words, fullest->bits.bytes + offset, block.size) != 0;
        for (size_t i = 0; i < block.size / sizeof *block.words; i++)
            if (block.words[i]) marked += __builtin_popcountll(block.words[i]);
    }
    if (!gains) return fullest->items;
    double error, items = sizing_items_for_bits(fullest->shape, marked, &error);
    if (items + OVERLAP_ERRORS * error + 0.5 >= sum) items = sum;
    return (uint64_t)fmin(fmax(items + 0.5, (double)fullest->items + 1), (double)marked);
}

/* The count and rate that the union's layer will have. */
static struct bloom_layer plan_layer(struct parts parts, size_t depth,
                                     const struct bloom_layer *pattern) {
    const struct bloom_layer *fullest = pattern;
    double sum = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const struct chain *chain = &part(parts, i)->chain;
        if (depth >= chain->count) continue;
        const struct bloom_layer *layer = &chain->layers[depth];
        sum += (double)layer->items;
        if (layer->items > fullest->items) fullest = layer;
    }
    struct bloom_layer plan = *pattern;
    plan.items = count_items(parts, depth, fullest, sum);
    if (plan.items > plan.capacity) plan.rate = fmax(plan.rate, measure_rate(parts, depth, &plan));
    return plan;
}

static void write_layer(struct bloom_layer *layer, struct parts parts, size_t depth) {
    struct block block;
    for (size_t offset = 0; offset < layer->bits.size; offset += block.size) {
        gather(&block, parts, depth, offset, layer->bits.size);
        if (memcmp(layer->bits.bytes + offset, block.words, block.size) == 0) continue;
        region_will_write(&layer->bits, offset, block.size);
        memcpy(layer->bits.bytes + offset, block.words, block.size);
    }
}

static bool apply(struct bloom *dest, struct parts parts, const struct bloom_layer *plans,
                  size_t depth) {
    size_t had = dest->chain.count;
    for (size_t i = had; i < depth; i++) {
        if (chain_append(&dest->chain, &plans[i], dest->base.mem)) continue;
        chain_truncate(&dest->chain, had, dest->base.mem);
        return false;
    }
    for (size_t i = 0; i < depth; i++) {
        write_layer(&dest->chain.layers[i], parts, i);
        dest->chain.layers[i].items = plans[i].items;
        dest->chain.layers[i].rate = plans[i].rate;
    }
    return true;
}

/* Measured from the growth schedule, so that merge after merge cannot creep up on the budget. */
static double spending_limit(const struct bloom *bloom) {
    double budget = growth_budget(&bloom->growth);
    double scheduled = growth_first_rate(&bloom->growth, budget);
    for (size_t i = 1; i < bloom->chain.count; i++)
        scheduled += growth_next_rate(budget, scheduled);
    return fmax(scheduled + (budget - scheduled) * SPARE_BUDGET_SHARE,
                chain_totals(&bloom->chain).rate);
}

enum filter_status bloom_merge(struct filter *dest, const struct filter *const *sources,
                               size_t count, bool force, const char **reason) {
    struct parts parts = {bloom_of(dest), sources, count + 1};
    const struct bloom *deepest = parts.dest;
    for (size_t i = 1; i < parts.count; i++)
        if (part(parts, i)->chain.count > deepest->chain.count) deepest = part(parts, i);
    for (size_t i = 0; i < parts.count; i++) {
        *reason = why_different(deepest, part(parts, i));
        if (*reason) return FILTER_MISMATCH;
    }

    struct bloom_layer plans[GROWTH_MAX_LAYERS];
    size_t depth = deepest->chain.count;
    double needed = 0;
    for (size_t i = 0; i < depth; i++) {
        plans[i] = plan_layer(parts, i, &deepest->chain.layers[i]);
        needed += plans[i].rate;
    }
    if (!force && needed > spending_limit(deepest)) {
        *reason = "the combined fill would exceed the error rate";
        return FILTER_FULL;
    }
    return apply((struct bloom *)dest, parts, plans, depth) ? FILTER_OK : FILTER_NO_MEMORY;
}
