/* The public ways in and out: chunks, and files of them. */
#include <stdlib.h>

#include "filters/dump/chunks.h"
#include "filters/library/export_file.h"
#include "filters/library/handle.h"

struct bloomery_loader {
    enum filter_kind kind;
    struct bloomery_filter *handle;
};

static enum bloomery_status public_status(enum chunk_status status) {
    switch (status) {
    case CHUNK_OK:
    case CHUNK_END: return BLOOMERY_OK;
    case CHUNK_NO_MEMORY: return BLOOMERY_NO_MEMORY;
    case CHUNK_TOO_NEW: return BLOOMERY_TOO_NEW;
    default: return BLOOMERY_BAD_DATA;
    }
}

static enum bloomery_status deliver(struct filter *filter, const struct chunk *chunk,
                                    bloomery_chunk_sink *sink, void *context) {
    uint8_t *bytes = malloc(chunk->size);
    if (!bytes) return BLOOMERY_NO_MEMORY;
    chunk_write(filter, chunk, bytes);
    bool taken = sink(context, chunk->iterator, bytes, chunk->size);
    free(bytes);
    return taken ? BLOOMERY_OK : BLOOMERY_IO_ERROR;
}

enum bloomery_status bloomery_dump(struct bloomery_filter *filter, bloomery_chunk_sink *sink,
                                   void *context) {
    struct chunk_dumps dumps = {.mem = &filter->mem};
    struct chunk chunk = {0};
    enum bloomery_status status = BLOOMERY_OK;
    enum chunk_status step = CHUNK_OK;
    while (status == BLOOMERY_OK &&
           (step = chunk_next(&dumps, filter->filter,
                              &(struct chunk_request){.iterator = chunk.iterator}, &chunk)) ==
               CHUNK_OK)
        status = deliver(filter->filter, &chunk, sink, context);
    chunk_dumps_release(&dumps);
    return status == BLOOMERY_OK ? public_status(step) : status;
}

enum bloomery_status bloomery_load_begin(enum bloomery_kind kind, struct bloomery_loader **out) {
    *out = NULL;
    if ((unsigned)kind > BLOOMERY_CUCKOO) return BLOOMERY_BAD_OPTIONS;
    struct bloomery_filter *handle = handle_new();
    if (!handle || !(*out = malloc(sizeof **out))) {
        bloomery_destroy(handle);
        return BLOOMERY_NO_MEMORY;
    }
    **out = (struct bloomery_loader){(enum filter_kind)kind, handle};
    return BLOOMERY_OK;
}

enum bloomery_status bloomery_load_chunk(struct bloomery_loader *loader, int64_t iterator,
                                         const void *data, size_t size) {
    struct bloomery_filter *handle = loader->handle;
    struct chunk_input input = {.iterator = iterator, .bytes = data, .size = size};
    if (handle->filter) return public_status(chunk_load(&handle->filter, &input, NULL));
    if (iterator != CHUNK_HEADER_ITERATOR) return BLOOMERY_INCOMPLETE;
    return public_status(chunk_load_header(loader->kind, &input, &handle->mem, &handle->filter));
}

enum bloomery_status bloomery_load_end(struct bloomery_loader *loader,
                                       struct bloomery_filter **out) {
    struct bloomery_filter *handle = loader->handle;
    free(loader);
    bool whole = handle->filter && !filter_is_loading(handle->filter);
    if (whole) filter_note_arrival(handle->filter, filter_now(handle->filter));
    if (out) *out = whole ? handle : NULL;
    if (!out || !whole) bloomery_destroy(handle);
    return whole ? BLOOMERY_OK : BLOOMERY_INCOMPLETE;
}

static bool write_chunk(void *file, int64_t iterator, const void *data, size_t size) {
    return export_file_write(file, iterator, data, size);
}

enum bloomery_status bloomery_write(struct bloomery_filter *filter, FILE *stream) {
    struct export_file file;
    if (!export_file_create(&file, stream, (enum bloomery_kind)filter_kind(filter->filter)))
        return BLOOMERY_IO_ERROR;
    enum bloomery_status status = bloomery_dump(filter, write_chunk, &file);
    return status == BLOOMERY_OK && !export_file_finish(&file) ? BLOOMERY_IO_ERROR : status;
}

static enum bloomery_status read_chunks(struct export_file *file, struct bloomery_loader *loader) {
    enum bloomery_status status;
    while ((status = export_file_next(file)) == BLOOMERY_OK && file->iterator != 0) {
        status = bloomery_load_chunk(loader, file->iterator, file->chunk, file->size);
        if (status != BLOOMERY_OK) break;
    }
    return status;
}

enum bloomery_status bloomery_read(FILE *stream, struct bloomery_filter **out) {
    struct export_file file;
    struct bloomery_loader *loader;
    *out = NULL;
    enum bloomery_status status = export_file_open(&file, stream);
    if (status == BLOOMERY_OK) status = bloomery_load_begin(file.kind, &loader);
    if (status != BLOOMERY_OK) return status;
    status = read_chunks(&file, loader);
    export_file_release(&file);
    if (status == BLOOMERY_OK) return bloomery_load_end(loader, out);
    bloomery_load_end(loader, NULL);
    return status;
}
