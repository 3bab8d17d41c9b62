/* server/storage/worker.h: a thread that does tasks in order. Only the loop's thread calls these.
 * A task's `done` sees all that its `run` wrote, and is called in the order of submission. */
#pragma once

#include <uv.h>

#include "server/base/list.h"

/* Belongs to the worker from worker_submit until `done` is called. */
struct task {
    struct list link;
    void (*run)(struct task *task);  /* On the worker's thread. */
    void (*done)(struct task *task); /* On the loop's. */
    bool begun;
};

struct worker;

/* `progressed` is called on the loop's thread after tasks are done. NULL without resources. */
struct worker *worker_start(uv_loop_t *loop, void (*progressed)(void *context), void *context);
/* Finishes every task first. The memory goes once the loop has run. Accepts NULL. */
void worker_stop(struct worker *worker);

/* Makes it give way to other threads when it wakes and between tasks, for when cores are few. */
void worker_run_in_background(struct worker *worker);

void worker_submit(struct worker *worker, struct task *task);
/* Takes back a task that has not begun, as if it had never been submitted. False if it has. */
bool worker_recall(struct worker *worker, struct task *task);
/* Blocks until a task is done. False, at once, if there is none. */
bool worker_wait(struct worker *worker);
void worker_drain(struct worker *worker);
