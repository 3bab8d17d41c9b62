/* server/dispatch/long_task.h: the tasks behind long_calls.h and head_starts.h, and who waits for
 * them. Private to this folder. */
#pragma once

#include "server/base/errand.h"
#include "server/base/jobs.h"
#include "server/dispatch/dispatcher.h"
#include "server/dispatch/gates.h"

struct long_task;

struct long_task_kind {
    size_t size;                             /* Of a struct that starts with a struct long_task. */
    void (*work)(struct long_task *task);    /* On its own thread. */
    void (*release)(struct long_task *task); /* Once no thread is running. */
    bool changes_data;
};

struct long_task {
    const struct long_task_kind *kind;
    struct long_tasks *all;
    struct list link; /* In all->tasks. */
    struct errand errand;
    bool is_working, is_dropped, was_offered;
    unsigned attempt;

    /* For the task of a client's call. */
    struct session *session;
    struct session_observer observer;
    struct list caller; /* The call, while it waits. */
    struct job nudge;
    struct reply reply;    /* The thread's. */
    struct buffer input;   /* The connection's, if that let go while the thread was reading it. */
    uint64_t hits, misses; /* The keyspace's, when the request was last offered. */
};

struct long_tasks {
    const struct dispatcher_needs *parts;
    struct list tasks;
    unsigned working;
    uint64_t staged_count;
    struct checkpoint checkpoint; /* Posted while there is a task. */

    /* When a thread or a task ends, these are let in over the next turns, in this order. So a run
     * of long commands on one key cannot keep its writers out. */
    struct list writers;  /* Calls that wait for a key that is lent. */
    struct job *stream;   /* Applies a primary's batches, and waits for the same reason. */
    struct list starters; /* Calls that wait to start a task. */
    struct job relief;
    unsigned relief_turns_left;
};

/* `parts` is borrowed, and `all` must stay in place. Every session closes before the release, and
 * the loop runs until it is idle. */
void long_tasks_init(struct long_tasks *all, const struct dispatcher_needs *parts);
void long_tasks_release(struct long_tasks *all);

/* The owner's part is zeroed, and is followed by `extra` bytes. NULL without memory. */
void *long_task_create(struct long_tasks *all, const struct long_task_kind *kind, size_t extra);
/* A loan_recall. */
void long_task_recall(void *task);
void long_task_start(struct long_task *task);
/* The task goes now, or when its thread ends. */
void long_task_drop(struct long_task *task);

/* The task that this request started when it was offered before, or NULL. */
void *long_task_of(const struct call *call, const struct long_task_kind *kind);
/* Whether the work should be done on the loop, since its sources keep changing. */
bool long_task_is_futile(const struct call *call);
/* Makes a task for the call, in place of any earlier one. `contends` says that it will borrow a key
 * which is lent already. NULL if the call is to be offered again, or an error has been replied. */
void *long_task_for_call(struct long_tasks *all, struct call *call,
                         const struct long_task_kind *kind, size_t extra, bool contends);
/* Starts such a task. Its call is offered again when the work is done. */
void long_task_launch(struct long_task *task, struct call *call);
/* Offers the call again in the next turn, or after `delay_ms` unless that is 0. */
void long_task_come_back(struct long_task *task, struct call *call, uint64_t delay_ms);
/* Moves what the thread has replied to the call's reply. */
void long_task_pass_reply(struct long_task *task, struct call *call);

/* The dispatcher calls these around the one request of a session that has a task. */
void long_task_before_request(struct long_task *task);
void long_task_after_request(struct session *session);
