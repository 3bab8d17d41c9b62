#include "filters/support/mem.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, ALIGNED_SIZE = 4096, HUGE_PAGE = 2 << 20, WORTH_ALIGNING = 4 * HUGE_PAGE };

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static size_t whole_pages(size_t size) {
    return round_up(size, (size_t)sysconf(_SC_PAGESIZE));
}

/* Huge pages need an aligned address, so a large block is mapped a little longer and trimmed.
 * Smaller ones are left to lie side by side: the kernel then joins them into one mapping, whereas
 * gaps would use up vm.max_map_count after some 65,000 blocks. */
static void *map(size_t size) {
    if (size > SIZE_MAX / 2) return NULL;
    size = whole_pages(size);
    size_t spare = size >= WORTH_ALIGNING ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, size + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    size_t lead = spare ? round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start : 0;
    if (lead > 0) munmap(start, lead);
    if (spare > 0) munmap(start + lead + size, spare - lead);
    madvise(start + lead, size, MADV_HUGEPAGE);
    return start + lead;
}

static void *system_allocate(struct filter_mem *mem, size_t size) {
    (void)mem;
    if (size >= FILTER_MEM_MAPPED_SIZE) return map(size);
    if (size < ALIGNED_SIZE) return calloc(1, size);
    void *block = aligned_alloc(CACHE_LINE, round_up(size, CACHE_LINE));
    return block ? memset(block, 0, size) : NULL;
}

static void system_release(struct filter_mem *mem, void *block, size_t size) {
    (void)mem;
    if (size < FILTER_MEM_MAPPED_SIZE)
        free(block);
    else if (block)
        munmap(block, size);
}

static void *remap(char *block, size_t size, size_t new_size) {
    size_t kept = whole_pages(new_size);
    if (kept != whole_pages(size)) block = mremap(block, size, new_size, MREMAP_MAYMOVE);
    if (block == MAP_FAILED) return NULL;
    /* The rest of the last page stays zero, ready for a later gain. */
    if (new_size < size) memset(block + new_size, 0, kept - new_size);
    return block;
}

static void *system_resize(struct filter_mem *mem, void *block, size_t size, size_t new_size) {
    if (size >= FILTER_MEM_MAPPED_SIZE && new_size >= FILTER_MEM_MAPPED_SIZE)
        return remap(block, size, new_size);
    if (size < FILTER_MEM_MAPPED_SIZE && new_size < FILTER_MEM_MAPPED_SIZE) {
        char *resized = realloc(block, new_size);
        if (resized && new_size > size) memset(resized + size, 0, new_size - size);
        return resized;
    }
    void *moved = system_allocate(mem, new_size);
    if (!moved) return NULL;
    memcpy(moved, block, size < new_size ? size : new_size);
    system_release(mem, block, size);
    return moved;
}

struct filter_mem filter_system_mem(void) {
    return (struct filter_mem){system_allocate, system_resize, system_release};
}
