/* Joins the journal to the feeds, and both halves to the loop. */
#include "server/base/memory.h"
#include "server/replication/primary/waits.h"
#include "server/replication/redis/migration.h"
#include "server/replication/state.h"

enum { TICK_MS = 100, SECOND_MS = 1000 };

size_t replication_healthy_replicas(const struct replication *replication) {
    /* Lag is counted in whole seconds, and an idle replica speaks once a second. */
    uint64_t seconds = (uint64_t)replication->server.settings->min_replicas_max_lag;
    return feeds_count(&replication->feeds, HISTORY_FIRST_OFFSET, (seconds + 1) * SECOND_MS - 1);
}

static void set_write_gate(struct replication *replication) {
    const struct settings *settings = replication->server.settings;
    bool too_few =
        settings->min_replicas_to_write > 0 && settings->min_replicas_max_lag > 0 &&
        replication_healthy_replicas(replication) < (size_t)settings->min_replicas_to_write;
    gates_set(replication->server.gates, GATE_FEW_REPLICAS,
              too_few ? "NOREPLICAS Not enough good replicas to write." : NULL);
}

static void on_feeds_changed(struct feeds *feeds) {
    struct replication *replication = CONTAINER_OF(feeds, struct replication, feeds);
    set_write_gate(replication);
    waits_review(&replication->waits);
}

static void on_batch(struct journal_subscriber *subscriber, struct slice batch, bool gap) {
    struct replication *replication = CONTAINER_OF(subscriber, struct replication, subscriber);
    if (replication->link.relaying) return;
    if (replication->history.borrowed) {
        link_note_local_change(&replication->link);
    } else if (gap) {
        feeds_drop_all(&replication->feeds, "memory ran out, and the stream lacks a change");
        history_restart(&replication->history);
    } else {
        feeds_publish(&replication->feeds, batch);
    }
}

static void on_tick(uv_timer_t *ticker) {
    struct replication *replication = ticker->data;
    feeds_tick(&replication->feeds);
    link_tick(&replication->link);
    set_write_gate(replication);
}

static bool on_settings(void *context, struct error *error) {
    (void)error;
    struct replication *replication = context;
    link_set_gates(&replication->link);
    set_write_gate(replication);
    return true;
}

void replication_change_role(struct replication *replication) {
    if (*replication->server.settings->replicaof.host)
        waits_fail(&replication->waits, "UNBLOCKED force unblock from blocking operation, instance "
                                        "state changed (master -> replica?)");
    link_retarget(&replication->link);
}

struct replication *replication_open(const struct replication_needs *needs, struct error *error) {
    uv_loop_t *loop = needs->loop;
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
    history_restart(&replication->history);
    list_init(&replication->waits);
    replication->feeds = (struct feeds){.loop = loop,
                                        .settings = needs->settings,
                                        .storage = needs->storage,
                                        .history = &replication->history,
                                        .changed = on_feeds_changed};
    list_init(&replication->feeds.all);
    replication->link = (struct link){.loop = loop,
                                      .server = &replication->server,
                                      .storage = needs->storage,
                                      .dialer = needs->dialer,
                                      .feeds = &replication->feeds,
                                      .migration = migration};
    link_init(&replication->link);
    uv_timer_init(loop, &replication->ticker);
    replication->ticker.data = replication;
    uv_timer_start(&replication->ticker, on_tick, TICK_MS, TICK_MS);

    replication->subscriber.receive = on_batch;
    list_append(&needs->journal->subscribers, &replication->subscriber.link);
    config_listen(needs->config, on_settings, replication);
    replication_register_commands(replication);
    replication_register_info(replication);
    set_write_gate(replication);
    return replication;
}

static void on_closed(uv_handle_t *handle) {
    struct replication *replication = handle->data;
    if (--replication->open_handles == 0) memory_free(replication);
}

static void close_handle(struct replication *replication, uv_handle_t *handle) {
    handle->data = replication;
    replication->open_handles++;
    uv_close(handle, on_closed);
}

void replication_close(struct replication *replication) {
    if (!replication) return;
    list_remove(&replication->subscriber.link);
    waits_fail(&replication->waits, "UNBLOCKED the server is stopping");
    feeds_drop_all(&replication->feeds, "this server is stopping");
    link_release(&replication->link);
    migration_destroy(replication->link.migration);
    history_release(&replication->history);
    close_handle(replication, (uv_handle_t *)&replication->ticker);
    close_handle(replication, (uv_handle_t *)&replication->link.stepper);
    close_handle(replication, (uv_handle_t *)&replication->link.confirmer);
}
