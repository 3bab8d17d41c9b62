/* The public operations on a filter. */
#include <stdlib.h>
#include <string.h>

#include "filters/library/handle.h"

_Static_assert(sizeof(struct bloomery_item) == sizeof(struct filter_item) &&
                   offsetof(struct bloomery_item, size) == offsetof(struct filter_item, len) &&
                   sizeof(bool) == 1,
               "batches are passed on without a copy");

/* The server's defaults. */
enum { BLOOM_EXPANSION = 2, CUCKOO_EXPANSION = 1, BUCKET_SIZE = 2, MAX_ITERATIONS = 20 };
enum { PART = 1024 };

const char *bloomery_version(void) {
    return BLOOMERY_VERSION;
}

const char *bloomery_status_text(enum bloomery_status status) {
    switch (status) {
    case BLOOMERY_OK: return "success";
    case BLOOMERY_BAD_OPTIONS: return "the kind, capacity, error rate or expansion is out of range";
    case BLOOMERY_NO_MEMORY: return "out of memory";
    case BLOOMERY_FULL: return "the filter is full";
    case BLOOMERY_UNSUPPORTED: return "this kind or layout of filter cannot do that";
    case BLOOMERY_MISMATCH: return "the filters differ in shape or seed";
    case BLOOMERY_NOT_FOUND: return "the item is not in the filter";
    case BLOOMERY_BAD_DATA: return "the data is damaged, or is not a dump of such a filter";
    case BLOOMERY_TOO_NEW: return "the dump is in a newer format than this version reads";
    case BLOOMERY_INCOMPLETE: return "part of the dump is missing, or the filter may lack items";
    case BLOOMERY_IO_ERROR: return "reading or writing failed";
    }
    return "unknown status";
}

static enum bloomery_status public_status(enum filter_status status) {
    switch (status) {
    case FILTER_OK: return BLOOMERY_OK;
    case FILTER_BAD_PARAMS: return BLOOMERY_BAD_OPTIONS;
    case FILTER_NO_MEMORY: return BLOOMERY_NO_MEMORY;
    case FILTER_FULL: return BLOOMERY_FULL;
    case FILTER_UNSUPPORTED: return BLOOMERY_UNSUPPORTED;
    case FILTER_MISMATCH: return BLOOMERY_MISMATCH;
    default: return BLOOMERY_BAD_DATA;
    }
}

static struct filter_params params_of(const struct bloomery_options *options) {
    struct filter_params params = {.kind = (enum filter_kind)options->kind,
                                   .capacity = options->capacity,
                                   .error_rate = options->error_rate,
                                   .seed = options->seed,
                                   .expansion = BLOOM_EXPANSION,
                                   .nonscaling = options->nonscaling};
    if (params.kind == FILTER_CUCKOO) {
        params.expansion = CUCKOO_EXPANSION;
        params.bucket_size = BUCKET_SIZE;
        params.max_iterations = MAX_ITERATIONS;
    }
    if (options->expansion > 0) params.expansion = options->expansion;
    /* CF.INFO shows a filter that never grows by its expansion. */
    if (params.kind == FILTER_CUCKOO && params.nonscaling) params.expansion = 0;
    return params;
}

struct bloomery_filter *handle_new(void) {
    struct bloomery_filter *handle = calloc(1, sizeof *handle);
    if (handle) handle->mem = filter_system_mem();
    return handle;
}

enum bloomery_status bloomery_create(const struct bloomery_options *options,
                                     struct bloomery_filter **out) {
    *out = NULL;
    if (bloomery_planned_size(options) == 0) return BLOOMERY_BAD_OPTIONS;
    struct bloomery_filter *handle = handle_new();
    if (!handle) return BLOOMERY_NO_MEMORY;
    struct filter_params params = params_of(options);
    enum filter_status status = filter_create(&params, &handle->mem, &handle->filter);
    if (status == FILTER_OK)
        *out = handle;
    else
        free(handle);
    return public_status(status);
}

