"""Broken links, failed syncs, restarts and promotions. None may end in a wrong "absent"."""

import random
import select
import shutil
import socket

from harness import DATA, PATIENCE, Client, wait_until
from replication_support import (
    ReplicationTest,
    contents,
    link_is_up,
    mixed_writes,
    status,
    syncs,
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
        self.assertEqual(replica("GET", "k"), BLOCK)
        replica("CONFIG", "SET", "replica-serve-stale-data", "no")
        self.assert_error("MASTERDOWN", replica, "GET", "k")
        for n in range(8):
            primary("SET", n, BLOCK)
        self.assertLess(int(status(primary)["repl_backlog_histlen"]), (1 << 20) + len(BLOCK))
        relay.mend()
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary)[0], 2)

    def test_restarts_of_the_primary_do_not_make_a_replica_wait_ever_longer(self):
        server, _ = self.node()
        _, replica = self.replica_of(server)
        for _ in range(9):  # Enough to reach the longest rest, which outlasts the test's patience.
            server.kill()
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
        server, primary = self.node("--repl-timeout", 1, "--repl-ping-replica-period", 1)
        relay = self.relay(server)
        unheard, _ = self.replica_of(server)
        deafened, replica = self.replica_of(relay, "--repl-timeout", 1)
        passed, offset = relay.passed, status(primary)["master_repl_offset"]
        with self.paused(unheard):
            wait_until(lambda: relay.passed != passed, "a ping")
            relay.hold()
            primary("CONFIG", "SET", "repl-timeout", 2)
            wait_until(lambda: "silent for repl-timeout" in deafened.log(), "the replica")
            wait_until(lambda: f"{unheard.port} is dropped: it has been silent" in server.log())
        relay.mend()
        self.catch_up(primary, replica)
        self.assertEqual(status(primary)["master_repl_offset"], offset)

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
        self.assertEqual(replica("BF.EXISTS", "k", "a"), 1)
        self.assertEqual(standing(replica), ("dated", 0))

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
        self.assertEqual((contents(replica), standing(replica)), (earlier, ("dated", 0)))
        relay.sever()
        old.kill()
        follower.kill()
        replica = self.connect(follower.start())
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

    def test_a_change_that_cannot_be_applied_ends_the_answers(self):
        server, primary = self.node("--databases", 32)
        _, replica = self.replica_of(server)
        primary.pipeline([("MULTI",), ("SET", "a", 1), ("SELECT", 20), ("SET", "b", 1), ("EXEC",)])
        self.await_link_error(replica, "`databases`")
        self.assert_error("LOADING", replica, "GET", "a")
        self.assertEqual(standing(replica), ("none", 0))
        primary("FLUSHDB")
        self.assert_same(primary, replica)


class Histories(ReplicationTest):
    def test_a_promotion_resumes_only_those_that_are_not_ahead(self):
        dice = random.Random(7)
        server, primary = self.node()
        early, late = self.relay(server), self.relay(server)
        _, behind = self.replica_of(early)
        promoted, heir = self.replica_of(late)
        _, ahead = self.replica_of(server)
        for relay, replica in (early, behind), (late, heir):
            primary.pipeline(mixed_writes(dice, 200))
            self.catch_up(primary, replica)
            relay.sever()
        primary("BF.ADD", "theirs", "a")
        self.catch_up(primary, ahead)

        heir("REPLICAOF", "NO", "ONE")
        heir.pipeline(mixed_writes(dice, 200))
        for client, expected in (behind, (0, 1)), (ahead, (1, 1)), (primary, (2, 1)):
            client("REPLICAOF", "127.0.0.1", promoted.port)
            self.assert_same(heir, client)
            self.assertEqual(syncs(heir), expected)

    def test_a_planned_switch_loses_nothing_and_copies_nothing(self):
        dice = random.Random(8)
        nodes = [self.node()]
        nodes.append(self.replica_of(nodes[0][0]))
        for turn in range(4):
            (_, primary), (heir_server, heir) = nodes[turn % 2], nodes[1 - turn % 2]
            primary.pipeline(mixed_writes(dice, 200))
            primary("CONFIG", "SET", "min-replicas-to-write", 99)
            self.catch_up(primary, heir)
            expected = contents(primary)
            heir("REPLICAOF", "NO", "ONE")
            primary("REPLICAOF", "127.0.0.1", heir_server.port)
            primary("CONFIG", "SET", "min-replicas-to-write", 0)
            self.assert_same(heir, primary)
            self.assertEqual(contents(heir), expected)
        self.assertEqual([syncs(client) for _, client in nodes], [(1, 2), (0, 2)])

    def test_a_primary_that_lost_its_logs_end_does_not_resume(self):
        server, primary = self.node()
        relay = self.relay(server)
        _, replica = self.replica_of(relay)
        primary("SAVE")
        server.kill()
        synced = shutil.copytree(server.dir, server.home / "synced")

        # The same offset is reached twice, with different items.
        offsets = []
        for item in "lost", "kept":
            shutil.rmtree(server.dir)
            shutil.copytree(synced, server.dir)
            primary = self.connect(server.start())
            primary("BF.ADD", "k", item)
            offsets.append(status(primary)["master_repl_offset"])
            relay.mend()
            self.assert_same(primary, replica)
            self.assertEqual(syncs(primary), (1, 0))
            relay.sever()
            server.kill()
        self.assertEqual(offsets[0], offsets[1])
        self.assertEqual(replica("BF.MEXISTS", "k", "lost", "kept"), [0, 1])

    def test_a_recorded_primary_of_version_1_can_be_followed(self):
        listener = self.own(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE)
        _, replica = self.node("--replicaof", "127.0.0.1", listener.getsockname()[1])
        link = self.own(Client(sock=listener.accept()[0]))
        self.assertEqual(link.read(), [b"REPLCONF", b"bloomery", b"1"])
        link.sock.sendall((DATA / "replication" / "version1.stream").read_bytes())
        wait_until(lambda: link_is_up(replica) and replica("EXISTS", "done"), "the stream")
        for family in "BF", "CF", "CBF":
            found = replica(f"{family}.MEXISTS", family, "saved", "streamed", "never")
            self.assertEqual(found, [1, 1, 0])
        self.assertEqual(replica("HGET", "hash", "field"), b"value")
