#include "server/keyspace/capture.h"

#include "server/base/memory.h"

struct part {
    struct value_capture *whole;
    struct region_capture *capture; /* NULL when there is nothing more to deliver. */
};

/* A value that is packed for storing has one part, which `packer` delivers. */
struct value_capture {
    value_sink *sink;
    void *context;
    const struct value_packing *packing;
    struct packer *packer;
    size_t count, next;
    struct part parts[];
};

static void receive(void *context, size_t offset, const uint8_t *bytes, size_t size) {
    const struct part *part = context;
    const struct value_capture *whole = part->whole;
    whole->sink(whole->context, (size_t)(part - whole->parts), offset, bytes, size);
}

size_t value_stored_size(struct value *value) {
    size_t size = value_packed_size(value), count = value->type->region_count(value);
    for (size_t i = 0; i < count; i++) size += value->type->region(value, i)->size;
    return size;
}

static bool begin_part(struct value_capture *capture, struct value *value, size_t index) {
    struct part *part = &capture->parts[index];
    part->whole = capture;
    if (capture->packing) return (capture->packer = capture->packing->begin(value, receive, part));
    struct region *region = value->type->region(value, index);
    return region->size == 0 ||
           (part->capture = region_capture_begin(region, memory_for_work(), receive, part));
}

struct value_capture *value_capture_begin(struct value *value, value_sink *sink, void *context) {
    bool is_packed = value_packed_size(value) > 0;
    size_t count = is_packed ? 1 : value->type->region_count(value);
    struct value_capture *capture = memory_allocate(sizeof *capture + count * sizeof(struct part));
    if (!capture) return NULL;
    *capture = (struct value_capture){.sink = sink,
                                      .context = context,
                                      .packing = is_packed ? value->type->packing : NULL,
                                      .count = count};
    for (size_t i = 0; i < count; i++) {
        if (begin_part(capture, value, i)) continue;
        value_capture_end(capture);
        return NULL;
    }
    return capture;
}

bool value_capture_step(struct value_capture *capture, size_t budget) {
    if (capture->packer) return capture->packing->step(capture->packer, budget);
    if (capture->next == capture->count) return true;
    struct part *part = &capture->parts[capture->next];
    if (part->capture && !region_capture_step(part->capture, budget)) return false;
    /* Now, since it may be all that keeps a deleted region in memory. */
    if (part->capture) region_capture_end(part->capture);
    part->capture = NULL;
    return ++capture->next == capture->count;
}

void value_capture_end(struct value_capture *capture) {
    if (!capture) return;
    if (capture->packer) capture->packing->end(capture->packer);
    for (size_t i = 0; i < capture->count; i++)
        if (capture->parts[i].capture) region_capture_end(capture->parts[i].capture);
    memory_free(capture);
}
