/* The sliding-window engine: a ring of chains, one for each slice of time.
 *
 * Time is cut into periods of window / slices. An add goes to the current period's chain, and a
 * lookup asks that and the `slices` before it. Each chain has an equal share of the error rate. It
 * starts with room for its share of a steady flow, and grows like any chain in a burst.
 *
 * A lapsed chain is wiped by the first add that needs its place in the ring, so that the bits
 * depend on the journalled adds alone. */
#include "filters/bloom/window.h"

#include <math.h>

#include "filters/bloom/chain.h"

enum { DEFAULT_SLICES = 8 };
/* Two million years: keeps age * slices within 64 bits. */
#define GREATEST_AGE ((int64_t)1 << 56)
/* A chain that grows triples in size, so it starts with room for a flow that is a little uneven,
 * and for this many standard deviations of a random one. */
#define SPARE_SHARE 0.2
#define SPARE_DEVIATIONS 2

struct slice {
    uint64_t period;
    uint64_t renewed; /* Of its items, those added again in a later period. */
    struct chain chain;
};

struct window {
    struct filter base;
    struct growth growth;
    uint64_t window_ms;
    int64_t age;     /* At the latest change. No slice is from a later period. */
    uint64_t period; /* That age's. */
    struct window_tie tie;
    /* These two are not stored. */
    struct filter_time arrival; /* Of the latest change, if it was made by another clock. */
    int64_t insert_age;
    uint32_t ring_size; /* One more than the slices. */
    struct slice ring[];
};

static const struct window *window_of(const struct filter *filter) {
    return (const struct window *)filter;
}

static size_t struct_size(size_t ring_size) {
    return sizeof(struct window) + ring_size * sizeof(struct slice);
}

static struct chain_rules rules_for(const struct growth *growth, size_t ring_size,
                                    struct filter_mem *mem) {
    return (struct chain_rules){growth, growth_budget(growth) / (double)ring_size, mem};
}

static struct chain_rules rules_of(const struct window *window) {
    return rules_for(&window->growth, window->ring_size, window->base.mem);
}

static uint64_t period_at(const struct window *window, int64_t age) {
    return (uint64_t)age * (window->ring_size - 1) / window->window_ms;
}

static bool is_live(const struct window *window, const struct slice *slice, uint64_t period) {
    return slice->period + window->ring_size > period;
}

/* Whether a question asked in `period` need consult the slice. */
static bool has_items(const struct window *window, const struct slice *slice, uint64_t period) {
    return is_live(window, slice, period) && slice->chain.layers[0].items > 0;
}

static size_t place_before(const struct window *window, size_t place) {
    return (place > 0 ? place : window->ring_size) - 1;
}

/* 0 for bad parameters. */
static size_t ring_size_for(const struct filter_params *params, struct growth *growth) {
    if (!growth_from_params(params, growth) || params->slices > FILTER_MAX_SLICES) return 0;
    return (params->slices > 0 ? params->slices : DEFAULT_SLICES) + 1;
}

static struct bloom_layer plan_first_layer(const struct growth *growth, size_t ring_size) {
    struct growth first = *growth;
    double share = (double)growth->capacity / (double)(ring_size - 1);
    double roomy = share * (1 + SPARE_SHARE) + SPARE_DEVIATIONS * sqrt(share) + 1;
    if (growth_allowed(growth) && roomy < (double)growth->capacity)
        first.capacity = (uint64_t)roomy;
    return chain_plan(rules_for(&first, ring_size, NULL));
}

static struct window *allocate(const struct growth *growth, uint64_t window_ms, size_t ring_size,
                               struct filter_mem *mem) {
    struct window *window = mem->allocate(mem, struct_size(ring_size));
    if (!window) return NULL;
    window->base = (struct filter){
        .engine = &window_engine, .mem = mem, .hash_size = hash_size_for_rate(growth->error_rate)};
    window->growth = *growth;
    window->window_ms = window_ms;
    window->ring_size = ring_size;
    for (size_t i = 0; i < ring_size; i++) chain_begin(&window->ring[i].chain, i);
    return window;
}

static void destroy(struct filter *filter) {
    struct window *window = (struct window *)filter;
    for (size_t i = 0; i < window->ring_size; i++)
        chain_truncate(&window->ring[i].chain, 0, filter->mem);
    filter->mem->release(filter->mem, window, struct_size(window->ring_size));
}

