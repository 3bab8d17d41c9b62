/* server/base/jobs.h: long work that is done on the loop's thread, a step at a time.
 *
 * Snapshots, freeing and long commands all stand in this one list and share one budget of time a
 * turn. However many of them are under way, a client therefore waits for about one budget. Jobs
 * take turns in order, and a step never runs inside a command. */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "server/base/list.h"

/* Embedded by its owner, who calls job_init first and job_stop before freeing it. */
struct job {
    struct list link;
    /* Does some work, and returns soon after the steady clock passes `deadline_us`. The job has
     * been taken off the list by then, so it may free itself. To go on, it calls jobs_start. */
    void (*step)(struct job *job, int64_t deadline_us);
};

struct jobs {
    uv_idle_t stepper;
    struct list waiting;
};

void jobs_open(struct jobs *jobs, uv_loop_t *loop);
/* Run the loop afterwards, so that its handle can close, and keep `jobs` in place until then. */
void jobs_close(struct jobs *jobs);

static inline void job_init(struct job *job, void (*step)(struct job *, int64_t)) {
    list_init(&job->link);
    job->step = step;
}

/* Asks for one step, in this turn of the loop or a later one. Harmless if it is waiting already. */
void jobs_start(struct jobs *jobs, struct job *job);

/* Harmless if it is not waiting. */
static inline void job_stop(struct job *job) {
    list_remove(&job->link);
}
