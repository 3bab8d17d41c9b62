/* REPLICAOF, ROLE and WAIT for operators and clients; REPLCONF and PSYNC for replicas. */
#include <inttypes.h>
#include <stdio.h>

#include "server/dispatch/deferred.h"
#include "server/replication/primary/waits.h"
#include "server/replication/state.h"

static bool parse_port(struct slice text, int64_t lowest, int64_t *port) {
    return slice_to_integer(text, port) && *port >= lowest && *port <= UINT16_MAX;
}

static void store_primary(struct call *call, const char *address) {
    struct replication *replication = call->context;
    struct error error;
    if (!config_store(replication->server.config, "replicaof", slice_of(address), &error)) {
        reply_error(call->reply, "ERR %s", error.text);
        return;
    }
    replication_change_role(replication);
    reply_ok(call->reply);
}

/* Priority 0 keeps Sentinel away, but it may act on an INFO that is some seconds old. Refused, it
 * tries another replica. An operator's word is never refused. */
static void promote(struct call *call) {
    static const char sentinel_name[] = "sentinel-";
    const struct replication *replication = call->context;
    const char *name = call->session->name;
    bool by_sentinel = name && strncmp(name, sentinel_name, sizeof sentinel_name - 1) == 0;
    bool was_replica = !replication_is_primary(replication);
    if (by_sentinel && was_replica && !link_is_promotable(&replication->link)) {
        reply_error(call->reply, "ERR This replica has no current copy of a Bloomery primary");
        return;
    }
    store_primary(call, "no one");
    /* As for a write, the reply waits until the disk has the copy and all that followed it. */
    if (was_replica) call->session->write_offset = journal_offset(replication->server.journal);
}

static void cmd_replicaof(struct call *call) {
    const struct replication *replication = call->context;
    const struct primary_address *current = &call->settings->replicaof;
    struct slice host = call->argv[1];
    int64_t port;
    if (call->session->flags & SESSION_REPLICA) {
        reply_error(call->reply, "ERR Command is not valid when client is a replica.");
    } else if (slice_is(host, "no") && slice_is(call->argv[2], "one")) {
        promote(call);
    } else if (!parse_port(call->argv[2], 1, &port)) {
        reply_error(call->reply, "ERR Invalid master port");
    } else if (!wire_is_host(host)) {
        reply_error(call->reply, "ERR Invalid master host");
    } else if (slice_is(host, current->host) && port == current->port &&
               replication->link.state != LINK_STOPPED) {
        reply_status(call->reply, "OK Already connected to specified master");
    } else {
        char address[WIRE_HOST_SIZE + INTEGER_TEXT_SIZE];
        snprintf(address, sizeof address, "%.*s %" PRId64, (int)host.len, host.data, port);
        store_primary(call, address);
    }
}

static void reply_number_as_text(struct reply *reply, int64_t number) {
    char text[INTEGER_TEXT_SIZE];
    reply_bulk(reply, slice_from_integer(text, number));
}