static enum filter_status create(const struct filter_params *params, struct filter_mem *mem,
                                 struct filter **out) {
    struct growth growth;
    size_t ring_size = ring_size_for(params, &growth);
    if (ring_size == 0) return FILTER_BAD_PARAMS;
    struct window *window = allocate(&growth, params->window_ms, ring_size, mem);
    if (!window) return FILTER_NO_MEMORY;
    struct bloom_layer plan = plan_first_layer(&growth, ring_size);
    bool made = true;
    for (size_t i = 0; made && i < ring_size; i++)
        made = chain_append(&window->ring[i].chain, &plan, mem);
    return engine_hand_over(&window->base, made ? FILTER_OK : FILTER_NO_MEMORY, out);
}

static uint64_t planned_size(const struct filter_params *params) {
    struct growth growth;
    size_t ring_size = ring_size_for(params, &growth);
    if (ring_size == 0) return 0;
    uint64_t lines = plan_first_layer(&growth, ring_size).shape.lines;
    return lines < LINE_MAX_COUNT ? struct_size(ring_size) + ring_size * lines * LINE_SIZE : 0;
}

static void reuse(struct window *window, struct slice *slice, uint64_t period) {
    if (slice->chain.layers[0].items > 0 || slice->chain.count > 1) window->base.generation++;
    chain_clear(&slice->chain, rules_of(window));
    slice->period = period;
    slice->renewed = 0;
}

/* Also gives back what a burst added to any slice that has lapsed since. */
static void begin_period(struct window *window, struct slice *slice) {
    reuse(window, slice, window->period);
    for (struct slice *other = window->ring; other < window->ring + window->ring_size; other++)
        if (other->chain.count > 1 && !is_live(window, other, window->period))
            reuse(window, other, other->period);
}

static enum filter_status clear(struct filter *filter) {
    struct window *window = (struct window *)filter;
    for (size_t i = 0; i < window->ring_size; i++) reuse(window, &window->ring[i], 0);
    return FILTER_OK;
}

int64_t window_age(const struct filter *filter, struct filter_time now) {
    const struct window *window = window_of(filter);
    int64_t age = window->age;
    if (now.clock == 0) return age;
    if (now.clock == window->tie.clock)
        age = now.ms + window->tie.offset;
    else if (now.clock == window->arrival.clock)
        age += now.ms - window->arrival.ms;
    return age < window->age ? window->age : age < GREATEST_AGE ? age : GREATEST_AGE;
}

void window_note_arrival(struct filter *filter, struct filter_time now) {
    struct window *window = (struct window *)filter;
    if (window->arrival.clock != now.clock) window->arrival = now;
}

void window_copy_arrival(struct filter *copy, const struct filter *filter) {
    ((struct window *)copy)->arrival = window_of(filter)->arrival;
}

static void move_to(struct window *window, int64_t age) {
    uint64_t period = period_at(window, age);
    /* A dump may have passed the chain that a lapsing slice's items were renewed into. */
    for (size_t i = 0; period > window->period && i < window->ring_size; i++) {
        const struct slice *slice = &window->ring[i];
        if (has_items(window, slice, window->period) && !is_live(window, slice, period))
            window->base.generation++;
    }
    window->age = age;
    window->period = period;
}

/* The stored age may go back, since a version 1 header can be ahead of its log, but never to
 * before a slice's period. */
static int64_t usable_age(const struct window *window, int64_t age) {
    if (age >= window->age) return age < GREATEST_AGE ? age : GREATEST_AGE;
    for (size_t i = 0; i < window->ring_size; i++)
        if (window->ring[i].period > period_at(window, age)) return window->age;
    return age;
}

struct window_tie window_tie(const struct filter *filter) {
    return window_of(filter)->tie;
}

bool window_set_tie(struct filter *filter, struct window_tie tie, int64_t age) {
    if (tie.clock == 0 || age < 0 || tie.offset > GREATEST_AGE || tie.offset < -GREATEST_AGE)
        return false;
    struct window *window = (struct window *)filter;
    window->tie = tie;
    window_date_inserts(filter, age, true);
    return true;
}

