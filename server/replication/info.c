/* INFO's replication lines, under the names that Sentinel and redis_exporter look for. */
#include <inttypes.h>

#include "server/replication/state.h"

static void write_number(struct buffer *out, const char *name, int64_t value) {
    buffer_printf(out, "%s:%" PRId64 "\r\n", name, value);
}

static void write_text(struct buffer *out, const char *name, const char *text) {
    buffer_printf(out, "%s:%s\r\n", name, text);
}

static int64_t seconds_since(const uv_loop_t *loop, uint64_t then_ms) {
    return (int64_t)((uv_now(loop) - then_ms) / 1000);
}

static void write_link(const struct link *link, struct buffer *out) {
    static const char *const copy_names[] = {
        [COPY_NONE] = "none", [COPY_DATED] = "dated", [COPY_CURRENT] = "current"};
    const struct settings *settings = link->server->settings;
    bool up = link->state == LINK_STREAMING, syncing = !up && link->state >= LINK_RECEIVING;
    write_text(out, "master_host", settings->replicaof.host);
    write_number(out, "master_port", settings->replicaof.port);
    write_text(out, "master_link_status", up ? "up" : "down");
    write_number(out, "master_last_io_seconds_ago",
                 up ? seconds_since(link->loop, link->heard_ms) : -1);
    write_number(out, "master_sync_in_progress", syncing);
    write_number(out, "slave_read_repl_offset", (int64_t)link_offset(link));
    write_number(out, "slave_repl_offset", (int64_t)link_offset(link));
    if (link->from_redis) write_number(out, "slave_checked_offset", (int64_t)audit_offset(link));
    if (syncing) write_number(out, "master_sync_read_bytes", (int64_t)link->received);
    if (!up) {
        write_number(out, "master_link_down_since_seconds",
                     link->was_up ? seconds_since(link->loop, link->changed_ms) : -1);
        write_text(out, "master_link_error", link->failure.text);
    }
    write_number(out, "slave_priority", link_is_promotable(link) ? settings->replica_priority : 0);
    write_number(out, "slave_read_only", 1);
    write_number(out, "replica_announced", settings->replica_announced);
    write_text(out, "replica_copy", copy_names[link->copy]);
}

static const char *feed_state_name(enum feed_state state) {
    if (state < FEED_SENDING_SNAPSHOT) return "wait_bgsave";
    return state == FEED_STREAMING ? "online" : "send_bulk";
}

static void write_feeds(const struct replication *replication, struct buffer *out) {
    const struct feeds *feeds = &replication->feeds;
    write_number(out, "connected_slaves", (int64_t)feeds_count(feeds, 0, UINT64_MAX));
    if (feeds->settings->min_replicas_to_write > 0 && feeds->settings->min_replicas_max_lag > 0)
        write_number(out, "min_slaves_good_slaves",
                     (int64_t)replication_healthy_replicas(replication));
    size_t index = 0;
    LIST_FOR_EACH(link, &feeds->all) {
        const struct feed *feed = FEED_OF(link);
        buffer_printf(
            out, "slave%zu:ip=%s,port=%" PRId64 ",state=%s,offset=%" PRIu64 ",lag=%" PRId64 "\r\n",
            index++, feed->host, feed->port, feed_state_name(feed->state), feed->confirmed,
            feed->state == FEED_STREAMING ? seconds_since(feeds->loop, feed->heard_ms) : 0);
    }
}

/* Redis numbers the first byte of a stream 1, where an offset counts the bytes before it. */
static void write_history(const struct replication *replication, struct buffer *out) {
    const struct history *history = &replication->history;
    const struct backlog *backlog = &history->backlog;
    write_text(out, "master_failover_state", "no-failover");
    write_text(out, "master_replid", history->id.text);
    write_text(out, "master_replid2", history->parent.text);
    write_number(out, "master_repl_offset", (int64_t)history_offset(history));
    write_number(out, "second_repl_offset",
                 history->parent_end > 0 ? (int64_t)history->parent_end + 1 : -1);
    write_number(out, "repl_backlog_active", history->shared);
    write_number(out, "repl_backlog_size", (int64_t)feeds_backlog_size(&replication->feeds));
    write_number(out, "repl_backlog_first_byte_offset",
                 history->shared ? (int64_t)backlog->start + 1 : 0);
    write_number(out, "repl_backlog_histlen", (int64_t)(backlog->end - backlog->start));
}

static void write_replication(void *context, struct buffer *out) {
    const struct replication *replication = context;
    write_text(out, "role", replication_is_primary(replication) ? "master" : "slave");
    if (!replication_is_primary(replication)) write_link(&replication->link, out);
    write_feeds(replication, out);
    write_history(replication, out);
}

static void write_stats(void *context, struct buffer *out) {
    const struct feeds *feeds = context;
    write_number(out, "sync_full", (int64_t)feeds->full_syncs);
    write_number(out, "sync_partial_ok", (int64_t)feeds->resumed_syncs);
    write_number(out, "sync_partial_err", (int64_t)feeds->refused_resumptions);
    write_number(out, "slow_replicas_dropped", (int64_t)feeds->slow_drops);
}

void replication_register_info(struct replication *replication) {
    registry_add_info(replication->server.registry,
                      (struct info_section){"Replication", write_replication, replication});
    registry_add_info(replication->server.registry,
                      (struct info_section){"Stats", write_stats, &replication->feeds});
}
