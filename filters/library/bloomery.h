/* bloomery.h: Bloom, counting Bloom and cuckoo filters, as the Bloomery server keeps them.
 *
 * Items are arbitrary bytes, borrowed for the call. Calls on one filter must not overlap, lookups
 * included; different filters share nothing. A call that fails changes nothing unless it says
 * otherwise, and sets any filter or loader that it should have made to NULL. */
#ifndef BLOOMERY_H
#define BLOOMERY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct bloomery_filter;
struct bloomery_loader;

enum bloomery_status {
    BLOOMERY_OK,
    BLOOMERY_BAD_OPTIONS,
    BLOOMERY_NO_MEMORY,
    BLOOMERY_FULL,        /* The filter may not grow, or a union would exceed the error rate. */
    BLOOMERY_UNSUPPORTED, /* Not something that this kind or layout can do. */
    BLOOMERY_MISMATCH,    /* The filters differ in shape or seed. */
    BLOOMERY_NOT_FOUND,
    BLOOMERY_BAD_DATA,
    BLOOMERY_TOO_NEW,    /* A dump in a later format than this library reads. */
    BLOOMERY_INCOMPLETE, /* A dump that lacks a part, or a filter that may lack items. */
    BLOOMERY_IO_ERROR,   /* See errno. */
};

enum bloomery_kind { BLOOMERY_BLOOM, BLOOMERY_COUNTING, BLOOMERY_CUCKOO };

/* Set `capacity` and `error_rate`; zero is the server's default for everything else. */
struct bloomery_options {
    enum bloomery_kind kind;
    uint64_t capacity;
    double error_rate;  /* An upper bound, after growth too. Strictly between 0 and 1. */
    uint64_t seed;      /* Filters merge only if they share it. */
    uint32_t expansion; /* Each new layer's capacity, as a multiple of the last one's. */
    bool nonscaling;    /* Refuse items when full, and never grow. */
};

struct bloomery_item {
    const void *data;
    size_t size;
};

struct bloomery_info {
    enum bloomery_kind kind;
    uint64_t capacity, items, layers, bytes;
    double error_rate;           /* As asked for. */
    double estimated_error_rate; /* As it is now. */
};

/* Both texts are static. */
const char *bloomery_version(void);
const char *bloomery_status_text(enum bloomery_status status);

/* The caller owns *out. */
enum bloomery_status bloomery_create(const struct bloomery_options *options,
                                     struct bloomery_filter **out);
void bloomery_destroy(struct bloomery_filter *filter); /* Accepts NULL. */
/* The bytes that bloomery_create would take; 0 for options that it would refuse. */
uint64_t bloomery_planned_size(const struct bloomery_options *options);
struct bloomery_info bloomery_describe(const struct bloomery_filter *filter);

/* A filter from a salvaged server may lack items. Until it is accepted it calls no item absent:
 * every lookup is true, every count is 1 or more, and a removal gets BLOOMERY_INCOMPLETE. */
bool bloomery_is_incomplete(const struct bloomery_filter *filter);
void bloomery_accept(struct bloomery_filter *filter);

/* Counting and cuckoo filters store one more copy for each add. */
enum bloomery_status bloomery_add(struct bloomery_filter *filter, const void *item, size_t size);
/* False means that the item is certainly absent. */
bool bloomery_contains(struct bloomery_filter *filter, const void *item, size_t size);

/* Faster on a large filter, because the items' cache misses overlap. Every item is tried, and the
 * result is that of the first one refused. `stored` may be NULL; otherwise it says which items
 * were taken, whether or not they were new. */
enum bloomery_status bloomery_add_many(struct bloomery_filter *filter,
                                       const struct bloomery_item *items, size_t count,
                                       bool *stored);
void bloomery_contains_many(struct bloomery_filter *filter, const struct bloomery_item *items,
                            size_t count, bool *found);

/* Takes one copy from a counting or cuckoo filter. Removing an item that was never added can make
 * another item absent. */
enum bloomery_status bloomery_remove(struct bloomery_filter *filter, const void *item, size_t size);
/* About how many copies there are. In a Bloom filter that is 0 or 1. */
uint64_t bloomery_count(struct bloomery_filter *filter, const void *item, size_t size);

/* Adds the items of `source` to `dest`: two Bloom filters made with the same options. */
enum bloomery_status bloomery_merge(struct bloomery_filter *dest,
                                    const struct bloomery_filter *source);

/* Receives the last two arguments of a LOADCHUNK command. `data` is borrowed for the call. False
 * ends the dump with BLOOMERY_IO_ERROR. It must not use the filter. */
typedef bool bloomery_chunk_sink(void *context, int64_t iterator, const void *data, size_t size);
enum bloomery_status bloomery_dump(struct bloomery_filter *filter, bloomery_chunk_sink *sink,
                                   void *context);

/* Builds a filter from the replies of SCANDUMP, Bloomery's or RedisBloom's: the header first, then
 * the rest in any order. The reply whose iterator is 0 is not a chunk. */
enum bloomery_status bloomery_load_begin(enum bloomery_kind kind, struct bloomery_loader **out);
enum bloomery_status bloomery_load_chunk(struct bloomery_loader *loader, int64_t iterator,
                                         const void *data, size_t size);
/* Always frees the loader. The caller owns *out, which is only ever a whole filter. To give up on
 * a load, pass NULL for `out`. */
enum bloomery_status bloomery_load_end(struct bloomery_loader *loader,
                                       struct bloomery_filter **out);

/* The files of `bloomery-tool export` and `import`. Writing flushes the stream; a failure may leave
 * part of a dump there, which reading refuses. Reading stops just after the dump. */
enum bloomery_status bloomery_write(struct bloomery_filter *filter, FILE *stream);
enum bloomery_status bloomery_read(FILE *stream, struct bloomery_filter **out);

#ifdef __cplusplus
}
#endif

#endif
