"""Broken links and failed syncs. None may end in a wrong "absent"."""

import random
import select

from harness import wait_until
from replication_support import (
    ReplicationTest,
    contents,
    link_is_up,
    mixed_writes,
    status,
    syncs,
    wipe,
)
from storage_support import limit_file_size

BLOCK = random.Random(0).randbytes(256 << 10)


def standing(replica):
    fields = status(replica)
    return fields["replica_copy"], int(fields["slave_priority"])


class Breaks(ReplicationTest):
    def test_a_short_break_resumes_and_a_long_one_starts_over(self):
        dice = random.Random(5)
        server, primary = self.node("--repl-backlog-size", "1mb")
        relay = self.relay(server)
        _, replica = self.replica_of(relay)
        relay.cut_at = relay.passed + 10_001
        primary.pipeline(mixed_writes(dice, 100))
        primary("SET", "k", BLOCK)
        wait_until(lambda: syncs(primary)[1] > 0, "a break in the middle of a record")
        relay.mend()
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary)[0], 1)

        relay.sever()
        wait_until(lambda: not link_is_up(replica), "the break")
        self.assertEqual(standing(replica), ("current", 100))
        self.assert_error("LOADING", replica, "GET", "k")
        for n in range(8):
            primary("SET", n, BLOCK)
        self.assertLess(int(status(primary)["repl_backlog_histlen"]), (1 << 20) + len(BLOCK))
        relay.mend()
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary)[0], 2)

    def test_new_primaries_do_not_make_a_replica_wait_ever_longer(self):
        server, _ = self.node()
        _, replica = self.replica_of(server)
        for _ in range(9):  # Enough to reach the longest rest, which outlasts the test's patience.
            server.kill()
            wipe(server)
            self.catch_up(self.connect(server.start()), replica)

    def test_a_damaged_stream_is_fetched_again(self):
        server, primary = self.node()
        relay = self.relay(server)
        follower, replica = self.replica_of(relay)
        relay.damage_at = relay.passed + 5000
        primary("SET", "k", BLOCK)
        wait_until(lambda: "wrong checksum" in follower.log(), "the damage to be noticed")
        relay.mend()
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary)[0], 1)

    def test_silence_breaks_a_link_at_both_ends(self):
        server, primary = self.node("--repl-timeout", 1)
        relay = self.relay(server)
        unheard, _ = self.replica_of(server)
        deafened, replica = self.replica_of(relay, "--repl-timeout", 1)
        passed, offset = relay.passed, status(primary)["master_repl_offset"]
        with self.paused(unheard):
            wait_until(lambda: relay.passed != passed, "a beat")
            relay.hold()
            primary("CONFIG", "SET", "repl-timeout", 2)
            wait_until(lambda: "silent for repl-timeout" in deafened.log(), "the replica")
            wait_until(lambda: f"{unheard.port} is dropped: it has been silent" in server.log())
        relay.mend()
        self.catch_up(primary, replica)
        self.assertEqual(status(primary)["master_repl_offset"], offset)

    def test_one_write_may_be_larger_than_every_limit(self):
        server, primary = self.node("--repl-backlog-size", "64kb")
        primary("CONFIG", "SET", "client-output-buffer-limit", "replica 1mb 256kb 60")
        _, replica = self.in_sync_replica_of(server)
        primary.pipeline([("MULTI",), ("SET", "in one batch", BLOCK * 48), ("EXEC",)])
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary), (1, 0))

    def assert_slow_replica_is_dropped(self, limit):
        server, primary = self.node("--repl-backlog-size", "64kb", "--appendonly", "no")
        primary("CONFIG", "SET", "client-output-buffer-limit", limit)
        slow, replica = self.replica_of(server)
        before = int(primary.info("memory")["used_memory"])

        def dropped():
            return primary.info("stats")["slow_replicas_dropped"] == "1"

        with self.paused(slow):
            for _ in range(128):
                primary("SET", "k", BLOCK)
                if dropped():
                    break
            wait_until(dropped, "the drop")
            self.assertEqual(status(primary)["connected_slaves"], "0")
            wait_until(lambda: int(primary.info("memory")["used_memory"]) < before + (2 << 20))
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary), (2, 0))

    def test_the_hard_limit_drops_a_slow_replica(self):
        self.assert_slow_replica_is_dropped("replica 4mb 0 0")

    def test_the_soft_limit_drops_a_slow_replica(self):
        self.assert_slow_replica_is_dropped("replica 0 4mb 0")


