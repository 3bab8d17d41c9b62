#include "server/replication/primary/feeds.h"

#include <inttypes.h>
#include <stdio.h>

#include "persistence/record.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/replication/primary/snapshot_source.h"

enum {
    SECOND_MS = 1000,
    /* A connection is given this much at a time; the rest waits in the backlog or the file. */
    OUTPUT_WINDOW = 512 * 1024,
    BACKLOG_SHARE_OF_MEMORY = 8,
};

static uint64_t now_ms(const struct feed *feed) {
    return uv_now(feed->feeds->loop);
}

static const struct output_limit *output_limit(const struct feed *feed) {
    return &feed->feeds->settings->client_output_buffer_limit[CLIENT_REPLICA];
}

static void destroy(struct feed *feed) {
    struct feeds *feeds = feed->feeds;
    bool listed = feed->state != FEED_HANDSHAKE;
    list_remove(&feed->link);
    list_remove(&feed->observer.link);
    storage_cancel_request(&feed->request);
    snapshot_source_close(feed->snapshot);
    memory_free(feed);
    if (listed) feeds->changed(feeds);
}

static void tell(const struct feed *feed, enum log_level level, const char *what, const char *why) {
    log_write(level, "Replica %s:%" PRId64 " %s%s.", feed->host, feed->port, what, why);
}

static void drop(struct feed *feed, const char *why) {
    tell(feed, LOG_WARNING, "is dropped: ", why);
    session_kill(feed->session);
    destroy(feed);
}

static void send_bytes(struct feed *feed, struct slice bytes) {
    buffer_append(&feed->session->reply.out, bytes.data, bytes.len);
    feed->written_ms = now_ms(feed);
    session_wake(feed->session);
}

static size_t unsent(const struct feed *feed) {
    return feed->session->host->unsent(feed->session);
}

/* Sends as much of `bytes` as fits the window, and returns how much that was. */
static size_t send_some(struct feed *feed, struct slice bytes) {
    const struct output_limit *limit = output_limit(feed);
    size_t window = OUTPUT_WINDOW, waiting = unsent(feed);
    if (limit->hard > 0 && window > (size_t)limit->hard / 2) window = (size_t)limit->hard / 2 + 1;
    if (limit->soft > 0 && window > (size_t)limit->soft / 2) window = (size_t)limit->soft / 2 + 1;
    if (waiting >= window || bytes.len == 0 || feed->session->reply.out.failed) return 0;
    if (bytes.len > window - waiting) bytes.len = window - waiting;
    send_bytes(feed, bytes);
    return bytes.len;
}

static void send_snapshot(struct feed *feed) {
    struct snapshot_source *snapshot = feed->snapshot;
    size_t size = send_some(feed, snapshot->piece);
    if (size == 0) return;
    feed->heard_ms = now_ms(feed); /* Taking bytes is its only sign of life for now. */
    snapshot_source_take(snapshot, size);
    if (snapshot->taken < snapshot->size) return;
    snapshot_source_close(snapshot);
    feed->snapshot = NULL;
    feed->state = FEED_STREAMING;
    tell(feed, LOG_NOTICE, "has been sent the snapshot", "");
}

static void pump(struct feed *feed) {
    if (feed->state == FEED_SENDING_SNAPSHOT) send_snapshot(feed);
    if (feed->state != FEED_STREAMING) return;
    const struct backlog *backlog = &feed->feeds->history->backlog;
    for (size_t size; (size = send_some(feed, backlog_read(backlog, feed->sent))) > 0;)
        feed->sent += size;
}

static void on_drained(struct session_observer *observer) {
    pump(CONTAINER_OF(observer, struct feed, observer));
}

static void on_closed(struct session_observer *observer) {
    struct feed *feed = CONTAINER_OF(observer, struct feed, observer);
    if (feed->state != FEED_HANDSHAKE) tell(feed, LOG_NOTICE, "has disconnected", "");
    destroy(feed);
}

