#include "server/replication/primary/lag.h"

#include "server/base/memory.h"
#include "server/replication/timing.h"

enum { BACKLOG_SHARE_OF_MEMORY = 8 };

uint64_t lag_backlog_size(const struct feeds *feeds) {
    uint64_t size = (uint64_t)feeds->node->server->settings->repl_backlog_size;
    uint64_t share = memory_limit() / BACKLOG_SHARE_OF_MEMORY;
    return share > 0 && share < size ? share : size;
}

bool lag_holds_backlog(const struct feed *feed) {
    return feed->state > FEED_AWAITING_CUT;
}

/* How far it is behind what could have been sent. One write may be larger than any limit, and says
 * nothing about the replica's speed, so the largest is not counted. */
static uint64_t lag_of(const struct feed *feed) {
    const struct feeds *feeds = feed->feeds;
    uint64_t stored = node_stored_offset(feeds->node);
    uint64_t lag = stored > feed->sent ? stored - feed->sent : 0;
    if (feed->sent >= feeds->largest.end || stored < feeds->largest.end) return lag;
    uint64_t left = feeds->largest.end - feed->sent;
    return lag - (left < feeds->largest.span ? left : feeds->largest.span);
}

void lag_note_record(struct feeds *feeds, uint64_t end, uint64_t span) {
    bool is_awaited = false;
    LIST_FOR_EACH(link, &feeds->all)
        is_awaited |= lag_holds_backlog(FEED_OF(link)) && FEED_OF(link)->sent < feeds->largest.end;
    if (is_awaited && span < feeds->largest.span) return;
    feeds->largest.end = end;
    feeds->largest.span = span;
}

/* What the backlog would hold anyway costs nothing, so no limit is lower than its size. */
bool lag_is_too_much(struct feed *feed) {
    const struct replication_needs *server = feed->feeds->node->server;
    const struct output_limit *limit =
        &server->settings->client_output_buffer_limit[CLIENT_REPLICA];
    uint64_t lag = lag_of(feed);
    bool costly = lag > lag_backlog_size(feed->feeds);
    if (!costly || limit->soft == 0 || lag <= (uint64_t)limit->soft)
        feed->within_soft_ms = uv_now(server->loop);
    if (!costly) return false;
    return (limit->hard > 0 && lag > (uint64_t)limit->hard) || memory_is_overdrawn(lag) ||
           (uv_now(server->loop) - feed->within_soft_ms) / SECOND_MS >
               (uint64_t)limit->soft_seconds;
}

void lag_trim_backlog(struct feeds *feeds) {
    uint64_t end = history_offset(&feeds->node->history), size = lag_backlog_size(feeds);
    uint64_t oldest = end > size ? end - size : 0;
    LIST_FOR_EACH(link, &feeds->all) {
        const struct feed *feed = FEED_OF(link);
        if (lag_holds_backlog(feed) && feed->sent < oldest) oldest = feed->sent;
    }
    backlog_trim(&feeds->node->history.backlog, oldest);
}
