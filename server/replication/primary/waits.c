#include "server/replication/primary/waits.h"

#include "server/dispatch/deferred.h"

struct wait {
    struct deferred_call deferred;
    struct feeds *feeds;
    uint64_t offset;
    size_t replicas;
};

static void answer_if_due(struct deferred_call *deferred, int64_t deadline_us) {
    (void)deadline_us;
    const struct wait *wait = (struct wait *)deferred;
    size_t confirmations = feeds_count(wait->feeds, wait->offset, UINT64_MAX);
    if (confirmations < wait->replicas && !deferred->timed_out) return;
    reply_integer(deferred->call.reply, (int64_t)confirmations);
    deferred_finish(deferred);
}

void waits_add(struct list *waits, struct feeds *feeds, struct call *call, uint64_t offset,
               size_t replicas, uint64_t timeout_ms) {
    static const struct deferral kind = {
        .size = sizeof(struct wait), .step = answer_if_due, .is_open_ended = true};
    struct wait *wait = call_defer(call, &kind);
    if (!wait) return;
    wait->feeds = feeds;
    wait->offset = offset;
    wait->replicas = replicas;
    list_append(waits, &wait->deferred.link);
    if (timeout_ms > 0) deferred_set_timeout(&wait->deferred, timeout_ms);
}

void waits_review(struct list *waits) {
    LIST_FOR_EACH(link, waits) answer_if_due(CONTAINER_OF(link, struct deferred_call, link), 0);
}

void waits_fail(struct list *waits, const char *error) {
    LIST_FOR_EACH(link, waits) {
        struct deferred_call *deferred = CONTAINER_OF(link, struct deferred_call, link);
        reply_error(deferred->call.reply, "%s", error);
        deferred_finish(deferred);
    }
}