void bloomery_destroy(struct bloomery_filter *filter) {
    if (filter) filter_destroy(filter->filter);
    free(filter);
}

uint64_t bloomery_planned_size(const struct bloomery_options *options) {
    struct filter_params params = params_of(options);
    return filter_planned_size(&params);
}

struct bloomery_info bloomery_describe(const struct bloomery_filter *filter) {
    struct filter_time now = filter_now(filter->filter);
    struct filter_info info = filter_info_at(filter->filter, now);
    return (struct bloomery_info){.kind = (enum bloomery_kind)info.params.kind,
                                  .capacity = info.capacity,
                                  .items = info.items,
                                  .layers = info.layers,
                                  .bytes = info.size,
                                  .error_rate = info.params.error_rate,
                                  .estimated_error_rate =
                                      filter_health(filter->filter, now).estimated_rate};
}

bool bloomery_is_incomplete(const struct bloomery_filter *filter) {
    return filter_is_incomplete(filter->filter);
}

void bloomery_accept(struct bloomery_filter *filter) {
    filter_set_incomplete(filter->filter, false, NULL);
}

enum bloomery_status bloomery_add_many(struct bloomery_filter *filter,
                                       const struct bloomery_item *items, size_t count,
                                       bool *stored) {
    enum bloomery_status status = BLOOMERY_OK;
    uint8_t outcomes[PART];
    filter_date_inserts(filter->filter, filter_now(filter->filter), NULL);
    for (size_t done = 0, part; done < count; done += part) {
        part = count - done < PART ? count - done : PART;
        filter_insert(filter->filter, (const struct filter_item *)items + done, part, false,
                      outcomes, NULL);
        for (size_t i = 0; i < part; i++) {
            bool taken = outcomes[i] <= FILTER_ITEM_ADDED;
            if (stored) stored[done + i] = taken;
            if (!taken && status == BLOOMERY_OK)
                status = outcomes[i] == FILTER_ITEM_FULL ? BLOOMERY_FULL : BLOOMERY_NO_MEMORY;
        }
    }
    return status;
}

enum bloomery_status bloomery_add(struct bloomery_filter *filter, const void *item, size_t size) {
    return bloomery_add_many(filter, &(struct bloomery_item){item, size}, 1, NULL);
}

void bloomery_contains_many(struct bloomery_filter *filter, const struct bloomery_item *items,
                            size_t count, bool *found) {
    filter_lookup(filter->filter, filter_now(filter->filter), (const struct filter_item *)items,
                  count, (uint8_t *)found);
    if (count > 0 && bloomery_is_incomplete(filter)) memset(found, true, count);
}

bool bloomery_contains(struct bloomery_filter *filter, const void *item, size_t size) {
    bool found;
    bloomery_contains_many(filter, &(struct bloomery_item){item, size}, 1, &found);
    return found;
}

enum bloomery_status bloomery_remove(struct bloomery_filter *filter, const void *item,
                                     size_t size) {
    if (filter_kind(filter->filter) == FILTER_BLOOM) return BLOOMERY_UNSUPPORTED;
    if (bloomery_is_incomplete(filter)) return BLOOMERY_INCOMPLETE;
    return filter_remove(filter->filter, (struct filter_item){item, size}, NULL)
               ? BLOOMERY_OK
               : BLOOMERY_NOT_FOUND;
}

uint64_t bloomery_count(struct bloomery_filter *filter, const void *item, size_t size) {
    if (filter_kind(filter->filter) == FILTER_BLOOM) return bloomery_contains(filter, item, size);
    uint64_t count = filter_count(filter->filter, (struct filter_item){item, size});
    return count > 0 ? count : bloomery_is_incomplete(filter);
}

enum bloomery_status bloomery_merge(struct bloomery_filter *dest,
                                    const struct bloomery_filter *source) {
    const struct filter *part = source->filter;
    const char *reason;
    return public_status(filter_merge(dest->filter, &part, 1, false, &reason));
}
