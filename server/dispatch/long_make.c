/* Long calls that store a value which came in the request.
 *
 * What is staged is always a string. If the value is one, it is staged itself and then moved to its
 * key. Any other is staged in its written form, and a recipe tells replicas to unpack that. */
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/dispatch/long_calls.h"
#include "server/dispatch/state.h"
#include "server/keyspace/recipe.h"
#include "server/values/string.h"

enum {
    /* An argument this large cannot lie in a buffer that connections share. */
    BORROWED_INPUT = 1 << 20,
    PIECE = 64 << 10,
    SENT_A_TURN = 512 << 10,
    /* Other clients' writes queue behind what has been sent and not acknowledged. */
    MOST_UNACKNOWLEDGED = 4 << 20,
    ACKNOWLEDGEMENT_POLL_MS = 1,
};

struct making {
    struct long_task task;
    value_maker *make;
    struct slice input;
    struct value value, staged; /* A type is NULL while there is none, or it has been passed on. */

    int64_t making_us;
    bool is_announced;
    struct slice name; /* In STAGING_DB. */
    char digits[INTEGER_TEXT_SIZE];
    struct loan *loan;
    size_t sent;
    struct buffer recipe;
    char copied_input[];
};

static void make_value(struct long_task *task) {
    struct making *making = (struct making *)task;
    struct value value;
    int64_t began_us = clock_steady_us();
    if (!making->make(making->input, &value, &task->reply)) return;
    making->making_us = clock_steady_us() - began_us;
    bool is_large = value_work(&value) >= LONG_WORK;
    if (is_large && value_is_string(&value)) {
        making->staged = value;
        return;
    }
    making->value = value;
    /* Without room for the written form, it is journalled in one piece. */
    if (is_large && !string_value_hold_written(&value, &making->staged)) making->staged.type = NULL;
}

static void release(struct long_task *task) {
    struct making *making = (struct making *)task;
    if (making->is_announced)
        keyspace_announce(task->all->parts->keyspace, buffer_slice(&making->recipe), false);
    if (making->value.type) making->value.type->release(&making->value);
    if (making->staged.type) making->staged.type->release(&making->staged);
    loan_end(making->loan);
    buffer_release(&making->recipe);
}

static const struct long_task_kind making_kind = {
    .size = sizeof(struct making), .work = make_value, .release = release, .changes_data = true};

static void start(struct call *call, struct slice input, value_maker *make) {
    bool borrows = input.len >= BORROWED_INPUT;
    struct making *making = long_task_for_call(&call->dispatcher->long_tasks, call, &making_kind,
                                               borrows ? 0 : input.len, false);
    if (!making) return;
    if (borrows)
        call->session->input_heir = &making->task.input;
    else
        input.data = memcpy(making->copied_input, input.data, input.len);
    making->make = make;
    making->input = input;
    making->recipe = EMPTY_BUFFER;
    long_task_launch(&making->task, call);
}

/* The journal is told of a string of zeros, and send_pieces then fills that in. */
static bool begin_staging(struct keyspace *keyspace, struct making *making) {
    making->name = slice_from_integer(making->digits, (int64_t)++making->task.all->staged_count);
    memory_suspend_limit();
    struct entry *entry =
        keyspace_put(keyspace, STAGING_DB, making->name, making->staged, NO_EXPIRY, true);
    memory_resume_limit();
    making->staged.type = NULL;
    return entry && (making->loan = loan_begin(keyspace, 1, NULL, NULL)) &&
           loan_add(making->loan, entry);
}

static void send_pieces(struct call *call, struct making *making, struct entry *staged) {
    const struct journal *journal = call->dispatcher->parts.journal;
    if (journal_offset(journal) > journal->acknowledged + MOST_UNACKNOWLEDGED) {
        long_task_come_back(&making->task, call, ACKNOWLEDGEMENT_POLL_MS);
        return;
    }
    size_t size = staged->value.string.size, end = making->sent + SENT_A_TURN;
    for (; making->sent < size && making->sent < end; making->sent += PIECE)
        string_value_journal(call->keyspace, staged, making->sent,
                             size - making->sent < PIECE ? size - making->sent : PIECE);
    if (making->sent >= size && making->value.type) {
        recipe_begin_unpack(&making->recipe);
        recipe_add_source(&making->recipe, call->keyspace, staged);
        making->is_announced = !making->recipe.failed;
        if (making->is_announced)
            keyspace_announce(call->keyspace, buffer_slice(&making->recipe), true);
    }
    /* Replicas take about as long to unpack the value as it took to make. With that head start they
     * need not stop for it, which would hold up every writer. */
    bool awaits_replicas = making->is_announced && journal->replicated != UINT64_MAX;
    long_task_come_back(&making->task, call,
                        awaits_replicas ? (uint64_t)making->making_us / 1000 : 0);
}

/* False without memory. */
static bool commit(struct keyspace *keyspace, struct making *making, struct entry *staged,
                   struct place place, int64_t expires_ms) {
    struct value value = making->value;
    if (!value.type)
        return keyspace_set_expiry(keyspace, staged, expires_ms) &&
               keyspace_move(keyspace, staged, place.db, place.key);
    if (making->recipe.failed) return false;
    making->value.type = NULL;
    if (!keyspace_put_derived(keyspace, place, value, expires_ms, buffer_slice(&making->recipe)))
        return false;
    making->is_announced = false;
    keyspace_delete(keyspace, staged);
    return true;
}

static bool put_whole(struct call *call, struct value value, struct place place,
                      int64_t expires_ms) {
    if (keyspace_put(call->keyspace, place.db, place.key, value, expires_ms, false)) return true;
    call_fail_memory(call);
    return false;
}

/* The value turned out small, or the thread wrote an error instead. */
static bool put_unstaged(struct call *call, struct making *making, struct place place,
                         int64_t expires_ms) {
    struct value value = making->value;
    making->value.type = NULL;
    long_task_pass_reply(&making->task, call);
    long_task_drop(&making->task);
    return value.type && put_whole(call, value, place, expires_ms);
}

bool call_put_made(struct call *call, struct slice input, size_t work, value_maker *make,
                   struct place place, int64_t expires_ms) {
    struct value value;
    if (!call_is_long(call, work))
        return make(input, &value, call->reply) && put_whole(call, value, place, expires_ms);
    struct making *making = long_task_of(call, &making_kind);
    if (making && !making->loan && !making->staged.type)
        return put_unstaged(call, making, place, expires_ms);

    bool has_memory = !making || making->loan || begin_staging(call->keyspace, making);
    struct entry *staged = making ? keyspace_peek(call->keyspace, STAGING_DB, making->name) : NULL;
    /* Only taking over a primary's data removes a staged value from under its task. */
    if (has_memory && (!making || !loan_holds(making->loan, 0, staged))) {
        start(call, input, make);
        return false;
    }
    if (has_memory && making->sent < staged->value.string.size) {
        send_pieces(call, making, staged);
        return false;
    }
    bool stored = has_memory && commit(call->keyspace, making, staged, place, expires_ms);
    if (!stored) call_fail_memory(call);
    long_task_drop(&making->task);
    return stored;
}