static void on_cut(struct snapshot_request *request, uint64_t journal_offset) {
    (void)journal_offset;
    struct feed *feed = CONTAINER_OF(request, struct feed, request);
    const struct history *history = feed->feeds->history;
    feed->state = FEED_AWAITING_SNAPSHOT;
    feed->sent = history_offset(history);
    feed->within_soft_ms = now_ms(feed);
    buffer_printf(&feed->session->reply.out, "+FULLRESYNC %s %" PRIu64 "\r\n", history->id.text,
                  feed->sent);
    session_wake(feed->session);
}

static void drop_for_snapshot(struct feed *feed, int status) {
    char why[128];
    snprintf(why, sizeof why, "its snapshot failed: %s", strerror(status));
    drop(feed, why);
}

static void on_piece(void *context) {
    struct feed *feed = context;
    if (feed->snapshot->error != 0)
        drop_for_snapshot(feed, feed->snapshot->error);
    else
        pump(feed);
}

static void on_snapshot(struct snapshot_request *request, int status) {
    struct feed *feed = CONTAINER_OF(request, struct feed, request);
    struct feeds *feeds = feed->feeds;
    if (status == 0)
        status = snapshot_source_open(feeds->loop, feeds->storage, on_piece, feed, &feed->snapshot);
    if (status != 0) {
        drop_for_snapshot(feed, status);
        return;
    }
    feed->state = FEED_SENDING_SNAPSHOT;
    feed->heard_ms = now_ms(feed);
    buffer_printf(&feed->session->reply.out, "$%" PRIu64 "\r\n", feed->snapshot->size);
    session_wake(feed->session);
}

struct feed *feed_find(struct session *session) {
    LIST_FOR_EACH(link, &session->observers) {
        struct session_observer *observer = CONTAINER_OF(link, struct session_observer, link);
        if (observer->closed == on_closed) return CONTAINER_OF(observer, struct feed, observer);
    }
    return NULL;
}

struct feed *feed_open(struct feeds *feeds, struct session *session) {
    struct feed *feed = feed_find(session);
    if (feed || !(feed = memory_allocate(sizeof *feed))) return feed;
    *feed = (struct feed){.feeds = feeds,
                          .session = session,
                          .observer = {.closed = on_closed, .drained = on_drained},
                          .request = {.cut = on_cut, .done = on_snapshot}};
    list_init(&feed->link);
    list_append(&session->observers, &feed->observer.link);

    const char *host = session->address, *end = strrchr(host, ':');
    if (!end) end = strchr(host, '\0');
    if (*host == '[') host++, end--;
    snprintf(feed->host, sizeof feed->host, "%.*s", (int)(end - host), host);
    return feed;
}

void feed_start(struct feed *feed, struct slice id, uint64_t offset) {
    struct feeds *feeds = feed->feeds;
    feed->session->flags |= SESSION_REPLICA;
    feed->heard_ms = feed->written_ms = feed->within_soft_ms = now_ms(feed);
    list_append(&feeds->all, &feed->link);
    feeds->history->shared = true;
    if (history_reaches(feeds->history, id, offset)) {
        feeds->resumed_syncs++;
        feed->state = FEED_STREAMING;
        feed->sent = offset;
        tell(feed, LOG_NOTICE, "resumes from the backlog", "");
        buffer_printf(&feed->session->reply.out, "+CONTINUE %s\r\n", feeds->history->id.text);
        pump(feed);
        return;
    }
    feeds->full_syncs++;
    feeds->refused_resumptions += !slice_is(id, "?");
    feed->state = FEED_AWAITING_CUT;
    tell(feed, LOG_NOTICE, "needs a full sync", "");
    storage_request_snapshot(feeds->storage, &feed->request);
}

void feed_confirm(struct feed *feed, uint64_t offset) {
    if (feed->state != FEED_STREAMING || offset > feed->sent) return;
    feed->heard_ms = now_ms(feed);
    feed->confirmed = offset;
    feed->feeds->changed(feed->feeds);
}

static bool holds_backlog(const struct feed *feed) {
    return feed->state > FEED_AWAITING_CUT;
}