static void reply_primary_role(struct reply *reply, const struct replication *replication) {
    reply_array(reply, 3);
    reply_string(reply, "master");
    reply_integer(reply, (int64_t)history_offset(&replication->history));
    size_t start = reply->out.len, count = 0;
    LIST_FOR_EACH(link, &replication->feeds.all) {
        const struct feed *feed = FEED_OF(link);
        if (feed->state != FEED_STREAMING) continue;
        count++;
        reply_array(reply, 3);
        reply_string(reply, feed->host);
        reply_number_as_text(reply, feed->port);
        reply_number_as_text(reply, (int64_t)feed->confirmed);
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

/* An offset in the history that no replica reaches without the session's writes. The history has
 * a header for each batch that the journal lacks, so counting back errs on the late side. */
static uint64_t offset_to_wait_for(const struct replication *replication, uint64_t write_offset) {
    uint64_t end = history_offset(&replication->history);
    uint64_t flushed = replication->server.journal->flushed;
    if (write_offset > flushed) return end + 1;
    if (write_offset == 0) return HISTORY_FIRST_OFFSET;
    return flushed - write_offset < end ? end - (flushed - write_offset) : end;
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

/* False with an error replied. */
static bool set_option(struct call *call, struct feed *feed, struct slice name,
                       struct slice value) {
    int64_t number;
    if (slice_is(name, "bloomery")) {
        feed->is_bloomery = slice_to_integer(value, &number) && number == WIRE_VERSION;
        if (feed->is_bloomery) return true;
        reply_error(call->reply, "ERR This primary speaks version %d of replication, not '%.*s'",
                    WIRE_VERSION, SLICE_PRINTF(value));
    } else if (slice_is(name, "listening-port") && parse_port(value, 0, &number)) {
        feed->port = number;
        return true;
    } else if (slice_is(name, "ip-address") && wire_is_host(value)) {
        snprintf(feed->host, sizeof feed->host, "%.*s", (int)value.len, value.data);
        return true;
    } else if (slice_is(name, "listening-port") || slice_is(name, "ip-address")) {
        reply_error(call->reply, "ERR Invalid %.*s", SLICE_PRINTF(name));
    } else if (slice_is(name, "capa")) {
        return true;
    } else {
        reply_error(call->reply, "ERR Unrecognized REPLCONF option: %.*s", SLICE_PRINTF(name));
    }
    return false;
}

/* A replica's connection carries the stream, so nothing that it sends is answered. */
static void take_confirmation(struct call *call) {
    struct feed *feed = feed_find(call->session);
    int64_t offset;
    if (feed && call->argc >= 3 && slice_is(call->argv[1], "ack") &&
        slice_to_integer(call->argv[2], &offset) && offset >= 0)
        feed_confirm(feed, (uint64_t)offset);
}

static void cmd_replconf(struct call *call) {
    struct replication *replication = call->context;
    if (call->session->flags & SESSION_REPLICA) {
        take_confirmation(call);
        return;
    }
    if (call->argc % 2 == 0) {
        call_fail_syntax(call);
        return;
    }
    struct feed *feed = feed_open(&replication->feeds, call->session);
    if (!feed) {
        call_fail_memory(call);
        return;
    }
    bool greeted = false;
    for (size_t i = 1; i < call->argc; i += 2) {
        if (!set_option(call, feed, call->argv[i], call->argv[i + 1])) return;
        greeted |= slice_is(call->argv[i], "bloomery");
    }
    reply_status(call->reply, greeted ? WIRE_GREETING : "OK");
}

static void cmd_sync(struct call *call) {
    reply_error(call->reply, "ERR Only Bloomery can be a replica of Bloomery. To move filters to "
                             "Redis, use SCANDUMP or DUMP");
}

static void cmd_psync(struct call *call) {
    const struct replication *replication = call->context;
    struct feed *feed = feed_find(call->session);
    int64_t next;
    if (call->session->flags & SESSION_REPLICA) return;
    if (!feed || !feed->is_bloomery || !call->session->host)
        cmd_sync(call);
    else if (!replication_is_primary(replication) && replication->link.state != LINK_STREAMING)
        reply_error(call->reply, "NOMASTERLINK Can't SYNC while not connected with my master");
    else if (call_integer(call, 2, &next))
        feed_start(feed, call->argv[1], (uint64_t)next - 1);
}

enum { FOR_OPERATORS = CMD_ADMIN | CMD_NO_SCRIPT, FOR_REPLICAS = FOR_OPERATORS | CMD_NO_MULTI };

static const struct command commands[] = {
    {"replicaof", cmd_replicaof, 3, 3, FOR_OPERATORS, .syntax = "<host port | NO ONE>",
     .summary = "Follows a Bloomery or Redis primary, or becomes a primary."},
    {"slaveof", cmd_replicaof, 3, 3, FOR_OPERATORS, .syntax = "<host port | NO ONE>",
     .summary = "An older name for REPLICAOF."},
    {"role", cmd_role, 1, 1, CMD_FAST | FOR_OPERATORS,
     .summary = "Says whether the server is a primary or a replica, and how far it has got."},
    {"wait", cmd_wait, 3, 3, 0, .syntax = "numreplicas timeout",
     .summary = "Waits until replicas have stored this connection's writes."},
    {"replconf", cmd_replconf, 1, 0, FOR_REPLICAS | CMD_WHILE_BUSY,
     .syntax = "[option value [option value ...]]",
     .summary = "Describes a replica to its primary; for replicas only."},
    {"psync", cmd_psync, 3, 3, FOR_REPLICAS, .syntax = "replicationid offset",
     .summary = "Starts or resumes the stream of changes; for replicas only."},
    {"sync", cmd_sync, 1, 1, FOR_REPLICAS,
     .summary = "Tells a Redis replica that it cannot follow this server."},
    {0},
};

void replication_register_commands(struct replication *replication) {
    static const struct command_family family = {"server", commands};
    registry_add(replication->server.registry, &family, replication);
}
