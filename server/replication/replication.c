/* Joins the folder's parts to each other, to the journal and to the loop. */
#include "server/replication/replication.h"

#include "server/base/memory.h"
#include "server/replication/commands.h"
#include "server/replication/info.h"
#include "server/replication/primary/requests.h"
#include "server/replication/primary/waits.h"
#include "server/replication/replica/follower.h"
#include "server/replication/role.h"

enum { TICK_MS = 100 };

static void on_feeds_changed(struct feeds *feeds) {
    struct replication *replication = CONTAINER_OF(feeds, struct replication, feeds);
    tenure_review(&replication->tenure);
    waits_review(&replication->waits);
}

static void on_freshness_wanted(struct freshness *freshness) {
    struct replication *replication = CONTAINER_OF(freshness, struct replication, node.freshness);
    questions_ask(&replication->link.questions);
}

static void on_freshness_grown(struct freshness *freshness) {
    feeds_pump(&CONTAINER_OF(freshness, struct replication, node.freshness)->feeds);
}

/* For a batch that cannot simply follow in the history: effects are missing from it, or it was made
 * under another process's id. No backlog reaches past this, so each replica takes a full sync. */
static void break_history(struct replication *replication) {
    struct node *node = &replication->node;
    feeds_drop_all(&replication->feeds, "the stream lacks a change");
    history_branch(&node->history);
    history_append(&node->history, (struct record){STREAM_BATCH, "", 0}, false);
    node_store(node);
}

static void on_batch(struct journal_subscriber *subscriber, struct slice batch, bool gap) {
    struct replication *replication = CONTAINER_OF(subscriber, struct replication, subscriber);
    struct node *node = &replication->node;
    struct record record = {STREAM_BATCH, batch.data, batch.len};
    if (node->is_relaying) return;
    if (node->history.borrowed && node->self.role == ROLE_REPLICA) {
        link_disown_copy(&replication->link);
        link_fail(&replication->link, "this copy has a change that is not the primary's");
    } else if (node->history.borrowed || gap) {
        break_history(replication);
    } else if (node->history.shared) {
        feeds_append(&replication->feeds, record);
        node_mark(node);
        feeds_pump(&replication->feeds);
    } else {
        history_append(&node->history, record, false);
    }
}

static void on_logged(struct journal_subscriber *subscriber) {
    struct replication *replication = CONTAINER_OF(subscriber, struct replication, subscriber);
    if (replication->node.is_relaying) return;
    feeds_pump(&replication->feeds);
    if (!replication_is_primary(replication)) follower_note_logged(&replication->link);
}

static void on_tick(uv_timer_t *ticker) {
    struct replication *replication = ticker->data;
    role_tick(replication);
    follower_tick(&replication->link);
    tenure_tick(&replication->tenure);
    feeds_tick(&replication->feeds);
    freshness_guard_caches(&replication->node.freshness, replication->server.keyspace);
}

static bool on_settings(void *context, struct error *error) {
    (void)error;
    struct replication *replication = context;
    tenure_review(&replication->tenure);
    return true;
}

struct replication *replication_open(const struct replication_needs *needs, struct error *error) {
    const char *host = needs->settings->replicaof.host;
    if (*host && !wire_is_host(slice_of(host))) {
        error_set(error, "replicaof: '%s' is not a host name or an address", host);
        return NULL;
    }
    struct replication *replication = memory_allocate(sizeof *replication);
    if (replication) replication->server = *needs;
    struct migration *migration = replication ? migration_create(&replication->server) : NULL;
    if (!migration) {
        memory_free(replication);
        error_set(error, "out of memory");
        return NULL;
    }
    node_open(&replication->node, &replication->server);
    replication->node.freshness.on_wanted = on_freshness_wanted;
    replication->node.freshness.on_grown = on_freshness_grown;
    list_init(&replication->waits);
    feeds_init(&replication->feeds, &replication->node, on_feeds_changed);
    tenure_init(&replication->tenure, &replication->feeds);
    follower_init(&replication->link, &replication->feeds, migration);
    replication->subscriber = (struct journal_subscriber){.receive = on_batch, .logged = on_logged};
    list_append(&needs->journal->subscribers, &replication->subscriber.link);
    role_start(replication);

    uv_timer_init(needs->loop, &replication->ticker);
    replication->ticker.data = replication;
    uv_timer_start(&replication->ticker, on_tick, TICK_MS, TICK_MS);
    config_listen(needs->config, on_settings, replication);
    replication_register_commands(replication);
    requests_register(needs->registry, &replication->tenure);
    replication_register_info(replication);
    return replication;
}

static void on_closed(uv_handle_t *handle) {
    memory_free(handle->data);
}

void replication_close(struct replication *replication) {
    if (!replication) return;
    list_remove(&replication->subscriber.link);
    waits_fail(&replication->waits, "UNBLOCKED the server is stopping");
    tenure_release(&replication->tenure);
    feeds_drop_all(&replication->feeds, "this server is stopping");
    follower_stop(&replication->link);
    freshness_set(&replication->node.freshness, FRESH_ALWAYS);
    migration_destroy(replication->link.migration);
    history_release(&replication->node.history);
    uv_close((uv_handle_t *)&replication->ticker, on_closed);
}
