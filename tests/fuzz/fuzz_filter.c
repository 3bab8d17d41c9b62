/* Filter headers and effects: decode, validate, replay, then use.
 *
 * The input is a header and any number of effects, each after its size in two bytes, then a zero
 * size. What is left fills the regions. */
#include <stdlib.h>

#include "filters/filter.h"
#include "filters/support/codec.h"

enum { MEMORY_LIMIT = 512 << 10, ITEMS = 24 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t held;

static void require(bool condition) {
    if (!condition) abort();
}

static void *allocate(struct filter_mem *mem, size_t size) {
    if (size > MEMORY_LIMIT - held) return NULL;
    held += size;
    return filter_system_mem().allocate(mem, size);
}

static void *resize(struct filter_mem *mem, void *block, size_t size, size_t new_size) {
    if (new_size > MEMORY_LIMIT - held + size) return NULL;
    held += new_size - size;
    return filter_system_mem().resize(mem, block, size, new_size);
}

static void release(struct filter_mem *mem, void *block, size_t size) {
    if (block) held -= size;
    filter_system_mem().release(mem, block, size);
}

static struct decoder next_part(struct decoder *input) {
    size_t size = decode_uint(input, 2);
    const uint8_t *bytes = decode_bytes(input, size);
    return (struct decoder){bytes, bytes ? size : 0, false};
}

static void fill_regions(struct filter *filter, struct decoder input) {
    while (next_part(&input).left > 0) continue;
    for (size_t i = 0; i < filter_region_count(filter) && !input.failed && input.left > 0; i++) {
        struct region *region = filter_region(filter, i);
        size_t size = region->size < input.left ? region->size : input.left;
        if (size > 0) memcpy(region->bytes, decode_bytes(&input, size), size);
    }
}

static void describe(const struct filter *filter) {
    size_t layers = filter_info(filter).layers;
    for (size_t i = 0; i < layers; i++) filter_layer_info(filter, i);
    filter_health(filter, FILTER_NO_TIME);
}

/* Whatever it was made from, a filter must find what it has just taken. */
static void use(struct filter *filter, int64_t now_ms) {
    static const char text[ITEMS] = "some items to add";
    struct filter_item items[ITEMS];
    uint8_t outcomes[ITEMS], found[ITEMS];
    for (size_t i = 0; i < ITEMS; i++) items[i] = (struct filter_item){text, i};
    struct filter_time now = {1, now_ms % ((int64_t)1 << 56)};
    filter_date_inserts(filter, now, NULL);
    filter_insert(filter, items, ITEMS, false, outcomes, NULL);
    filter_lookup(filter, now, items, ITEMS, found);
    for (size_t i = 0; i < ITEMS; i++) require(found[i] || outcomes[i] > FILTER_ITEM_ADDED);
    bool excluded;
    filter_exclude(filter, now, items[1], &excluded, NULL);
    filter_count(filter, items[2]);
    filter_remove(filter, items[3], NULL);
    filter_compact(filter, NULL);
}

/* A filter that was accepted once must be accepted when it is stored, whatever has happened since.
 */
static void copy_and_merge(struct filter *filter) {
    struct filter *copy;
    require(filter_copy(filter, &copy) != FILTER_BAD_DATA);
    if (!copy) return;
    const char *reason;
    if (!filter_is_loading(copy) && filter_clear(copy, NULL) == FILTER_OK) use(copy, 0);
    if (filter_merge(filter, (const struct filter *[]){copy}, 1, false, &reason) == FILTER_OK) {
        filter_destroy(copy);
        require(filter_copy(filter, &copy) != FILTER_BAD_DATA);
    }
    filter_destroy(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct filter_mem mem = {allocate, resize, release};
    struct decoder input = {data, size, false}, header = next_part(&input);
    struct filter *filter;
    if (filter_header_read(header.at, header.left, &mem, &filter) == FILTER_OK) {
        fill_regions(filter, input);
        if (filter_seal(filter) == FILTER_OK) {
            for (struct decoder effect; (effect = next_part(&input)).left > 0;)
                filter_replay(filter, effect.at, effect.left);
            describe(filter);
            if (!filter_is_loading(filter)) use(filter, (int64_t)1 << size % 63);
            copy_and_merge(filter);
        }
        filter_destroy(filter);
    }
    require(held == 0);
    return 0;
}
