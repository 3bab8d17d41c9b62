/* filters/support/region.h: a byte array that can be read out as it stood at one instant while
 * writes go on. This is what lets a snapshot be exact without a fork.
 *
 * Whoever changes a region's bytes calls region_will_write first. The struct may be moved freely.
 * No locks: the caller serialises a region and its captures. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "filters/support/mem.h"

struct region_capture;

struct region {
    uint8_t *bytes; /* NULL when size is 0. */
    size_t size;
    struct region_capture *capture; /* The latest of its captures. Usually NULL. */
};

/* Zeroed. False leaves an empty region. */
bool region_allocate(struct region *region, struct filter_mem *mem, size_t size);
/* Zeroes the gain and may move the bytes. False changes nothing. Never shrinks. */
bool region_grow(struct region *region, struct filter_mem *mem, size_t size);
/* `copy` is overwritten; false leaves it empty. Zero pages of a mapped region stay untouched. */
bool region_copy(struct region *copy, struct filter_mem *mem, const struct region *region);
/* Leaves an empty region. Running captures keep the bytes until the last of them ends. */
void region_release(struct region *region, struct filter_mem *mem);

/* A hint, while there is a capture: starts fetching what region_will_write will read. */
void region_expect_write(const struct region *region, size_t offset);
void region_deliver_early(struct region *region, size_t offset, size_t size);

static inline void region_will_write(struct region *region, size_t offset, size_t size) {
    if (__builtin_expect(region->capture != NULL, 0)) region_deliver_early(region, offset, size);
}

/* Receives each byte exactly once, in no particular order. `bytes` is borrowed for the call. */
typedef void region_sink(void *context, size_t offset, const uint8_t *bytes, size_t size);

/* Starts delivering the region's present contents to `sink`: by region_capture_step, or just
 * before a write. Any number of captures may overlap, each with its own instant. `bookkeeping`
 * lends about a thousandth of the region's size; NULL if it refuses. */
struct region_capture *region_capture_begin(struct region *region, struct filter_mem *bookkeeping,
                                            region_sink *sink, void *context);
/* Moves on by about `budget` bytes. True once everything has been delivered. */
bool region_capture_step(struct region_capture *capture, size_t budget);
/* Finished or not. The capture must not be used afterwards. */
void region_capture_end(struct region_capture *capture);

bool region_bytes_are_zero(const uint8_t *bytes, size_t size);
