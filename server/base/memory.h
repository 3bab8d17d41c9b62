/* server/base/memory.h: the process's memory, counted. Any call may fail; none aborts. Safe from
 * any thread.
 *
 * Two figures are kept. *Used* memory is the sum of all blocks, and maxmemory limits it. The
 * *footprint* adds the holes between blocks and what libraries have allocated, and so is what the
 * kernel sees once every page has been touched. It is held under a ceiling of 1.25 times the limit
 * plus 64 MiB, in two stages:
 *
 *   - Data is refused once holes have taken half of that allowance, unless it fills such a hole.
 *   - Clients' buffers may use the rest. Beyond it the process is *overdrawn*, and they must go. */
#pragma once

#include "filters/support/mem.h"
#include "protocol/buffer.h"

/* Working memory: counted, but never refused for the limit's sake. */
void *memory_allocate(size_t size);            /* Zeroed. */
void *memory_resize(void *bytes, size_t size); /* As realloc; size 0 frees. */
void memory_free(void *bytes);
char *memory_copy_text(struct slice text); /* Adds a NUL. */
struct filter_mem *memory_for_work(void);

#define EMPTY_BUFFER ((struct buffer){.resize = memory_resize})

/* Memory for keys and values: refused when it would pass the limit. Large blocks are unmapped
 * on another thread. */
struct filter_mem *memory_for_data(void);

size_t memory_used(void);
size_t memory_peak(void);
size_t memory_resident(void);
size_t memory_limit(void);
void memory_set_limit(size_t bytes); /* 0 for none. */
/* What the machine or the container can give. The ceiling is never set above it, unless the limit
 * itself is. */
void memory_set_available(size_t bytes);
/* Whether data of this size would be accepted now. */
bool memory_has_room(size_t size);
/* Whether work that ties up `held` bytes must let go, to save the process: it is overdrawn, and the
 * work holds over 1 MiB. */
bool memory_is_overdrawn(size_t held);
/* How much more a client's buffers may take before it is overdrawn. */
size_t memory_headroom(void);
/* Measures the footprint afresh and starts giving empty pages back. It is quick. */
void memory_trim(void);
/* The size that the limit last refused, once; then 0. Eviction uses it to let a retry succeed. */
size_t memory_take_refusal(void);

/* A transaction or a script that has begun to write must not be refused halfway, so its data is
 * taken on credit: it may pass the limit by three quarters of the allowance. Nests, and holds for
 * the calling thread only. */
void memory_begin_credit(void);
void memory_end_credit(void);
/* Whether used memory is past the limit. A yes counts as a refusal of one byte. */
bool memory_is_full(void);
/* The same, for being so far past it that too little credit is left to begin on. */
bool memory_credit_is_spent(void);

/* Data that has been accepted once (the log, a primary's stream) must not be refused. Nests,
 * and holds for the calling thread only. */
void memory_suspend_limit(void);
void memory_resume_limit(void);

/* For tests: the allocation after the next `successes` fails, once. Negative cancels it. Returns
 * whether an earlier failure was still pending. */
bool memory_fail_after(long successes);
