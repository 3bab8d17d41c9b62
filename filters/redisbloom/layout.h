/* filters/redisbloom/layout.h: the two filters of RedisBloom's layout. Private to filters/.
 *
 * Every choice here is fixed by compatibility: equal commands must give the bytes that RedisBloom
 * would hold. Each engine's header is RedisBloom's SCANDUMP header. */
#pragma once

#include "filters/engine.h"
#include "filters/redisbloom/module.h"

enum { REDISBLOOM_CHUNK_SIZE = 16 << 20 };

enum rb_bloom_flag {
    RB_EXACT_SIZE = 1,
    RB_SIZE_IS_EXPONENT = 2,
    RB_HASH_64 = 4,
    RB_NONSCALING = 8,
    RB_ALL_FLAGS = 15,
};

/* Each layer halves the error rate, which a double allows 1074 times;
 * that bounds the probes too. */
enum { RB_MAX_LAYERS = 1100, RB_MAX_PROBES = 1100 };

struct rb_layer {
    struct region bits;
    uint64_t modulus, reciprocal;
    uint64_t capacity, count;
    double error, bits_per_item;
    uint32_t probes;
    uint8_t exponent;
};

struct rb_bloom {
    struct filter base;
    struct rb_layer *layers; /* Oldest first. */
    uint32_t layer_count, layer_room, flags, expansion;
    uint64_t total;
};

/* Without layers; NULL if memory is refused. */
struct rb_bloom *rb_bloom_new(struct filter_mem *mem, uint32_t flags, uint32_t expansion);
/* Appends a copy of `layer` with `size` zero bytes. */
bool rb_bloom_append(struct rb_bloom *bloom, struct rb_layer layer, uint64_t size);
double rb_bloom_probes_for(double bits_per_item);
void rb_bloom_encode(const struct filter *filter, struct encoder *header);
enum filter_status rb_bloom_decode(struct decoder *header, struct filter_mem *mem,
                                   struct filter **out);

enum { RB_CUCKOO_HEADER_SIZE = 38 };

struct rb_cuckoo_shape {
    uint64_t buckets; /* Of the first table. */
    uint64_t width, max_kicks, expansion;
};

static inline uint64_t rb_most_tables(const struct rb_cuckoo_shape *shape) {
    return REDISBLOOM_MAX_DEPTH / shape->width;
}

struct rb_table {
    struct region slots;
    uint64_t mask; /* Its buckets, less one. */
};

struct rb_cuckoo {
    struct filter base;
    struct rb_table *tables; /* Oldest first. */
    uint32_t table_count, table_room;
    struct rb_cuckoo_shape shape;
    uint64_t items, deletes;
    uint64_t table_limit; /* 0 for none. */
};

/* Without tables; NULL if memory is refused. */
struct rb_cuckoo *rb_cuckoo_new(struct filter_mem *mem, struct rb_cuckoo_shape shape);
/* The buckets of the table that would come next; 0 if there can be none. */
uint64_t rb_cuckoo_next_buckets(const struct rb_cuckoo *cuckoo);
enum filter_status rb_cuckoo_append(struct rb_cuckoo *cuckoo);
void rb_cuckoo_encode(const struct filter *filter, struct encoder *header);
enum filter_status rb_cuckoo_decode(struct decoder *header, struct filter_mem *mem,
                                    struct filter **out);

/* A filter with a zeroed body, from a client's SCANDUMP header. */
enum filter_status redisbloom_read_header(enum filter_kind kind, const uint8_t *header, size_t size,
                                          struct filter_mem *mem, struct filter **out);

/* Makes room for one more element in an array of `count`. NULL leaves it as it was. */
static inline void *rb_make_room(struct filter_mem *mem, void *array, size_t element_size,
                                 uint32_t count, uint32_t *room) {
    if (count < *room) return array;
    uint32_t wanted = count > 0 ? 2 * count : 1;
    array = array ? mem->resize(mem, array, *room * element_size, wanted * element_size)
                  : mem->allocate(mem, wanted * element_size);
    if (array) *room = wanted;
    return array;
}
