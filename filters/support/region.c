#include "filters/support/region.h"

#include <string.h>

#include "filters/support/prefetch.h"

/* A write delivers the granules that it touches. Small ones keep random writes cheap. */
enum { GRANULE = 128, PAGE = 4096 };

/* Shared by the region and the reader; whichever lets go last frees it. A region lists its captures
 * through `next`. Once it has let go they form a ring, and the last to leave frees the bytes. */
struct region_capture {
    struct region_capture *next;
    uint8_t *bytes;
    size_t granules, size, cursor; /* Granules below `cursor` have been delivered. */
    uint64_t *early;               /* One bit for each granule delivered ahead of the cursor. */
    region_sink *sink;             /* NULL once the reader has let go. */
    void *context;
    struct filter_mem *bookkeeping;
    struct filter_mem *owner; /* Set once the region has let go and left its bytes here. */
    size_t owned_size;
};

static size_t bitmap_size(const struct region_capture *capture) {
    return (capture->granules / 64 + 1) * sizeof(uint64_t);
}

static void capture_free(struct region_capture *capture) {
    capture->bookkeeping->release(capture->bookkeeping, capture, sizeof *capture);
}

static void drop_ended_captures(struct region *region) {
    for (struct region_capture **link = &region->capture, *capture; (capture = *link);) {
        if (capture->sink) {
            link = &capture->next;
            continue;
        }
        *link = capture->next;
        capture_free(capture);
    }
}

bool region_bytes_are_zero(const uint8_t *bytes, size_t size) {
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool region_allocate(struct region *region, struct filter_mem *mem, size_t size) {
    *region = (struct region){0};
    return region_grow(region, mem, size);
}

bool region_grow(struct region *region, struct filter_mem *mem, size_t size) {
    if (size <= region->size) return true;
    uint8_t *bytes = region->bytes ? mem->resize(mem, region->bytes, region->size, size)
                                   : mem->allocate(mem, size);
    if (!bytes) return false;
    region->bytes = bytes;
    region->size = size;
    for (struct region_capture *at = region->capture; at; at = at->next) at->bytes = bytes;
    return true;
}

bool region_copy(struct region *copy, struct filter_mem *mem, const struct region *region) {
    if (!region_allocate(copy, mem, region->size)) return false;
    for (size_t at = 0; at < copy->size; at += PAGE) {
        size_t size = copy->size - at < PAGE ? copy->size - at : PAGE;
        if (!region_bytes_are_zero(region->bytes + at, size))
            memcpy(copy->bytes + at, region->bytes + at, size);
    }
    return true;
}

void region_release(struct region *region, struct filter_mem *mem) {
    drop_ended_captures(region);
    struct region_capture *last = NULL;
    for (struct region_capture *at = region->capture; at; at = at->next) {
        at->owner = mem;
        at->owned_size = region->size;
        last = at;
    }
    if (last)
        last->next = region->capture;
    else
        mem->release(mem, region->bytes, region->size);
    *region = (struct region){0};
}

static bool went_early(const struct region_capture *capture, size_t granule) {
    return capture->early[granule / 64] >> (granule % 64) & 1;
}

/* Delivers, in runs, the granules of [first, end) that have not gone yet. */
static void deliver(const struct region_capture *capture, size_t first, size_t end) {
    while (first < end) {
        size_t stop = first;
        while (stop < end && !went_early(capture, stop)) stop++;
        if (stop > first) {
            size_t from = first * GRANULE;
            size_t to = stop == capture->granules ? capture->size : stop * GRANULE;
            capture->sink(capture->context, from, capture->bytes + from, to - from);
        }
        first = stop + 1;
    }
}

void region_expect_write(const struct region *region, size_t offset) {
    const struct region_capture *capture = region->capture;
    size_t granule = offset / GRANULE;
    if (!capture || !capture->sink || granule < capture->cursor || granule >= capture->granules)
        return;
    prefetch_line(&capture->early[granule / 64]);
    prefetch_line(capture->bytes + granule * GRANULE);
    prefetch_line(capture->bytes + granule * GRANULE + GRANULE / 2);
}

static void deliver_early(struct region_capture *capture, size_t offset, size_t size) {
    size_t first = offset / GRANULE, end = (offset + size + GRANULE - 1) / GRANULE;
    if (first < capture->cursor) first = capture->cursor;
    if (end > capture->granules) end = capture->granules;
    deliver(capture, first, end);
    for (; first < end; first++) capture->early[first / 64] |= (uint64_t)1 << (first % 64);
}

void region_deliver_early(struct region *region, size_t offset, size_t size) {
    drop_ended_captures(region);
    for (struct region_capture *at = region->capture; at; at = at->next)
        deliver_early(at, offset, size);
}

struct region_capture *region_capture_begin(struct region *region, struct filter_mem *bookkeeping,
                                            region_sink *sink, void *context) {
    drop_ended_captures(region);
    struct region_capture *capture = bookkeeping->allocate(bookkeeping, sizeof *capture);
    if (!capture) return NULL;
    *capture = (struct region_capture){.next = region->capture,
                                       .bytes = region->bytes,
                                       .size = region->size,
                                       .granules = (region->size + GRANULE - 1) / GRANULE,
                                       .sink = sink,
                                       .context = context,
                                       .bookkeeping = bookkeeping};
    capture->early = bookkeeping->allocate(bookkeeping, bitmap_size(capture));
    if (!capture->early) {
        capture_free(capture);
        return NULL;
    }
    region->capture = capture;
    return capture;
}

bool region_capture_step(struct region_capture *capture, size_t budget) {
    size_t left = capture->granules - capture->cursor, wanted = budget / GRANULE + 1;
    size_t end = capture->cursor + (wanted < left ? wanted : left);
    deliver(capture, capture->cursor, end);
    capture->cursor = end;
    return end == capture->granules;
}

void region_capture_end(struct region_capture *capture) {
    capture->bookkeeping->release(capture->bookkeeping, capture->early, bitmap_size(capture));
    capture->sink = NULL;
    if (!capture->owner) return;
    struct region_capture *before = capture;
    while (before->next != capture) before = before->next;
    before->next = capture->next;
    if (before == capture)
        capture->owner->release(capture->owner, capture->bytes, capture->owned_size);
    capture_free(capture);
}