void window_date_inserts(struct filter *filter, int64_t age, bool replayed) {
    struct window *window = (struct window *)filter;
    window->insert_age = usable_age(window, age);
    if (!replayed) return;
    move_to(window, window->insert_age);
    window->arrival = FILTER_NO_TIME;
}

int64_t window_insert_age(const struct filter *filter) {
    return window_of(filter)->insert_age;
}

static const struct chain *current_chain(const struct window *window) {
    return &window->ring[window->period % window->ring_size].chain;
}

static void hash(const struct filter *filter, const struct filter_item *items, size_t count,
                 struct filter_hash *hashes) {
    const struct window *window = window_of(filter);
    chain_hash(current_chain(window), window->growth.seed, filter->hash_size, items, count, hashes);
    /* A lone item's misses can only overlap across the slices. */
    for (size_t i = 0; count == 1 && i < window->ring_size; i++)
        if (has_items(window, &window->ring[i], window->period))
            chain_prefetch(&window->ring[i].chain, hashes, count);
}

static void prefetch(const struct filter *filter, const struct filter_hash *hashes, size_t count) {
    chain_prefetch(current_chain(window_of(filter)), hashes, count);
}

void window_lookup(const struct filter *filter, int64_t age, const struct filter_hash *hashes,
                   size_t count, uint8_t *found) {
    const struct window *window = window_of(filter);
    struct pending pending;
    pending_begin(&pending, hashes, count);
    memset(found, 0, count);
    uint64_t period = period_at(window, age);
    size_t place = window->period % window->ring_size;
    for (size_t i = 0; i < window->ring_size; i++, place = place_before(window, place))
        if (has_items(window, &window->ring[place], period))
            chain_find(&window->ring[place].chain, &pending, found, 1);
}

static void lookup(const struct filter *filter, const struct filter_hash *hashes, size_t count,
                   uint8_t *found) {
    window_lookup(filter, window_of(filter)->age, hashes, count, found);
}

/* Of the items just added to the slice at `place`, those that an older one has are not new. */
static void find_renewals(struct window *window, size_t place, const struct filter_hash *hashes,
                          size_t count, uint8_t *outcomes) {
    struct pending pending = {.hashes = hashes};
    for (size_t i = 0; i < count; i++)
        if (outcomes[i] == FILTER_ITEM_ADDED) pending.positions[pending.count++] = i;
    for (size_t i = 1; i < window->ring_size && pending.count > 0; i++) {
        place = place_before(window, place);
        struct slice *slice = &window->ring[place];
        if (!has_items(window, slice, window->period)) continue;
        size_t before = pending.count;
        chain_find(&slice->chain, &pending, outcomes, ENGINE_ITEM_REFRESHED);
        slice->renewed += before - pending.count;
    }
}

static void insert(struct filter *filter, const struct filter_hash *hashes, size_t count,
                   bool only_absent, uint8_t *outcomes) {
    (void)only_absent;
    struct window *window = (struct window *)filter;
    /* The age moves only with a change, so that the journal tells replicas of it. The first add of
     * a period always is one. */
    if (period_at(window, window->insert_age) != window->period)
        move_to(window, window->insert_age);
    size_t place = window->period % window->ring_size;
    struct slice *slice = &window->ring[place];
    /* Lookups skip a slice that counts no items, so bits forged into one must not answer an add. */
    if (slice->period < window->period || slice->chain.layers[0].items == 0)
        begin_period(window, slice);
    size_t layers = slice->chain.count;
    chain_insert(&slice->chain, rules_of(window), hashes, count, outcomes);
    if (slice->chain.count > layers) filter->generation++; /* The list of regions has shifted. */
    if (memchr(outcomes, FILTER_ITEM_ADDED, count)) window->age = window->insert_age;
    find_renewals(window, place, hashes, count, outcomes);
}

struct filter_info window_info(const struct filter *filter, int64_t age) {
    const struct window *window = window_of(filter);
    uint64_t period = period_at(window, age);
    struct filter_info info = {.params = growth_to_params(&window->growth),
                               .capacity = window->growth.capacity,
                               .memory = struct_size(window->ring_size)};
    info.params.window_ms = window->window_ms;
    info.params.slices = window->ring_size - 1;
    for (size_t i = 0; i < window->ring_size; i++) {
        const struct slice *slice = &window->ring[i];
        struct chain_totals totals = chain_totals(&slice->chain);
        info.memory += totals.memory;
        info.layers += slice->chain.count;
        if (is_live(window, slice, period) && totals.items > slice->renewed)
            info.items += totals.items - slice->renewed;
    }
    info.size = info.memory;
    return info;
}

