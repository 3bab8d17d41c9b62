#include "server/base/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

enum {
    BLOCK_OVERHEAD = 16, /* The C library's header and rounding, on average. */
    UNMAP_ELSEWHERE_SIZE = 16 << 20,
    OVERDRAFT_BASE = 64 << 20,
    ALWAYS_ALLOWED = 1 << 20,
};

static atomic_size_t used, peak;
static atomic_long successes_left = -1;
static atomic_size_t limit, last_refusal;
static _Thread_local unsigned suspensions;

/* The C library would put off merging small freed blocks, and then merge millions in one pause. */
__attribute__((constructor)) static void merge_blocks_as_they_are_freed(void) {
    mallopt(M_MXFAST, 0);
}

static void count_gain(size_t size) {
    size_t now = atomic_fetch_add_explicit(&used, size, memory_order_relaxed) + size;
    if (now > atomic_load_explicit(&peak, memory_order_relaxed))
        atomic_store_explicit(&peak, now, memory_order_relaxed);
}

static void count_loss(size_t size) {
    atomic_fetch_sub_explicit(&used, size, memory_order_relaxed);
}

static bool test_wants_failure(void) {
    return atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub(&successes_left, 1) == 0;
}

bool memory_fail_after(long successes) {
    return atomic_exchange(&successes_left, successes) >= 0;
}

void *memory_allocate(size_t size) {
    void *block = test_wants_failure() ? NULL : calloc(1, size ? size : 1);
    if (block) count_gain(malloc_usable_size(block));
    return block;
}

void memory_free(void *block) {
    if (!block) return;
    count_loss(malloc_usable_size(block));
    free(block);
}

void *memory_resize(void *block, size_t size) {
    if (size == 0) {
        memory_free(block);
        return NULL;
    }
    size_t before = block ? malloc_usable_size(block) : 0;
    void *resized = test_wants_failure() ? NULL : realloc(block, size);
    if (!resized) return NULL;
    count_loss(before);
    count_gain(malloc_usable_size(resized));
    return resized;
}

char *memory_copy_text(struct slice text) {
    char *copy = memory_allocate(text.len + 1);
    if (copy && text.len > 0) memcpy(copy, text.data, text.len);
    return copy;
}

static bool may_gain(const struct filter_mem *mem, size_t size) {
    return (mem != memory_for_data() || memory_has_room(size)) && !test_wants_failure();
}

static void *sized_allocate(struct filter_mem *mem, size_t size) {
    struct filter_mem system = filter_system_mem();
    void *block = may_gain(mem, size) ? system.allocate(&system, size) : NULL;
    if (block) count_gain(size + BLOCK_OVERHEAD);
    return block;
}

static void *sized_resize(struct filter_mem *mem, void *block, size_t size, size_t new_size) {
    if (new_size > size && !may_gain(mem, new_size - size)) return NULL;
    struct filter_mem system = filter_system_mem();
    void *resized = system.resize(&system, block, size, new_size);
    if (!resized) return NULL;
    count_loss(size);
    count_gain(new_size);
    return resized;
}

/* A block on its way out carries its own size. */
static void *unmap(void *block) {
    struct filter_mem system = filter_system_mem();
    system.release(&system, block, *(size_t *)block);
    return NULL;
}

static void sized_release(struct filter_mem *mem, void *block, size_t size) {
    (void)mem;
    if (!block) return;
    count_loss(size + BLOCK_OVERHEAD);
    pthread_t thread;
    if (size >= UNMAP_ELSEWHERE_SIZE) {
        *(size_t *)block = size;
        if (pthread_create(&thread, NULL, unmap, block) == 0) {
            pthread_detach(thread);
            return;
        }
    }
    struct filter_mem system = filter_system_mem();
    system.release(&system, block, size);
}

struct filter_mem *memory_for_work(void) {
    static struct filter_mem work = {sized_allocate, sized_resize, sized_release};
    return &work;
}

struct filter_mem *memory_for_data(void) {
    static struct filter_mem data = {sized_allocate, sized_resize, sized_release};
    return &data;
}

size_t memory_used(void) {
    return atomic_load_explicit(&used, memory_order_relaxed);
}

size_t memory_peak(void) {
    return atomic_load_explicit(&peak, memory_order_relaxed);
}

size_t memory_resident(void) {
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    return resident;
}

size_t memory_limit(void) {
    return atomic_load_explicit(&limit, memory_order_relaxed);
}

void memory_set_limit(size_t bytes) {
    atomic_store_explicit(&limit, bytes, memory_order_relaxed);
}

bool memory_has_room(size_t size) {
    size_t most = memory_limit();
    if (most == 0 || suspensions > 0) return true;
    if (size > most) return false;
    if (memory_used() <= most - size) return true;
    last_refusal = size;
    return false;
}

static size_t overdraft_left(void) {
    size_t most = memory_limit(), ceiling = most + most / 4 + OVERDRAFT_BASE, now = memory_used();
    if (most == 0) return SIZE_MAX / 2;
    return now < ceiling ? ceiling - now : 0;
}

bool memory_is_overdrawn(size_t held) {
    return held > ALWAYS_ALLOWED && overdraft_left() == 0;
}

size_t memory_headroom(void) {
    return overdraft_left() + ALWAYS_ALLOWED;
}

void memory_trim(void) {
    malloc_trim(0);
}

size_t memory_take_refusal(void) {
    return atomic_exchange_explicit(&last_refusal, 0, memory_order_relaxed);
}

void memory_suspend_limit(void) {
    suspensions++;
}

void memory_resume_limit(void) {
    suspensions--;
}
