/* server/base/huge_pages.h: moves large blocks of data onto huge pages, off the loop.
 * Safe from any thread.
 *
 * Lookups in a large filter need huge pages, or each would also miss the TLB. But the first write
 * to a huge page makes the kernel clear 2 MiB, and a thousand adds to a new filter are a thousand
 * first writes. So a block starts on small pages, whose faults are cheap. Once it is in use, a
 * thread joins them into huge ones, which changes neither its address nor its bytes. */
#pragma once

#include <stddef.h>

enum { HUGE_PAGES_LEAST_SIZE = 8 << 20 };

/* For a mapped block that has just been made or resized. If there is no memory or thread for this,
 * the block keeps the pages that it has. */
void huge_pages_watch(void *block, size_t size);
/* Call it before the block is resized or unmapped. It waits for one huge page's work at most. */
void huge_pages_forget(void *block);
/* Until this call nobody is waiting for the loop, so blocks take huge pages at once, which makes
 * loading faster. */
void huge_pages_start(void);
