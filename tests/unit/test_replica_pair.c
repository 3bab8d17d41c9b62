/* A primary and a replica in one process, for the faults that cannot be caused from outside. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/replication/replica/follower.h"
#include "server/replication/replication.h"
#include "server/replication/state.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/storage_rig.h"

enum { PATIENCE_US = 60 * 1000 * 1000 };

/* The replica's connection, which is a session on the primary. */
struct dial {
    const struct dial_events *events; /* NULL while there is none. */
    void *context;
    bool connected;
    struct session session;
};

static struct {
    struct rig primary, replica;
    struct replication *feeder, *follower;
    char folder[32];
    struct fake_disk *disk; /* The replica's. */
    struct dial dial;
} pair;

static void ignore_wake(struct session *session) {
    (void)session;
}

static size_t unsent(const struct session *session) {
    return session->reply.out.len;
}

static struct dial *dial_open(struct dialer *dialer, const char *host, int port,
                              const struct dial_events *events, void *context) {
    static const struct session_host session_host = {.wake = ignore_wake, .unsent = unsent};
    (void)dialer, (void)host, (void)port;
    pair.dial = (struct dial){.events = events, .context = context};
    sessions_open(&pair.primary.core.sessions, &pair.dial.session, &session_host);
    return &pair.dial;
}

static void dial_close(struct dial *dial) {
    if (!dial) return;
    sessions_close(&pair.primary.core.sessions, &dial->session);
    dial->events = NULL;
}

static void dial_send(struct dial *dial, struct slice bytes) {
    struct request_batch batch = {.arguments = EMPTY_BUFFER, .unquoted = EMPTY_BUFFER};
    request_parse(&batch, &(struct request_progress){0}, bytes, &(struct request_limits){16, 1024},
                  1);
    if (batch.count == 0) session_kill(&dial->session);
    if (!(dial->session.flags & SESSION_KILLED))
        dispatcher_run(pair.primary.core.dispatcher, &dial->session, batch.requests, 1);
    request_batch_release(&batch);
}

static size_t dial_receive(struct dial *dial, void *out, size_t size) {
    struct buffer *sent = &dial->session.reply.out;
    if (size > sent->len) size = sent->len;
    memcpy(out, sent->data, size);
    buffer_consume(sent, size);
    struct feed *feed = feed_find(&dial->session);
    if (feed && sent->len == 0) feed->observer.drained(&feed->observer);
    return size;
}

static void dial_pause(struct dial *dial, bool paused) {
    (void)dial;
    assert_false(paused);
}

static bool dial_has_delivered(const struct dial *dial) {
    return dial->connected;
}

/* Rests are skipped, and a request that was lost for want of memory is not waited for. */
static void turn(void) {
    struct dial *dial = &pair.dial;
    struct link *link = &pair.follower->link;
    rig_turn(&pair.primary, false);
    rig_turn(&pair.replica, false);
    link->retry_ms = 0;
    if (link->state == LINK_STREAMING) link->spoke_ms = 0;
    follower_tick(link);
    if (!dial->events) return;
    if (!dial->connected) {
        dial->connected = true;
        dial->events->connected(dial->context);
    } else if ((dial->session.flags & SESSION_KILLED) || dial->session.reply.out.failed) {
        dial->events->failed(dial->context, "closed");
    } else if (unsent(&dial->session) > 0) {
        dial->events->readable(dial->context);
    } else if (!(dial->session.flags & SESSION_REPLICA)) {
        dial->events->failed(dial->context, "silent");
    }
}

static bool is_applied(void) {
    const struct history *ours = &pair.follower->node.history, *theirs = &pair.feeder->node.history;
    return pair.follower->link.state == LINK_STREAMING &&
           history_id_equals(&ours->charter.id, &theirs->charter.id) &&
           history_offset(ours) == history_offset(theirs);
}

static bool is_confirmed(void) {
    return feeds_count(&pair.feeder->feeds, history_offset(&pair.feeder->node.history),
                       UINT64_MAX) == 1;
}

static void turn_until(bool (*condition)(void)) {
    int64_t deadline = clock_steady_us() + PATIENCE_US;
    for (turn(); !condition(); turn()) {
        assert_true(clock_steady_us() < deadline);
        pair.primary.storage->saver.ended_us = pair.replica.storage->saver.ended_us = 0;
    }
}

static void assert_converges(void) {
    turn_until(is_confirmed);
    uint64_t expected = keyspace_digest(pair.primary.core.keyspace);
    assert_int_equal(keyspace_digest(pair.replica.core.keyspace), expected);
}

static struct replication *open_replication(struct rig *rig) {
    static struct dialer dialer = {dial_open,    dial_close, dial_send,
                                   dial_receive, dial_pause, dial_has_delivered};
    assert_non_null(rig->storage);
    struct replication_needs needs = core_for_replication(&rig->core, rig->storage, &dialer);
    struct replication *replication = replication_open(&needs, &rig->error);
    assert_non_null(replication);
    return replication;
}

