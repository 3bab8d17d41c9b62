/* Long calls that answer from one value. */
#include "server/base/clock.h"
#include "server/dispatch/long_calls.h"
#include "server/dispatch/state.h"
#include "server/keyspace/loan.h"

/* A large reply takes the place of an empty output, where it would have to be copied behind earlier
 * replies. So their client gets some time to read those, though writers to the key wait as long. */
enum { DRAIN_PATIENCE_US = 1000 * 1000, DRAIN_POLL_MS = 1 };

struct reading {
    struct long_task task;
    struct loan *loan;
    value_reader *read;
    int64_t patient_until_us;
    max_align_t options[];
};

static void read_value(struct long_task *task) {
    struct reading *reading = (struct reading *)task;
    reading->read(loan_values(reading->loan), reading->options, &task->reply);
}

static void release(struct long_task *task) {
    loan_end(((struct reading *)task)->loan);
}

static const struct long_task_kind reading_kind = {
    .size = sizeof(struct reading), .work = read_value, .release = release};

static bool deliver(struct call *call, struct reading *reading) {
    struct long_task *task = &reading->task;
    if (call->reply->out.len > 0 && task->reply.out.len >= LONG_WORK) {
        int64_t now_us = clock_steady_us();
        if (reading->patient_until_us == 0) reading->patient_until_us = now_us + DRAIN_PATIENCE_US;
        if (now_us < reading->patient_until_us) {
            long_task_come_back(task, call, DRAIN_POLL_MS);
            return false;
        }
    }
    long_task_pass_reply(task, call);
    return true;
}

bool call_read_value(struct call *call, struct entry *entry, size_t work, value_reader *read,
                     const void *options, size_t options_size) {
    bool is_long = call_is_long(call, work);
    struct reading *reading = is_long ? long_task_of(call, &reading_kind) : NULL;
    if (reading && loan_holds(reading->loan, 0, entry)) return deliver(call, reading);
    if (!is_long || long_task_is_futile(call)) {
        read(&entry->value, options, call->reply);
        return true;
    }
    reading = long_task_for_call(&call->dispatcher->long_tasks, call, &reading_kind, options_size,
                                 entry->is_lent);
    if (!reading) return false;
    reading->read = read;
    if (options_size > 0) memcpy(reading->options, options, options_size);
    reading->loan = loan_begin(call->keyspace, 1, long_task_recall, reading);
    if (reading->loan && loan_add(reading->loan, entry)) {
        long_task_launch(&reading->task, call);
        return false;
    }
    /* A call that is refused may wait for eviction, and must not find this task again. */
    long_task_drop(&reading->task);
    call_fail_memory(call);
    return false;
}
