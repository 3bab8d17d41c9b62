#include "server/base/jobs.h"

#include "server/base/clock.h"

enum { TURN_BUDGET_US = 500 };

void jobs_open(struct jobs *jobs, uv_loop_t *loop) {
    list_init(&jobs->waiting);
    uv_idle_init(loop, &jobs->stepper);
}

void jobs_close(struct jobs *jobs) {
    uv_close((uv_handle_t *)&jobs->stepper, NULL);
}

/* A job gets one step a turn at most. The next turn begins with those that the budget left out. */
static void on_turn(uv_idle_t *stepper) {
    struct jobs *jobs = CONTAINER_OF(stepper, struct jobs, stepper);
    int64_t deadline_us = clock_steady_us() + TURN_BUDGET_US;
    struct list due;
    list_init(&due);
    list_take_all(&due, &jobs->waiting);
    while (!list_is_empty(&due)) {
        struct job *job = CONTAINER_OF(due.next, struct job, link);
        job_stop(job);
        job->step(job, deadline_us);
        if (clock_steady_us() >= deadline_us) break;
    }
    list_take_all(&due, &jobs->waiting);
    list_take_all(&jobs->waiting, &due);
    if (list_is_empty(&jobs->waiting)) uv_idle_stop(stepper);
}

void jobs_start(struct jobs *jobs, struct job *job) {
    if (!list_is_empty(&job->link) || uv_is_closing((uv_handle_t *)&jobs->stepper)) return;
    list_append(&jobs->waiting, &job->link);
    uv_idle_start(&jobs->stepper, on_turn);
}
