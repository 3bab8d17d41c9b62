#include "server/dispatch/head_starts.h"

#include "server/base/memory.h"
#include "server/dispatch/state.h"
#include "server/keyspace/effect_reader.h"
#include "server/keyspace/recipe.h"

/* More than a primary has under way, so that only a stream which is not honest reaches it. */
enum { MOST_HEAD_STARTS = 16 };

struct head_start {
    struct long_task task;
    struct derivation derivation;
};

static void derive(struct long_task *task) {
    derivation_run(&((struct head_start *)task)->derivation);
}

static void release(struct long_task *task) {
    derivation_end(&((struct head_start *)task)->derivation);
}

static const struct long_task_kind head_start_kind = {
    .size = sizeof(struct head_start), .work = derive, .release = release};

static struct head_start *head_start_at(const struct list *link) {
    struct long_task *task = CONTAINER_OF(link, struct long_task, link);
    return task->kind == &head_start_kind && !task->is_dropped ? (struct head_start *)task : NULL;
}

static struct head_start *find(const struct long_tasks *all, struct slice recipe) {
    LIST_FOR_EACH(link, &all->tasks) {
        struct head_start *start = head_start_at(link);
        if (start && derivation_is_of(&start->derivation, recipe)) return start;
    }
    return NULL;
}

static void begin(struct long_tasks *all, struct slice recipe) {
    size_t count = 0;
    LIST_FOR_EACH(link, &all->tasks) count += head_start_at(link) != NULL;
    if (count == MOST_HEAD_STARTS) return;
    struct head_start *start = long_task_create(all, &head_start_kind, 0);
    if (!start) return;
    if (derivation_begin(&start->derivation, all->parts->keyspace, recipe, true, long_task_recall,
                         start))
        long_task_start(&start->task);
    else
        long_task_drop(&start->task);
}

struct runner {
    struct forerunner forerunner;
    struct long_tasks *all;
};

static void on_announce(struct forerunner *forerunner, struct slice recipe, bool is_coming) {
    struct long_tasks *all = CONTAINER_OF(forerunner, struct runner, forerunner)->all;
    struct head_start *earlier = is_coming ? NULL : find(all, recipe);
    if (earlier) long_task_drop(&earlier->task);
    if (is_coming) begin(all, recipe);
}

static bool on_take(struct forerunner *forerunner, struct slice recipe, struct value *out) {
    struct long_tasks *all = CONTAINER_OF(forerunner, struct runner, forerunner)->all;
    struct head_start *start = find(all, recipe);
    if (!start) return false;
    long_task_recall(start);
    bool fits = start->derivation.status == VALUE_OK &&
                derivation_is_current(&start->derivation, all->parts->keyspace);
    if (fits) *out = derivation_take(&start->derivation);
    long_task_drop(&start->task);
    return fits;
}

static bool must_wait(const struct long_tasks *all, const struct effect *effect) {
    if (effect->kind == EFFECT_DERIVE) {
        const struct head_start *start = find(all, effect->payload);
        return start && start->task.is_working;
    }
    const struct keyspace *keyspace = all->parts->keyspace;
    struct place place = effect->subject;
    if ((effect->kind != EFFECT_CHANGE && effect->kind != EFFECT_MOVE) ||
        !keyspace_has_database(keyspace, place.db))
        return false;
    const struct entry *entry = keyspace_peek(keyspace, place.db, place.key);
    return entry && entry->is_lent;
}

bool head_starts_delay(struct dispatcher *dispatcher, struct slice batch, struct job *resume) {
    struct long_tasks *all = &dispatcher->long_tasks;
    struct decoder in = decoder_of(batch);
    struct effect effect;
    /* The announcement came before this link did. */
    if (batch.len > 0 && batch.data[0] == EFFECT_DERIVE &&
        effect_read(&in, value_type_by_id, &effect) == VALUE_OK && !find(all, effect.payload))
        begin(all, effect.payload);

    bool waits = false;
    memory_suspend_limit();
    for (in = decoder_of(batch); all->working > 0 && !waits && in.left > 0 &&
                                 effect_read(&in, value_type_by_id, &effect) == VALUE_OK;) {
        waits = must_wait(all, &effect);
        effect_release(&effect);
    }
    memory_resume_limit();
    all->stream = waits ? resume : NULL;
    return waits;
}

enum value_status head_starts_replay(struct dispatcher *dispatcher, struct slice batch) {
    struct keyspace *keyspace = dispatcher->parts.keyspace;
    struct runner runner = {{on_announce, on_take}, &dispatcher->long_tasks};
    keyspace_set_forerunner(keyspace, &runner.forerunner);
    enum value_status status = keyspace_replay(keyspace, batch);
    keyspace_set_forerunner(keyspace, NULL);
    return status;
}

void head_starts_drop(struct dispatcher *dispatcher) {
    dispatcher->long_tasks.stream = NULL;
    LIST_FOR_EACH(link, &dispatcher->long_tasks.tasks) {
        struct head_start *start = head_start_at(link);
        if (start) long_task_drop(&start->task);
    }
}