class IncompleteCopies(ReplicationTest):
    def test_no_answer_and_no_promotion_without_a_copy(self):
        server, primary = self.node()
        primary("BF.ADD", "k", "a")
        primary("SET", "large", BLOCK)
        relay = self.relay(server)
        relay.cut_at = len(BLOCK) // 2
        follower, replica = self.node("--replicaof", "127.0.0.1", relay.port)
        wait_until(lambda: syncs(primary)[0] > 1, "a failed sync")
        for restarted in False, True:
            if restarted:
                follower.stop()
                replica = self.connect(follower.start())
            for read in ("BF.EXISTS", "k", "a"), ("GETBIT", "k", 0), ("EXISTS", "k"):
                self.assert_error("LOADING", replica, *read)
            self.assert_error("LOADING", replica, "EVAL", "return redis.call('GET', 'k')", 0)
            self.assertEqual(standing(replica), ("none", 0))
            replica("CLIENT", "SETNAME", "sentinel-0123abcd-cmd")
            self.assert_error("no current copy", replica, "SLAVEOF", "NO", "ONE")

        relay.mend()
        self.assertEqual(primary("WAIT", 1, 0), 1)
        self.assertEqual(standing(replica), ("current", 100))
        relay.sever()
        follower.kill()
        replica = self.connect(follower.start())
        self.assertEqual(standing(replica), ("dated", 0))
        self.assert_error("LOADING", replica, "BF.EXISTS", "k", "a")
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(replica("BF.EXISTS", "k", "a"), 1)

    def test_nothing_rests_on_a_copy_that_is_not_stored_yet(self):
        server, primary = self.node()
        primary.pipeline([("BF.ADD", "k", "a"), ("SET", "large", BLOCK)])
        follower, replica = self.node()
        limit_file_size(follower, len(BLOCK) // 2)
        replica("REPLICAOF", "127.0.0.1", server.port)
        wait_until(lambda: link_is_up(replica), "the sync")
        self.assertEqual(standing(replica), ("current", 0))

        limit_file_size(follower)
        self.assertEqual(primary("WAIT", 1, 0), 1)
        self.assertEqual(standing(replica), ("current", 100))

    def test_a_promotion_is_answered_once_the_copy_is_stored(self):
        server, primary = self.node()
        primary.pipeline([("BF.ADD", "k", "a"), ("SET", "large", BLOCK)])
        promotion = ("REPLICAOF", "NO", "ONE")
        for commands in [promotion], [("MULTI",), promotion, ("EXEC",)]:
            follower, replica = self.node()
            limit_file_size(follower, len(BLOCK) // 2)
            replica("REPLICAOF", "127.0.0.1", server.port)
            wait_until(lambda replica=replica: link_is_up(replica), "the sync")
            operator = self.connect(follower)
            for command in commands[:-1]:
                operator(*command)
            operator.send(*commands[-1])
            wait_until(lambda replica=replica: status(replica)["role"] == "master")
            replica("PING")  # A reply from the promotion's turn of the loop would be out by now.
            self.assertEqual(select.select([operator.sock], [], [], 0)[0], [])
            limit_file_size(follower)
            self.assertIn(operator.read(), ["OK", ["OK"]])
            follower.kill()
            self.assertEqual(self.connect(follower.start())("BF.EXISTS", "k", "a"), 1)

    def test_a_failed_sync_leaves_the_earlier_data(self):
        old, first = self.node()
        first.pipeline(mixed_writes(random.Random(6), 300))
        server, primary = self.node()
        primary("SET", "large", BLOCK)
        relay = self.relay(server)
        follower, replica = self.replica_of(old)
        self.assertEqual(first("WAIT", 1, 0), 1)
        earlier = contents(replica)

        relay.damage_at = len(BLOCK) // 2
        replica("REPLICAOF", "127.0.0.1", relay.port)
        self.await_link_error(replica, "snapshot is damaged")
        self.assertEqual(standing(replica), ("dated", 0))
        relay.sever()
        old.kill()
        follower.kill()
        replica = self.connect(follower.start())
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(contents(replica), earlier)

    def test_a_servers_own_data_is_no_copy_but_is_kept(self):
        server, primary = self.node("--databases", 32)
        primary.pipeline([("SELECT", 20), ("BF.ADD", "k", "a")])
        _, replica = self.node()
        replica("BF.ADD", "k", "mine")
        replica("REPLICAOF", "127.0.0.1", server.port)
        self.await_link_error(replica, "`databases` is 16")
        self.assert_error("LOADING", replica, "BF.EXISTS", "k", "a")
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(replica("BF.EXISTS", "k", "mine"), 1)

    def test_a_copy_that_does_not_fit_is_refused(self):
        server, primary = self.node()
        primary("BF.RESERVE", "k", 0.01, 80_000_000)
        _, replica = self.node("--replicaof", "127.0.0.1", server.port, "--maxmemory", "8mb")
        self.await_link_error(replica, "does not fit in maxmemory")
        self.assertEqual(standing(replica), ("none", 0))

    def test_a_copy_that_fits_only_once_takes_the_place_of_the_earlier_one(self):
        server, primary = self.node("--maxmemory", "128mb", "--repl-backlog-size", "64kb")
        primary("BF.RESERVE", "f", 0.001, 62_000_000)
        relay = self.relay(server)
        follower, replica = self.replica_of(relay, "--maxmemory", "128mb")
        relay.sever()
        primary.pipeline([("SET", "k", BLOCK), ("BF.ADD", "f", "missed")])
        relay.mend()
        self.catch_up(primary, replica)
        self.assertEqual(replica("BF.EXISTS", "f", "missed"), 1)
        self.assertEqual(syncs(primary), (2, 0))
        self.assertIn("Both copies do not fit", follower.log())

    def test_a_change_that_cannot_be_applied_ends_the_answers(self):
        server, primary = self.node("--databases", 32)
        _, replica = self.replica_of(server)
        primary.pipeline([("MULTI",), ("SET", "a", 1), ("SELECT", 20), ("SET", "b", 1), ("EXEC",)])
        self.await_link_error(replica, "`databases`")
        self.assert_error("LOADING", replica, "GET", "a")
        self.assertEqual(standing(replica), ("none", 0))
        primary("FLUSHDB")
        self.assert_same(primary, replica)

    def test_a_copy_that_has_lost_its_place_is_not_given_up_for_a_nearly_empty_primary(self):
        server, primary = self.node("--databases", 32)
        relay = self.relay(server)
        _, replica = self.replica_of(relay)
        primary.pipeline([("BF.ADD", key, "kept") for key in "abcd"])
        self.catch_up(primary, replica)
        primary.pipeline([("SELECT", 20), ("SET", "b", 1)])
        self.await_link_error(replica, "`databases`")
        relay.sever()
        server.kill()
        wipe(server)
        self.connect(server.start())("BF.ADD", "a", "new")
        relay.mend()
        self.await_link_error(replica, "LESSHISTORY")
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual([replica("BF.EXISTS", key, "kept") for key in "abcd"], [1] * 4)
