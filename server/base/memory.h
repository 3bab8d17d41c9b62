/* server/base/memory.h: the process's memory, counted. Any call may fail; none aborts.
 * Safe from any thread. */
#pragma once

#include "filters/support/mem.h"
#include "protocol/buffer.h"

/* Working memory: counted, but never refused for the limit's sake. */
void *memory_allocate(size_t size);            /* Zeroed. */
void *memory_resize(void *block, size_t size); /* As realloc; size 0 frees. */
void memory_free(void *block);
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
bool memory_has_room(size_t size);
/* Whether a client that ties up `held` bytes of buffers must let go, to save the process: it holds
 * over 1 MiB while the total is past the limit by a quarter and 64 MiB. */
bool memory_is_overdrawn(size_t held);
/* How much more a client's buffers may take before it is overdrawn. */
size_t memory_headroom(void);
/* Gives freed pages back to the system. The C library keeps those of small blocks otherwise. */
void memory_trim(void);
/* The size that the limit last refused, once; then 0. Eviction uses it to let a retry succeed. */
size_t memory_take_refusal(void);

/* Data that has been accepted once (the log, a primary's stream) must not be refused. Nests,
 * and holds for the calling thread only. */
void memory_suspend_limit(void);
void memory_resume_limit(void);

/* For tests: the allocation after the next `successes` fails, once. Negative cancels it. Returns
 * whether an earlier failure was still pending. */
bool memory_fail_after(long successes);
