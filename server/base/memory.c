#include "server/base/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/base/heap.h"
#include "server/base/huge_pages.h"

enum {
    UNMAP_ELSEWHERE_SIZE = 16 << 20,
    MAPPED_WORK_SIZE = 8 << 20,
    MEASURE_EVERY = 2 << 20, /* Bytes taken from the heap or returned to it. */
    CEILING_BASE = 64 << 20,
    /* Kept free under the ceiling for what the footprint misses: code and stacks, empty pages, and
     * growth since the last measurement. */
    CEILING_RESERVE = 24 << 20,
    ALWAYS_ALLOWED = 1 << 20,
};

static atomic_size_t used, peak;
static atomic_size_t used_in_heap, churn; /* The rest of `used` is mapped. */
static atomic_size_t uncounted;           /* The footprint less `used`, when last measured. */
static atomic_long successes_left = -1;
static atomic_size_t limit, available = SIZE_MAX, last_refusal;
static _Thread_local unsigned suspensions, credits;

static void measure(void) {
    churn = 0;
    size_t occupied = heap_measure(), counted = used_in_heap;
    uncounted = occupied > counted ? occupied - counted : 0;
}

/* `before` and `after` are a block's sizes, with 0 for none. */
static void count_change(size_t before, size_t after, bool is_mapped) {
    size_t change = after - before; /* It wraps around for a loss, and so does the sum. */
    size_t now = atomic_fetch_add_explicit(&used, change, memory_order_relaxed) + change;
    if (now > atomic_load_explicit(&peak, memory_order_relaxed))
        atomic_store_explicit(&peak, now, memory_order_relaxed);
    if (is_mapped) return;
    atomic_fetch_add_explicit(&used_in_heap, change, memory_order_relaxed);
    size_t moved = after > before ? after - before : before - after;
    if (atomic_fetch_add_explicit(&churn, moved, memory_order_relaxed) + moved >= MEASURE_EVERY)
        measure();
}

static bool test_wants_failure(void) {
    return atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub(&successes_left, 1) == 0;
}

bool memory_fail_after(long successes) {
    return atomic_exchange(&successes_left, successes) >= 0;
}

static bool may_gain(const struct filter_mem *mem, size_t size) {
    return (mem != memory_for_data() || memory_has_room(size)) && !test_wants_failure();
}

static bool is_mapped(size_t size) {
    return size >= FILTER_MEM_MAPPED_SIZE;
}

static size_t cost_of(void *block, size_t size) {
    return is_mapped(size) ? size : malloc_usable_size(block);
}

/* Working memory is filled from front to back, so its huge faults come one at a time. */
static bool is_written_at_random(const struct filter_mem *mem, size_t size) {
    return mem == memory_for_data() && size >= HUGE_PAGES_LEAST_SIZE;
}

static void *sized_allocate(struct filter_mem *mem, size_t size) {
    struct filter_mem system = filter_system_mem();
    void *block = may_gain(mem, size) ? system.allocate(&system, size) : NULL;
    if (!block) return NULL;
    count_change(0, cost_of(block, size), is_mapped(size));
    if (is_written_at_random(mem, size)) huge_pages_watch(block, size);
    return block;
}

static void *sized_resize(struct filter_mem *mem, void *block, size_t size, size_t new_size) {
    if (new_size > size && !may_gain(mem, new_size - size)) return NULL;
    struct filter_mem system = filter_system_mem();
    size_t cost = cost_of(block, size);
    if (is_written_at_random(mem, size)) huge_pages_forget(block);
    void *resized = system.resize(&system, block, size, new_size);
    size_t kept = resized ? new_size : size;
    if (is_written_at_random(mem, kept)) huge_pages_watch(resized ? resized : block, kept);
    if (!resized) return NULL;
    count_change(cost, 0, is_mapped(size));
    count_change(0, cost_of(resized, new_size), is_mapped(new_size));
    return resized;
}

/* A block on its way out carries its own size. Its pages go in pieces, because the kernel locks the
 * address space meanwhile, and the loop may need that lock. */
static void *unmap(void *block) {
    size_t size = *(size_t *)block;
    for (size_t at = 0; size - at >= UNMAP_ELSEWHERE_SIZE; at += UNMAP_ELSEWHERE_SIZE)
        madvise((char *)block + at, UNMAP_ELSEWHERE_SIZE, MADV_DONTNEED);
    struct filter_mem system = filter_system_mem();
    system.release(&system, block, size);
    return NULL;
}

static bool unmap_elsewhere(void *block, size_t size) {
    pthread_t thread;
    *(size_t *)block = size;
    return pthread_create(&thread, NULL, unmap, block) == 0 && pthread_detach(thread) == 0;
}

static void sized_release(struct filter_mem *mem, void *block, size_t size) {
    if (!block) return;
    if (size >= HUGE_PAGES_LEAST_SIZE) huge_pages_forget(block);
    (void)mem;
    size_t cost = cost_of(block, size);
    struct filter_mem system = filter_system_mem();
    if (size < UNMAP_ELSEWHERE_SIZE || !unmap_elsewhere(block, size))
        system.release(&system, block, size);
    count_change(cost, 0, is_mapped(size));
}

struct filter_mem *memory_for_work(void) {
    static struct filter_mem work = {sized_allocate, sized_resize, sized_release};
    return &work;
}

struct filter_mem *memory_for_data(void) {
    static struct filter_mem data = {sized_allocate, sized_resize, sized_release};
    return &data;
}

/* A block of working memory remembers its size. Large ones are mapped, because a mapping grows
 * without being copied, and a request or a reply can have hundreds of megabytes. */
struct work_block {
    size_t size; /* With this header. */
    max_align_t bytes[];
};

