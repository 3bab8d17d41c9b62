/* filters/support/mem.h: where filters get their memory. */
#pragma once

#include <stddef.h>

/* Blocks come zeroed; those of 4 KiB or more start on a cache line. Callers remember sizes. */
struct filter_mem {
    /* NULL if the memory is refused. `size` is above zero. */
    void *(*allocate)(struct filter_mem *mem, size_t size);
    /* Keeps the contents and zeroes any gain, but may lose the alignment. NULL leaves `block`
     * as it was. Both sizes are above zero. */
    void *(*resize)(struct filter_mem *mem, void *block, size_t size, size_t new_size);
    /* Accepts NULL. */
    void (*release)(struct filter_mem *mem, void *block, size_t size);
};

/* Blocks of this size or more are mapped, with huge pages, so untouched parts cost nothing. */
#define FILTER_MEM_MAPPED_SIZE ((size_t)1 << 20)

/* The process's own memory. Stateless and safe from any thread. */
struct filter_mem filter_system_mem(void);
