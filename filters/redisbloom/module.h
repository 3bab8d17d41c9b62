/* filters/redisbloom/module.h: RedisBloom-layout filters as the fields of a Redis module value,
 * which is how DUMP payloads and RDB files hold them. The caller frames the fields. */
#pragma once

#include "filters/filter.h"

#define REDISBLOOM_BLOOM_TYPE "MBbloom--"
#define REDISBLOOM_CUCKOO_TYPE "MBbloomCF"

#define REDISBLOOM_MAX_ERROR_RATE 0.25

/* The version that is written, and the newest that is read. */
enum { REDISBLOOM_ENCODING = 4, REDISBLOOM_MAX_CAPACITY = 1 << 30 };
/* A cuckoo filter's tables times its bucket size: a lookup reads twice as many slots. */
enum { REDISBLOOM_MAX_DEPTH = 32768 };

/* After a failure a source sets `failed`, and gives zeros from then on. */
struct module_source {
    uint64_t (*read_uint)(struct module_source *source);
    double (*read_double)(struct module_source *source);
    /* The next string's size, once it is known that the input can hold that much. */
    uint64_t (*open_string)(struct module_source *source);
    void (*read_string)(struct module_source *source, uint8_t *zeroed);
    bool failed;
};

struct module_sink {
    void (*write_uint)(struct module_sink *sink, uint64_t value);
    void (*write_double)(struct module_sink *sink, double value);
    void (*write_string)(struct module_sink *sink, const uint8_t *bytes, size_t size);
};

/* Validates untrusted fields. On FILTER_OK the caller owns *out; otherwise *out is NULL.
 * FILTER_UNSUPPORTED for a newer encoding, FILTER_FULL beyond REDISBLOOM_MAX_DEPTH, and
 * FILTER_MISMATCH for a cuckoo filter from before RedisBloom 2.2, which had another hash. */
enum filter_status redisbloom_read_module(enum filter_kind kind, unsigned encoding,
                                          struct module_source *source, struct filter_mem *mem,
                                          struct filter **out);
/* `filter` has RedisBloom's layout. */
void redisbloom_write_module(const struct filter *filter, struct module_sink *sink);

/* As filter_create, but as RedisBloom did it before version 8: a capacity may pass
 * REDISBLOOM_MAX_CAPACITY, and a Bloom filter's error rate and expansion are taken as they are. */
enum filter_status redisbloom_create_unbounded_bloom(const struct filter_params *params,
                                                     struct filter_mem *mem, struct filter **out);
enum filter_status redisbloom_create_unbounded_cuckoo(const struct filter_params *params,
                                                      struct filter_mem *mem, struct filter **out);

/* Whether filter_remove would find the item and then go through whole tables, as a cuckoo filter in
 * this layout does after enough deletes. */
bool redisbloom_remove_compacts(const struct filter *filter, struct filter_item item);
