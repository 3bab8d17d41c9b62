/* filters/bloom/chain.h: a growing list of Bloom layers that share an error budget. A plain filter
 * is one chain, and a sliding window has one for each slice. A chain must not be moved. */
#pragma once

#include "filters/bloom/kernel.h"
#include "filters/growth.h"

struct chain {
    struct bloom_layer *layers; /* Oldest first. Points at `only` until there are two. */
    uint16_t count, room;
    uint16_t number; /* Tells a window's chains apart, so that their salts differ. */
    struct bloom_layer only;
};

/* What a chain's owner keeps for it. */
struct chain_rules {
    const struct growth *growth;
    double budget;
    struct filter_mem *mem;
};

/* The hashes of one batch that are still in question. */
struct pending {
    const struct filter_hash *hashes;
    size_t count;
    uint8_t positions[FILTER_BATCH];
};

void pending_begin(struct pending *pending, const struct filter_hash *hashes, size_t count);

/* A first layer without its bits. */
struct bloom_layer chain_plan(struct chain_rules rules);
/* Leaves a chain without layers, which can be appended to or released. */
void chain_begin(struct chain *chain, unsigned number);
/* Copies the plan's shape, capacity, items and rate, and gives it zeroed bits. False if memory is
 * refused or the chain is at its limit, and then changes nothing. */
bool chain_append(struct chain *chain, const struct bloom_layer *plan, struct filter_mem *mem);
/* Appends the next layer of the growth schedule, or fails likewise. */
bool chain_grow(struct chain *chain, struct chain_rules rules);
/* Releases all layers but the first `count`. */
void chain_truncate(struct chain *chain, size_t count, struct filter_mem *mem);
/* Back to one empty layer. Cannot fail. */
void chain_clear(struct chain *chain, struct chain_rules rules);

/* Hashes a batch and prefetches for it. */
void chain_hash(const struct chain *chain, uint64_t seed, uint8_t hash_size,
                const struct filter_item *items, size_t count, struct filter_hash *hashes);
/* Starts fetching for a batch of a few. A larger one is fetched as it is worked on. */
void chain_prefetch(const struct chain *chain, const struct filter_hash *hashes, size_t count);
/* Sets marks[position] to `mark` for the pending hashes that the chain matches, and takes them
 * out of `pending`; no pending hash may have that mark yet. */
void chain_find(const struct chain *chain, struct pending *pending, uint8_t *marks, uint8_t mark);
/* As an engine's insert, after chain_hash or chain_prefetch. */
void chain_insert(struct chain *chain, struct chain_rules rules, const struct filter_hash *hashes,
                  size_t count, uint8_t *outcomes);

struct chain_totals {
    uint64_t capacity, items;
    uint64_t memory; /* Beyond the struct itself. */
    double rate;     /* The part of the budget given out. */
};

struct chain_totals chain_totals(const struct chain *chain);
struct filter_layer_info chain_layer_info(const struct chain *chain, size_t layer);
/* The expected false-positive rate now. */
double chain_rate(const struct chain *chain);

void chain_encode(const struct chain *chain, struct encoder *header);
/* Appends the header's layers to `chain`, or with NULL only checks and skips them. */
enum filter_status chain_decode(struct chain *chain, struct decoder *header,
                                struct chain_rules rules);
