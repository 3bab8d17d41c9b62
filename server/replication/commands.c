#include "server/replication/commands.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/dispatch/deferred.h"
#include "server/replication/primary/seating.h"
#include "server/replication/primary/waits.h"
#include "server/replication/role.h"

/* False with an error replied. */
static bool store_primary(struct call *call, const char *address) {
    const struct replication *replication = call->context;
    struct error error;
    if (config_store(replication->server.config, "replicaof", slice_of(address), &error))
        return true;
    reply_error(call->reply, "ERR %s", error.text);
    return false;
}

/* A Sentinel that may not name itself is still known by its transaction,
 * and by its other connection. */
static bool is_from_sentinel(const struct call *call) {
    const struct replication *replication = call->context;
    return session_is_sentinel(call->session) ||
           ((call->origin & CALL_IN_TRANSACTION) &&
            sentinel_is_connected(replication->server.sessions));
}

/* Priority 0 keeps Sentinel away, but it may act on an INFO that is some seconds old. */
static const char *objection_to_promotion(const struct link *link, bool by_sentinel) {
    if (link->is_vacated)
        return "ERR This replica has given up its memory to a sync. Restart it to load the copy in "
               "its data folder";
    if (by_sentinel && !link_may_be_elected(link))
        return "ERR This replica has no current copy of a Bloomery primary that Sentinel watches";
    return NULL;
}

static void promote(struct call *call, bool forced) {
    struct replication *replication = call->context;
    bool by_sentinel = !forced && is_from_sentinel(call);
    if (replication_is_primary(replication) && !(forced && replication->node.history.shared)) {
        reply_ok(call->reply);
        return;
    }
    const char *objection = objection_to_promotion(&replication->link, by_sentinel);
    if (objection) {
        reply_error(call->reply, "%s", objection);
        return;
    }
    if (!store_primary(call, "no one")) return;
    role_lead(replication, by_sentinel ? CLAIM_ELECTED : forced ? CLAIM_FORCED : CLAIM_APPOINTED);
    reply_ok(call->reply);
    /* An operator's reply waits, as a write's does, until the server serves and the disk has it
     * all. Sentinel's cannot, because the replicas come only after Sentinel has
     * seen the new role. */
    if (!by_sentinel) call->session->write_offset = journal_offset(replication->server.journal);
}

/* Sentinel's word costs a server only such data as cannot be the deployment's. */
static enum consent consent_of(const struct call *call, bool forced) {
    const struct node *node = &((const struct replication *)call->context)->node;
    if (forced) return CONSENT_FORCED;
    return is_from_sentinel(call) && node->history.shared && !node->self.is_lacking
               ? CONSENT_NONE
               : CONSENT_DIRECTED;
}

static void cmd_replicaof(struct call *call) {
    struct replication *replication = call->context;
    const struct primary_address *current = &call->settings->replicaof;
    struct slice host = call->argv[1];
    bool forced = call->argc == 4;
    int64_t port;
    if (call->session->flags & SESSION_REPLICA) {
        reply_error(call->reply, "ERR Command is not valid when client is a replica.");
    } else if (forced && !slice_is(call->argv[3], "force")) {
        call_fail_syntax(call);
    } else if (slice_is(host, "no") && slice_is(call->argv[2], "one")) {
        promote(call, forced);
    } else if (!slice_to_integer(call->argv[2], &port) || port < 1 || port > UINT16_MAX) {
        reply_error(call->reply, "ERR Invalid master port");
    } else if (!wire_is_host(host)) {
        reply_error(call->reply, "ERR Invalid master host");
    } else if (slice_is(host, current->host) && port == current->port && !forced &&
               replication->link.state != LINK_STOPPED && !replication->link.is_on_trial) {
        reply_status(call->reply, "OK Already connected to specified master");
    } else {
        char address[WIRE_HOST_SIZE + INTEGER_TEXT_SIZE];
        snprintf(address, sizeof address, "%.*s %" PRId64, (int)host.len, host.data, port);
        if (!store_primary(call, address)) return;
        role_follow(replication, consent_of(call, forced));
        reply_ok(call->reply);
    }
}

static void reply_number_as_text(struct reply *reply, int64_t number) {
    char text[INTEGER_TEXT_SIZE];
    reply_bulk(reply, slice_from_integer(text, number));
}

