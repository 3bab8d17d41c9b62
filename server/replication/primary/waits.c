#include "server/replication/primary/waits.h"

#include "server/base/memory.h"

struct wait {
    struct list link;
    struct session_observer observer;
    struct session *session;
    struct feeds *feeds;
    uint64_t offset;
    size_t replicas;
    uv_timer_t timer;
};

static void on_timer_closed(uv_handle_t *timer) {
    memory_free(timer->data);
}

static void forget(struct wait *wait) {
    list_remove(&wait->link);
    list_remove(&wait->observer.link);
    uv_close((uv_handle_t *)&wait->timer, on_timer_closed);
}

static size_t confirmations(const struct wait *wait) {
    return feeds_count(wait->feeds, wait->offset, UINT64_MAX);
}

static void answer(struct wait *wait) {
    reply_integer(&wait->session->reply, (int64_t)confirmations(wait));
    session_unblock(wait->session);
    forget(wait);
}

static void on_timeout(uv_timer_t *timer) {
    answer(timer->data);
}

static void on_session_closed(struct session_observer *observer) {
    forget(CONTAINER_OF(observer, struct wait, observer));
}

bool waits_add(struct list *waits, struct feeds *feeds, struct session *session, uint64_t offset,
               size_t replicas, uint64_t timeout_ms) {
    struct wait *wait = memory_allocate(sizeof *wait);
    if (!wait) return false;
    *wait = (struct wait){.observer.closed = on_session_closed,
                          .session = session,
                          .feeds = feeds,
                          .offset = offset,
                          .replicas = replicas};
    list_append(waits, &wait->link);
    list_append(&session->observers, &wait->observer.link);
    session->flags |= SESSION_BLOCKED;
    uv_timer_init(feeds->loop, &wait->timer);
    wait->timer.data = wait;
    /* The loop's clock is cached, and rounds down. */
    uv_update_time(feeds->loop);
    if (timeout_ms > 0) uv_timer_start(&wait->timer, on_timeout, timeout_ms + 1, 0);
    return true;
}

void waits_review(struct list *waits) {
    LIST_FOR_EACH(link, waits) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        if (confirmations(wait) >= wait->replicas) answer(wait);
    }
}

void waits_fail(struct list *waits, const char *error) {
    LIST_FOR_EACH(link, waits) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        reply_error(&wait->session->reply, "%s", error);
        session_unblock(wait->session);
        forget(wait);
    }
}