static struct work_block *work_block_of(void *bytes) {
    return (struct work_block *)(void *)((char *)bytes - offsetof(struct work_block, bytes));
}

static void *bytes_of(struct work_block *block, size_t size) {
    if (!block) return NULL;
    block->size = size;
    return block->bytes;
}

/* A size too large to add a header to stays too large to get. */
static size_t with_header(size_t size) {
    return size < SIZE_MAX / 2 ? sizeof(struct work_block) + size : SIZE_MAX / 2;
}

void *memory_allocate(size_t size) {
    size = with_header(size);
    if (size >= MAPPED_WORK_SIZE) return bytes_of(sized_allocate(memory_for_work(), size), size);
    struct work_block *block = test_wants_failure() ? NULL : calloc(1, size);
    if (block) count_change(0, malloc_usable_size(block), false);
    return bytes_of(block, size);
}

void memory_free(void *bytes) {
    if (!bytes) return;
    struct work_block *block = work_block_of(bytes);
    if (block->size >= MAPPED_WORK_SIZE) {
        sized_release(memory_for_work(), block, block->size);
        return;
    }
    size_t cost = malloc_usable_size(block);
    free(block);
    count_change(cost, 0, false);
}

static void *resize_in_heap(struct work_block *block, size_t size) {
    size_t cost = block ? malloc_usable_size(block) : 0;
    struct work_block *resized = test_wants_failure() ? NULL : realloc(block, size);
    if (resized) count_change(cost, malloc_usable_size(resized), false);
    return bytes_of(resized, size);
}

void *memory_resize(void *bytes, size_t size) {
    if (size == 0) {
        memory_free(bytes);
        return NULL;
    }
    struct work_block *block = bytes ? work_block_of(bytes) : NULL;
    size_t before = block ? block->size : 0, after = with_header(size);
    if (before < MAPPED_WORK_SIZE && after < MAPPED_WORK_SIZE) return resize_in_heap(block, after);
    if (before >= MAPPED_WORK_SIZE && after >= MAPPED_WORK_SIZE)
        return bytes_of(sized_resize(memory_for_work(), block, before, after), after);
    void *moved = memory_allocate(size);
    if (!moved || !block) return moved;
    memcpy(moved, bytes, (before < after ? before : after) - sizeof *block);
    memory_free(bytes);
    return moved;
}

char *memory_copy_text(struct slice text) {
    char *copy = memory_allocate(text.len + 1);
    if (copy && text.len > 0) memcpy(copy, text.data, text.len);
    return copy;
}

size_t memory_used(void) {
    return atomic_load_explicit(&used, memory_order_relaxed);
}

size_t memory_peak(void) {
    return atomic_load_explicit(&peak, memory_order_relaxed);
}

/* Not uv_resident_set_memory, which closes its file by a raw system call. TSan then takes the next
 * user of that descriptor for a race. */
size_t memory_resident(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    const char *resident = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    fclose(file);
    return resident ? strtoul(resident, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) : 0;
}

size_t memory_limit(void) {
    return atomic_load_explicit(&limit, memory_order_relaxed);
}

void memory_set_limit(size_t bytes) {
    atomic_store_explicit(&limit, bytes, memory_order_relaxed);
}

void memory_set_available(size_t bytes) {
    available = bytes;
}

static size_t footprint(void) {
    return memory_used() + atomic_load_explicit(&uncounted, memory_order_relaxed);
}

/* How far the footprint may pass the limit. */
static size_t allowance(size_t most) {
    size_t gross = most / 4 + CEILING_BASE, spare = available - most;
    if (available > most && spare < gross) gross = spare;
    return gross > CEILING_RESERVE ? gross - CEILING_RESERVE : 0;
}

/* The holes were counted at the last measurement,
 * so there must be enough to last until the next. */
static bool fits_among_holes(size_t size, size_t most) {
    return footprint() + size <= most + allowance(most) / 2 ||
           (!is_mapped(size) && heap_holes(size) >= 2 * (size_t)MEASURE_EVERY);
}

bool memory_has_room(size_t size) {
    size_t most = memory_limit();
    if (most == 0 || suspensions > 0) return true;
    if (credits > 0) {
        size_t end = most + allowance(most) / 4 * 3;
        if (size <= end && footprint() <= end - size) return true;
    }
    if (size > most) return false;
    if (memory_used() <= most - size && fits_among_holes(size, most)) return true;
    last_refusal = size;
    return false;
}

static bool is_past_limit_by(size_t margin) {
    size_t most = memory_limit();
    if (most == 0 || suspensions > 0 || memory_used() <= most + margin) return false;
    last_refusal = 1;
    return true;
}

bool memory_is_full(void) {
    return is_past_limit_by(0);
}

bool memory_credit_is_spent(void) {
    return is_past_limit_by(allowance(memory_limit()) / 4);
}

void memory_begin_credit(void) {
    credits++;
}

void memory_end_credit(void) {
    credits--;
}

static size_t overdraft_left(void) {
    size_t most = memory_limit();
    if (most == 0) return SIZE_MAX / 2;
    size_t ceiling = most + allowance(most), now = footprint();
    return now < ceiling ? ceiling - now : 0;
}

bool memory_is_overdrawn(size_t held) {
    return held > ALWAYS_ALLOWED && overdraft_left() == 0;
}

size_t memory_headroom(void) {
    return overdraft_left() + ALWAYS_ALLOWED;
}

void memory_trim(void) {
    measure();
    heap_purge();
}

size_t memory_take_refusal(void) {
    if (atomic_load_explicit(&last_refusal, memory_order_relaxed) == 0) return 0;
    return atomic_exchange_explicit(&last_refusal, 0, memory_order_relaxed);
}

void memory_suspend_limit(void) {
    suspensions++;
}

void memory_resume_limit(void) {
    suspensions--;
}
