/* server/base/heap.h: what the allocator really holds. Only memory.c uses it.
 *
 * The allocator is the system's jemalloc. Unlike the C library's, it can say cheaply how much
 * memory its blocks and the holes between them occupy, and it can give pages back off the loop.
 * Sanitizers bring their own allocator, so in their builds nothing is measured.
 * Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The bytes in pages that hold any block, with the allocator's own tables; 0 if it is not known. It
 * takes some tens of microseconds, and also gives empty pages back once many have gathered. */
size_t heap_measure(void);
/* How many bytes lay free in holes that suit blocks of this size, at the last heap_measure. */
size_t heap_holes(size_t size);
/* Has another thread give back the empty pages that the last heap_measure found. */
void heap_purge(void);
