/* server/base/errand.h: one piece of long work, done on a thread of its own.
 *
 * The work must touch nothing that the loop's thread changes meanwhile. Every call here belongs to
 * the loop's thread, unless it says otherwise. If no thread can be started,
 * the work is done on the caller's. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <uv.h>

/* Embedded by its owner, who sets the two functions and keeps it in place until `done`. */
struct errand {
    void (*work)(struct errand *errand);
    /* From the loop, after the work has ended, and never inside a command. It may free the errand.
     * The loop keeps running until then. */
    void (*done)(struct errand *errand);

    /* The rest is private. */
    uv_async_t finished;
    pthread_t thread;
    bool has_thread;
};

void errand_start(struct errand *errand, uv_loop_t *loop);
/* Blocks until the work has ended. `done` still comes later. */
void errand_wait(struct errand *errand);

/* For any thread. Calls `release` for the object on a thread that frees things one by one. */
void errand_free(void (*release)(void *object), void *object);
/* Whether some such object has not been freed yet. */
bool errands_are_freeing(void);
