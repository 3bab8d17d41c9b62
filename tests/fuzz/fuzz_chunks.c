/* LOADCHUNK. The input is a filter kind, then chunks: iterator (2 bytes), size (2 bytes), data.
 * Whatever loads whole must take items, and come back from a dump of its own. */
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>

#include "filters/dump/frame.h"
#include "filters/hash.h"
#include "server/base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Mends a native frame's checksum, or no mutation would get past it. */
static uint8_t *mended(const uint8_t *bytes, size_t size) {
    uint8_t *copy = malloc(size + (size == 0));
    if (size > 0) memcpy(copy, bytes, size);
    if (size >= 16 && frame_has_magic(copy, size))
        encode_uint(&(struct encoder){copy, size - 8}, XXH3_64bits(copy, size - 8), 8);
    return copy;
}

static void load(struct filter **filter, enum filter_kind kind, const struct chunk_input *input) {
    if (*filter)
        chunk_load(filter, input, NULL);
    else
        chunk_load_header(kind, input, memory_for_data(), filter);
}

/* Up to the memory limit, and the bounds that a client's header has. */
static struct filter *copy_by_chunks(struct filter *filter) {
    static struct chunk_dumps dumps;
    dumps.mem = memory_for_work();
    struct filter *copy = NULL;
    struct chunk chunk = {0};
    while (chunk_next(&dumps, filter, &(struct chunk_request){.iterator = chunk.iterator},
                      &chunk) == CHUNK_OK) {
        uint8_t *bytes = malloc(chunk.size);
        chunk_write(filter, &chunk, bytes);
        load(&copy, filter_kind(filter),
             &(struct chunk_input){chunk.iterator, bytes, chunk.size, false});
        free(bytes);
        if (!copy) break;
    }
    chunk_dumps_release(&dumps);
    return copy;
}

static void use(struct filter *filter) {
    const struct filter_item item = {"item", 4};
    uint8_t outcome, found;
    filter_health(filter, FILTER_NO_TIME);
    filter_remove(filter, item, NULL);
    filter_insert(filter, &item, 1, false, &outcome, NULL);
    struct filter *copy = copy_by_chunks(filter);
    if (copy && !filter_is_loading(copy)) {
        filter_lookup(copy, FILTER_NO_TIME, &item, 1, &found);
        assert(found || outcome > FILTER_ITEM_ADDED);
    }
    filter_destroy(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    memory_set_limit(16 << 20);
    struct decoder input = {data, size, false};
    enum filter_kind kind = decode_uint(&input, 1) % 3;
    struct filter *filter = NULL;
    while (input.left > 0) {
        struct chunk_input chunk = {.iterator = (int16_t)decode_uint(&input, 2)};
        chunk.size = decode_uint(&input, 2);
        const uint8_t *bytes = decode_bytes(&input, chunk.size);
        if (!bytes) break;
        chunk.bytes = mended(bytes, chunk.size);
        load(&filter, kind, &chunk);
        free((void *)chunk.bytes);
    }
    if (filter && !filter_is_loading(filter)) use(filter);
    filter_destroy(filter);
    return 0;
}
