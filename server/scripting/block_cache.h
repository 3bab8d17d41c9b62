/* server/scripting/block_cache.h: small blocks that Lua has freed, kept for it to use again.
 *
 * Each run makes a string for every argument, and the collector frees them by the thousand, which
 * overflows the system allocator's own cache. The blocks come from malloc, and are not counted in
 * used memory. A cache starts zeroed, and one thread uses it. */
#pragma once

#include <stdlib.h>
#include <string.h>

enum { BLOCK_STEP = 16, LARGEST_CACHED_BLOCK = 256, MOST_CACHED_BYTES = 512 << 10 };

struct block_cache {
    void *first[LARGEST_CACHED_BLOCK / BLOCK_STEP]; /* Each block starts with the next one. */
    size_t bytes;
};

/* `size` is not 0. NULL without memory. */
static inline void *block_cache_take(struct block_cache *cache, size_t size) {
    if (size > LARGEST_CACHED_BLOCK) return malloc(size);
    size_t index = (size - 1) / BLOCK_STEP, rounded = (index + 1) * BLOCK_STEP;
    void **block = cache->first[index];
    if (!block) return malloc(rounded);
    cache->first[index] = *block;
    cache->bytes -= rounded;
    return block;
}

/* `size` is what the block was taken or last resized with. Accepts NULL. */
static inline void block_cache_give(struct block_cache *cache, void *block, size_t size) {
    if (!block || size > LARGEST_CACHED_BLOCK || cache->bytes >= MOST_CACHED_BYTES) {
        free(block);
        return;
    }
    size_t index = (size - 1) / BLOCK_STEP;
    *(void **)block = cache->first[index];
    cache->first[index] = block;
    cache->bytes += (index + 1) * BLOCK_STEP;
}

/* As realloc, to a size that is not 0. */
static inline void *block_cache_resize(struct block_cache *cache, void *block, size_t size,
                                       size_t new_size) {
    if (size > LARGEST_CACHED_BLOCK && new_size > LARGEST_CACHED_BLOCK)
        return realloc(block, new_size);
    void *resized = block_cache_take(cache, new_size);
    if (!resized || !block) return resized;
    memcpy(resized, block, size < new_size ? size : new_size);
    block_cache_give(cache, block, size);
    return resized;
}

/* Leaves it empty and usable. */
static inline void block_cache_release(struct block_cache *cache) {
    for (size_t size = BLOCK_STEP; size <= LARGEST_CACHED_BLOCK; size += BLOCK_STEP)
        while (cache->first[size / BLOCK_STEP - 1]) free(block_cache_take(cache, size));
}