/* A snapshot is sent from a real file. */
static int set_up(void **state) {
    (void)state;
    struct rig *primary = &pair.primary;
    snprintf(pair.folder, sizeof pair.folder, "/tmp/bloomery-test-XXXXXX");
    assert_non_null(mkdtemp(pair.folder));
    rig_create(primary, "appendonly no");
    rig_set(primary, "dir", pair.folder);
    struct storage_needs needs = core_for_storage(&primary->core);
    primary->storage = storage_open(&needs, &primary->error);
    pair.feeder = open_replication(primary);

    pair.disk = fake_disk_create();
    rig_create(&pair.replica, "replicaof primary 1");
    rig_open(&pair.replica, pair.disk);
    pair.follower = open_replication(&pair.replica);
    return 0;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state) {
    (void)state;
    memory_fail_after(-1);
    fake_disk_hold_syncs(pair.disk, false);
    replication_close(pair.follower);
    replication_close(pair.feeder);
    rig_destroy(&pair.replica);
    rig_destroy(&pair.primary);
    fake_disk_destroy(pair.disk);
    return nftw(pair.folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
}

static void a_gap_in_the_journal_forces_a_full_sync(void **state) {
    (void)state;
    assert_converges();
    rig_run(&pair.primary, "BF.ADD k a");
    pair.primary.core.journal.batch.failed = true;
    assert_string_equal(rig_run(&pair.primary, "WAIT 1 0"), ":0\r\n");
    rig_turn(&pair.primary, false);
    assert_string_equal(rig_run(&pair.primary, "WAIT 1 0"), ":0\r\n");
    assert_converges();
    assert_string_equal(rig_run(&pair.primary, "WAIT 1 0"), ":1\r\n");
    assert_string_equal(rig_run(&pair.replica, "BF.EXISTS k a"), ":1\r\n");
    assert_int_equal(pair.feeder->feeds.full_syncs, 2);
}

static void a_replica_that_changed_its_own_data_starts_over(void **state) {
    (void)state;
    rig_run(&pair.primary, "BF.ADD k a");
    assert_converges();
    keyspace_flush(pair.replica.core.keyspace, 0);
    rig_turn(&pair.replica, false);
    assert_non_null(strstr(rig_run(&pair.replica, "BF.EXISTS k a"), "-LOADING"));
    rig_run(&pair.primary, "SET other 1");
    assert_converges();
}

static void assert_applied_but_unconfirmed(void) {
    turn_until(is_applied);
    for (int i = 0; i < 10; i++) turn();
    assert_string_equal(rig_run(&pair.primary, "WAIT 1 0"), ":0\r\n");
}

static void nothing_is_confirmed_before_the_replica_has_stored_it(void **state) {
    (void)state;
    rig_set(&pair.replica, "appendfsync", "always");
    rig_run(&pair.primary, "BF.ADD k in-the-snapshot");
    fake_disk_hold_syncs(pair.disk, true);
    assert_applied_but_unconfirmed();
    fake_disk_hold_syncs(pair.disk, false);
    assert_converges();

    fake_disk_hold_syncs(pair.disk, true);
    rig_run(&pair.primary, "BF.ADD k unsynced");
    assert_applied_but_unconfirmed();
    fake_disk_hold_syncs(pair.disk, false);
    assert_converges();

    fake_disk_fail(pair.disk, 0, 1000000, ENOSPC);
    rig_run(&pair.primary, "BF.ADD k unwritten");
    assert_applied_but_unconfirmed();
    fake_disk_heal(pair.disk);
    assert_converges();

    uint64_t stored;
    struct fake_disk *cut = fake_disk_crash(pair.disk, CRASH_POWER_ALL, 0);
    assert_true(disk_digest(cut, &stored, &pair.replica.error));
    assert_int_equal(stored, keyspace_digest(pair.primary.core.keyspace));
    fake_disk_destroy(cut);
}

static void any_allocation_may_fail_on_either_side(void **state) {
    (void)state;
    assert_converges();
    bool failed = true;
    long successes = 0;
    for (; failed; successes++) {
        rig_run(&pair.primary, "FLUSHALL");
        rig_run(&pair.primary, "CF.ADD saved %ld", successes);
        pair.primary.core.journal.batch.failed = true;
        memory_fail_after(successes);
        turn_until(is_confirmed);
        rig_run(&pair.primary, "BF.ADD streamed %ld", successes);
        rig_run(&pair.primary, "HSET hash field %ld", successes);
        turn_until(is_applied);
        failed = !memory_fail_after(-1) && successes < 150;
        assert_converges();
    }
    assert_true(successes > 30);
}

#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_gap_in_the_journal_forces_a_full_sync),
        PAIR_TEST(a_replica_that_changed_its_own_data_starts_over),
        PAIR_TEST(nothing_is_confirmed_before_the_replica_has_stored_it),
        PAIR_TEST(any_allocation_may_fail_on_either_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