static struct filter_info info(const struct filter *filter) {
    return window_info(filter, window_of(filter)->age);
}

/* Layers are numbered round the ring. Returns the place that has *layer, and renumbers that. */
static size_t locate(const struct window *window, size_t *layer) {
    size_t place = 0;
    for (; *layer >= window->ring[place].chain.count; place++)
        *layer -= window->ring[place].chain.count;
    return place;
}

static struct filter_layer_info layer_info(const struct filter *filter, size_t layer) {
    const struct window *window = window_of(filter);
    const struct slice *slice = &window->ring[locate(window, &layer)];
    struct filter_layer_info info = chain_layer_info(&slice->chain, layer);
    if (!is_live(window, slice, window->period)) info.items = 0;
    return info;
}

double window_estimated_rate(const struct filter *filter, int64_t age) {
    const struct window *window = window_of(filter);
    double rate = 0;
    for (size_t i = 0; i < window->ring_size; i++)
        if (has_items(window, &window->ring[i], period_at(window, age)))
            rate += (1 - rate) * chain_rate(&window->ring[i].chain);
    return rate;
}

static double estimated_rate(const struct filter *filter) {
    return window_estimated_rate(filter, window_of(filter)->age);
}

static void encode(const struct filter *filter, struct encoder *header) {
    const struct window *window = window_of(filter);
    growth_encode(&window->growth, header);
    encode_varint(header, window->window_ms);
    encode_uint(header, window->ring_size - 1, 1);
    encode_varint(header, window->age);
    for (size_t i = 0; i < window->ring_size; i++) {
        encode_varint(header, window->ring[i].period);
        encode_varint(header, window->ring[i].renewed);
        chain_encode(&window->ring[i].chain, header);
    }
}

/* With `ring` NULL it only checks. */
static enum filter_status decode_ring(struct slice *ring, size_t ring_size, uint64_t last_period,
                                      struct decoder *header, struct chain_rules rules) {
    for (size_t i = 0; i < ring_size; i++) {
        uint64_t period = decode_varint(header), renewed = decode_varint(header);
        if (period > last_period) return FILTER_BAD_DATA;
        enum filter_status status = chain_decode(ring ? &ring[i].chain : NULL, header, rules);
        if (status != FILTER_OK) return status;
        if (!ring) continue;
        ring[i].period = period;
        ring[i].renewed = renewed;
    }
    return FILTER_OK;
}

static enum filter_status decode(struct decoder *header, struct filter_mem *mem,
                                 struct filter **out) {
    struct growth growth = growth_decode(header);
    uint64_t window_ms = decode_varint(header);
    uint64_t slices = decode_uint(header, 1);
    uint64_t age = decode_varint(header);
    if (window_ms < 1 || slices < 1 || slices > FILTER_MAX_SLICES || age > GREATEST_AGE)
        return FILTER_BAD_DATA;
    uint64_t period = age * slices / window_ms;
    struct chain_rules rules = rules_for(&growth, slices + 1, mem);
    struct decoder trial = *header;
    if (decode_ring(NULL, slices + 1, period, &trial, rules) != FILTER_OK) return FILTER_BAD_DATA;

    struct window *window = allocate(&growth, window_ms, slices + 1, mem);
    if (!window) return FILTER_NO_MEMORY;
    window->age = window->insert_age = (int64_t)age;
    window->period = period;
    return engine_hand_over(&window->base,
                            decode_ring(window->ring, slices + 1, period, header, rules), out);
}

static size_t region_count(const struct filter *filter) {
    return info(filter).layers;
}

static struct region *region(struct filter *filter, size_t index) {
    struct window *window = (struct window *)filter;
    struct chain *chain = &window->ring[locate(window, &index)].chain;
    return &chain->layers[index].bits;
}

const struct filter_engine window_engine = {
    .id = ENGINE_WINDOW,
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
    .info = info,
    .layer_info = layer_info,
    .estimated_rate = estimated_rate,
    .encode = encode,
    .decode = decode,
    .region_count = region_count,
    .region = region,
};
