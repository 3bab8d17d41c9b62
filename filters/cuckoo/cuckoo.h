/* filters/cuckoo/cuckoo.h: the native cuckoo filter, a list of tables from oldest to newest.
 *
 * An add or a delete goes to the oldest table that matches the item, and an item that matches none
 * goes to the newest. So an older table never starts to match an item, and each delete finds the
 * table of its add. docs/deletion.md has the argument. */
#pragma once

#include "filters/cuckoo/repeats.h"
#include "filters/growth.h"

/* Tables at least double up to the largest size, so memory runs out long before this does. */
enum { CUCKOO_MAX_LAYERS = 64 };
/* Leaves the last table's share of the rate within reach of the widest fingerprint. */
#define CUCKOO_MIN_ERROR_RATE 1e-12

struct cuckoo_layer {
    struct cuckoo_table table;
    /* Slots in use. Only approximate after a dump under writes, so nothing is freed on its word. */
    uint64_t used;
    uint64_t swept; /* Leading bytes of the table that compaction has found to be zero. */
    struct repeats repeats;
};

struct cuckoo_settings {
    struct growth growth;
    uint32_t bucket_size, max_iterations; /* Only reported back. */
};

struct cuckoo {
    struct filter base;
    struct cuckoo_settings settings;
    uint64_t items, deletes;
    struct cuckoo_layer *layers;
    size_t layer_count, layer_room;
};

static inline struct cuckoo_layer *cuckoo_newest(const struct cuckoo *cuckoo) {
    return &cuckoo->layers[cuckoo->layer_count - 1];
}

/* Beyond what growth_from_params asks. */
bool cuckoo_growth_is_valid(const struct growth *growth);
/* A filter with no layers yet; NULL if memory is refused. */
struct cuckoo *cuckoo_new(const struct cuckoo_settings *settings, struct filter_mem *mem);
void cuckoo_destroy(struct filter *filter);
/* False changes nothing. */
bool cuckoo_append_layer(struct cuckoo *cuckoo, struct cuckoo_shape table,
                         struct repeats_shape repeats);
void cuckoo_drop_layer(struct cuckoo *cuckoo, size_t index);

void cuckoo_hash(const struct filter *filter, const struct filter_item *items, size_t count,
                 struct filter_hash *hashes);
void cuckoo_prefetch(const struct filter *filter, const struct filter_hash *hashes, size_t count);
void cuckoo_lookup(const struct filter *filter, const struct filter_hash *hashes, size_t count,
                   uint8_t *found);

void cuckoo_encode(const struct filter *filter, struct encoder *header);
enum filter_status cuckoo_decode(struct decoder *header, struct filter_mem *mem,
                                 struct filter **out);