/* What the backlog would hold anyway costs nothing, so no limit is lower than its size. */
static bool is_too_slow(struct feed *feed, uint64_t offset) {
    const struct output_limit *limit = output_limit(feed);
    uint64_t lag = offset - feed->sent;
    bool costly = lag > feeds_backlog_size(feed->feeds);
    if (!costly || limit->soft == 0 || lag <= (uint64_t)limit->soft)
        feed->within_soft_ms = now_ms(feed);
    if (!costly) return false;
    return (limit->hard > 0 && lag > (uint64_t)limit->hard) || memory_is_overdrawn(lag) ||
           (now_ms(feed) - feed->within_soft_ms) / SECOND_MS > (uint64_t)limit->soft_seconds;
}

/* Drops those for which reaching `offset` would be too much. True if one that is left needs it. */
static bool drop_slow(struct feeds *feeds, uint64_t offset) {
    bool needed = false;
    LIST_FOR_EACH(link, &feeds->all) {
        struct feed *feed = FEED_OF(link);
        if (!holds_backlog(feed)) continue;
        if (is_too_slow(feed, offset)) {
            feeds->slow_drops++;
            drop(feed, "it lags by more than client-output-buffer-limit or the memory allows");
        } else {
            needed = true;
        }
    }
    return needed;
}

static void trim_backlog(struct feeds *feeds) {
    uint64_t end = history_offset(feeds->history), size = feeds_backlog_size(feeds);
    uint64_t oldest = end > size ? end - size : 0;
    LIST_FOR_EACH(link, &feeds->all) {
        const struct feed *feed = FEED_OF(link);
        if (holds_backlog(feed) && feed->sent < oldest) oldest = feed->sent;
    }
    backlog_trim(&feeds->history->backlog, oldest);
}

void feeds_publish(struct feeds *feeds, struct slice batch) {
    struct history *history = feeds->history;
    uint64_t span = history_span(batch);
    bool keep = drop_slow(feeds, history_offset(history) + span) ||
                (history->shared && span <= feeds_backlog_size(feeds));
    if (!history_append(history, batch, keep)) feeds_drop_all(feeds, "out of memory");
    LIST_FOR_EACH(link, &feeds->all) pump(FEED_OF(link));
    trim_backlog(feeds);
}

void feeds_drop_all(struct feeds *feeds, const char *why) {
    LIST_FOR_EACH(link, &feeds->all) drop(FEED_OF(link), why);
}

static void keep_alive(struct feed *feed) {
    uint64_t quiet_seconds = (now_ms(feed) - feed->written_ms) / SECOND_MS;
    if (unsent(feed) > 0 || quiet_seconds == 0) return;
    if (feed->state < FEED_SENDING_SNAPSHOT) {
        send_bytes(feed, SLICE("\n"));
    } else if (feed->state == FEED_STREAMING &&
               feed->sent == history_offset(feed->feeds->history) &&
               quiet_seconds >= (uint64_t)feed->feeds->settings->repl_ping_replica_period) {
        uint8_t ping[RECORD_HEADER_SIZE];
        record_header_write(ping, (struct record){STREAM_PING, "", 0}, STREAM_SALT, feed->sent);
        send_bytes(feed, (struct slice){(const char *)ping, sizeof ping});
    }
}

void feeds_tick(struct feeds *feeds) {
    drop_slow(feeds, history_offset(feeds->history));
    LIST_FOR_EACH(link, &feeds->all) {
        struct feed *feed = FEED_OF(link);
        uint64_t silent_seconds = (now_ms(feed) - feed->heard_ms) / SECOND_MS;
        if (feed->state >= FEED_SENDING_SNAPSHOT &&
            silent_seconds > (uint64_t)feeds->settings->repl_timeout)
            drop(feed, "it has been silent for repl-timeout");
        else
            keep_alive(feed);
    }
    trim_backlog(feeds);
}

size_t feeds_count(const struct feeds *feeds, uint64_t offset, uint64_t within_ms) {
    size_t count = 0;
    LIST_FOR_EACH(link, &feeds->all) {
        const struct feed *feed = FEED_OF(link);
        count += feed->confirmed >= offset && now_ms(feed) - feed->heard_ms <= within_ms;
    }
    return count;
}

uint64_t feeds_backlog_size(const struct feeds *feeds) {
    uint64_t size = (uint64_t)feeds->settings->repl_backlog_size;
    uint64_t share = memory_limit() / BACKLOG_SHARE_OF_MEMORY;
    return share > 0 && share < size ? share : size;
}