static void reply_primary_role(struct reply *reply, const struct replication *replication) {
    reply_array(reply, 3);
    reply_string(reply, "master");
    reply_integer(reply, (int64_t)history_offset(&replication->node.history));
    size_t start = reply->out.len, count = 0;
    LIST_FOR_EACH(link, &replication->feeds.all) {
        const struct feed *feed = FEED_OF(link);
        if (feed->state != FEED_STREAMING) continue;
        count++;
        reply_array(reply, 3);
        reply_string(reply, feed->host);
        reply_number_as_text(reply, feed->port);
        reply_number_as_text(reply, (int64_t)feed->member.confirmed);
    }
    reply_array_at(reply, start, count);
}

static const char *link_state_name(enum link_state state) {
    if (state < LINK_CONNECTING) return "connect";
    if (state == LINK_CONNECTING) return "connecting";
    if (state < LINK_RECEIVING) return "handshake";
    return state == LINK_STREAMING ? "connected" : "sync";
}

static void cmd_role(struct call *call) {
    const struct replication *replication = call->context;
    const struct link *link = &replication->link;
    if (replication_is_primary(replication)) {
        reply_primary_role(call->reply, replication);
        return;
    }
    reply_array(call->reply, 5);
    reply_string(call->reply, "slave");
    reply_string(call->reply, call->settings->replicaof.host);
    reply_integer(call->reply, call->settings->replicaof.port);
    reply_string(call->reply, link_state_name(link->state));
    reply_integer(call->reply, link->state == LINK_STREAMING ? (int64_t)link_offset(link) : -1);
}

/* An offset in the history that no replica reaches without the session's writes. */
static uint64_t offset_to_wait_for(const struct replication *replication, uint64_t write_offset) {
    const struct node *node = &replication->node;
    uint64_t end = history_offset(&node->history);
    if (write_offset == 0) return HISTORY_FIRST_OFFSET;
    if (write_offset > replication->server.journal->flushed) return end + 1;
    return marks_stream_covering(&node->marks, write_offset, end);
}

static void wait_for_replicas(struct call *call, size_t replicas, uint64_t timeout_ms) {
    struct replication *replication = call->context;
    struct feeds *feeds = &replication->feeds;
    uint64_t offset = offset_to_wait_for(replication, call->session->write_offset);
    size_t count = feeds_count(feeds, offset, UINT64_MAX);
    if (count >= replicas || !call_may_defer(call))
        reply_integer(call->reply, (int64_t)count);
    else
        waits_add(&replication->waits, feeds, call, offset, replicas, timeout_ms);
}

static void cmd_wait(struct call *call) {
    const struct replication *replication = call->context;
    uint64_t written = call->session->write_offset;
    int64_t replicas, timeout_ms;
    if (!replication_is_primary(replication)) {
        reply_error(call->reply, "ERR WAIT cannot be used with replica instances.");
        return;
    }
    if (!call_integer(call, 1, &replicas)) return;
    if (!slice_to_integer(call->argv[2], &timeout_ms))
        reply_error(call->reply, "ERR timeout is not an integer or out of range");
    else if (timeout_ms < 0)
        reply_error(call->reply, "ERR timeout is negative");
    else if (written > 0 && written <= replication->link.discarded_offset)
        reply_error(call->reply,
                    "ERR A full sync has replaced the data since this connection's last write");
    else
        wait_for_replicas(call, replicas > 0 ? (size_t)replicas : 0, (uint64_t)timeout_ms);
}

static const struct command commands[] = {
    {"replicaof", cmd_replicaof, 3, 4, OPERATOR_ONLY, .syntax = "<host port | NO ONE> [FORCE]",
     .summary = "Follows a Bloomery or Redis primary, or becomes a primary."},
    {"slaveof", cmd_replicaof, 3, 4, OPERATOR_ONLY, .syntax = "<host port | NO ONE> [FORCE]",
     .summary = "An older name for REPLICAOF."},
    {"role", cmd_role, 1, 1, CMD_FAST | OPERATOR_ONLY,
     .summary = "Says whether the server is a primary or a replica, and how far it has got."},
    {"wait", cmd_wait, 3, 3, 0, .syntax = "numreplicas timeout",
     .summary = "Waits until replicas have stored this connection's writes."},
    {0},
};

void replication_register_commands(struct replication *replication) {
    static const struct command_family family = {"server", commands};
    registry_add(replication->server.registry, &family, replication);
}
