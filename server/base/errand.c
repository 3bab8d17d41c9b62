#include "server/base/errand.h"

#include <stdatomic.h>

#include "server/base/list.h"
#include "server/base/memory.h"

static void *run(void *context) {
    struct errand *errand = context;
    errand->work(errand);
    uv_async_send(&errand->finished);
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    struct errand *errand = CONTAINER_OF(handle, struct errand, finished);
    errand->done(errand);
}

static void on_finished(uv_async_t *handle) {
    errand_wait(CONTAINER_OF(handle, struct errand, finished));
    uv_close((uv_handle_t *)handle, on_closed);
}

void errand_start(struct errand *errand, uv_loop_t *loop) {
    uv_async_init(loop, &errand->finished, on_finished);
    errand->has_thread = pthread_create(&errand->thread, NULL, run, errand) == 0;
    if (!errand->has_thread) run(errand);
}

void errand_wait(struct errand *errand) {
    if (errand->has_thread) pthread_join(errand->thread, NULL);
    errand->has_thread = false;
}

struct garbage {
    struct garbage *next;
    void (*release)(void *object);
    void *object;
};

/* Whoever raises the count from 0 starts the thread, which ends when it has lowered it to 0. */
static _Atomic(struct garbage *) heap_of_garbage;
static atomic_size_t garbage_count;

static void *free_garbage(void *unused) {
    for (bool more = true; more;) {
        struct garbage *garbage = atomic_exchange(&heap_of_garbage, NULL);
        for (struct garbage *next; garbage; garbage = next) {
            next = garbage->next;
            garbage->release(garbage->object);
            memory_free(garbage);
            more = atomic_fetch_sub(&garbage_count, 1) > 1;
        }
    }
    return unused;
}

void errand_free(void (*release)(void *object), void *object) {
    struct garbage *garbage = memory_allocate(sizeof *garbage);
    if (!garbage) {
        release(object);
        return;
    }
    *garbage = (struct garbage){heap_of_garbage, release, object};
    bool is_first = atomic_fetch_add(&garbage_count, 1) == 0;
    while (!atomic_compare_exchange_weak(&heap_of_garbage, &garbage->next, garbage)) continue;
    if (!is_first) return;
    pthread_t thread;
    if (pthread_create(&thread, NULL, free_garbage, NULL) == 0)
        pthread_detach(thread);
    else
        free_garbage(NULL);
}

bool errands_are_freeing(void) {
    return garbage_count > 0;
}
