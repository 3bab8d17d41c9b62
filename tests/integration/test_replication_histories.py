"""Restarts and promotions: who resumes, and that no sync destroys the only copy."""

import random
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
    wipe,
)


def state(primary):
    return status(primary)["primary_state"]


class Restarts(ReplicationTest):
    def test_either_side_resumes_after_a_stop_or_a_kill(self):
        dice = random.Random(10)
        server, primary = self.node()
        follower, replica = self.replica_of(server)
        for end in follower.stop, follower.kill:
            end()
            primary.pipeline(mixed_writes(dice, 100))
            replica = self.connect(follower.start())
            self.assert_same(primary, replica)
        self.assertEqual(syncs(primary), (1, 2))
        server.stop()
        primary = self.connect(server.start())
        self.catch_up(primary, replica)
        primary.pipeline(mixed_writes(dice, 100))
        self.assert_same(primary, replica)
        self.assertEqual(syncs(primary), (0, 1))

    def test_a_replica_refuses_a_primary_that_comes_back_empty(self):
        server, primary = self.node()
        _, replica = self.replica_of(server)
        self.assertEqual(primary.pipeline([("BF.ADD", "k", "a"), ("WAIT", 1, 0)]), [1, 1])
        server.kill()
        wipe(server)
        primary = self.connect(server.start())
        self.await_link_error(replica, "LESSHISTORY")
        for restarted in False, True:
            if restarted:
                server.kill()
                primary = self.connect(server.start())
            self.assertEqual(state(primary), "lacking")
            self.assert_error("LOADING", primary, "BF.EXISTS", "k", "a")
            self.assert_error("LOADING", primary, "BF.ADD", "k", "b")
            self.assert_error("LESSHISTORY", primary, "PING")

        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(replica("BF.EXISTS", "k", "a"), 1)

    def test_a_primary_that_comes_back_empty_gives_its_replica_time_to_say_so(self):
        server, primary = self.node("--bind", "127.0.0.1", "127.0.0.2")
        self.assertEqual(primary("BF.ADD", "k", "a"), 1)
        relay = self.relay(server)
        _, replica = self.replica_of(relay)
        self.catch_up(primary, replica)
        relay.sever()
        server.kill()
        wipe(server)
        reader, writer = self.connect(server.start()), self.connect(server)
        reader.send("BF.EXISTS", "k", "a")
        writer.send("BF.ADD", "k", "b")
        relay.mend()
        for client in reader, writer:
            self.assertIn("LOADING", str(client.read()))

    def test_less_history_is_accepted_only_by_force(self):
        server, primary = self.node()
        _, replica = self.replica_of(server)
        primary("BF.ADD", "k", "early")
        primary("SAVE")
        backup = shutil.copy(server.dir / "bloomery.snapshot", server.home)
        self.assertEqual(primary.pipeline([("BF.ADD", "k", "late"), ("WAIT", 1, 0)]), [1, 1])
        server.kill()
        wipe(server)
        shutil.copy(backup, server.dir)
        primary = self.connect(server.start())
        self.await_link_error(replica, "LESSHISTORY")
        self.assert_error("LOADING", primary, "BF.EXISTS", "k", "late")
        replica("REPLICAOF", "127.0.0.1", server.port)
        self.assertEqual(state(primary), "lacking")

        replica("REPLICAOF", "127.0.0.1", server.port, "FORCE")
        self.assert_same(primary, replica)
        self.assertEqual(replica("BF.MEXISTS", "k", "early", "late"), [1, 0])

    def test_a_server_that_is_pointed_at_the_wrong_primary_harms_neither(self):
        server, primary = self.node()
        _, stranger = self.node()
        stranger("BF.ADD", "k", "mine")
        stranger("REPLICAOF", "127.0.0.1", server.port)
        self.await_link_error(stranger, "LESSHISTORY")
        self.assertEqual(primary("BF.ADD", "k", "theirs"), 1)
        stranger("REPLICAOF", "NO", "ONE")
        self.assertEqual(stranger("BF.MEXISTS", "k", "mine", "theirs"), [1, 0])

    def test_a_replica_by_command_does_not_restart_as_a_primary(self):
        server, primary = self.node()
        follower, replica = self.node()
        primary("BF.ADD", "k", "before")
        replica("REPLICAOF", "127.0.0.1", server.port)
        self.catch_up(primary, replica)
        follower.stop()
        primary("BF.ADD", "k", "meanwhile")
        replica = self.connect(follower.start())
        self.assertEqual(status(replica)["role"], "slave")
        self.catch_up(primary, replica)
        self.assertEqual(replica("BF.MEXISTS", "k", "before", "meanwhile"), [1, 1])

        replica("REPLICAOF", "NO", "ONE")
        follower.kill()
        self.assertEqual(status(self.connect(follower.start()))["role"], "master")

    def test_a_leftover_replicaof_does_not_undo_a_promotion(self):
        server, primary = self.node()
        primary("BF.ADD", "k", "before")
        follower, replica = self.replica_of(server)
        replica("REPLICAOF", "NO", "ONE")
        replica("BF.ADD", "k", "after")
        follower.kill()
        heir = self.connect(follower.start())
        wait_until(lambda: status(heir).get("primary_state") == "serving", "the promoted role")
        self.assertEqual(heir("BF.MEXISTS", "k", "before", "after"), [1, 1])
        self.assertEqual(state(primary), "serving")

        # Once the address has taken over in its turn, the setting is right again.
        primary("REPLICAOF", "127.0.0.1", follower.port)
        self.catch_up(heir, primary)
        follower.stop()
        primary("REPLICAOF", "NO", "ONE")
        primary("BF.ADD", "k", "last")
        self.assert_same(primary, self.connect(follower.start()))

    def test_a_copied_folder_makes_a_replica_of_its_own(self):
        server, primary = self.node()
        first, _ = self.replica_of(server)
        second, _ = self.replica_of(server)
        first.stop()
        second.stop()
        shutil.rmtree(second.dir)
        shutil.copytree(first.dir, second.dir)
        first.start()
        second.start()
        wait_until(lambda: status(primary)["in_sync_replicas"] == "2", "both to be in sync")


class Promotions(ReplicationTest):
    def test_those_behind_resume_and_one_with_acknowledged_writes_keeps_them(self):
        dice = random.Random(7)
        server, primary = self.node()
        early, late = self.relay(server), self.relay(server)
        _, behind = self.replica_of(early, "--replica-distant", "yes")
        promoted, heir = self.replica_of(late, "--replica-distant", "yes")
        _, ahead = self.replica_of(server, "--replica-distant", "yes")
        for relay, replica in (early, behind), (late, heir):
            primary.pipeline(mixed_writes(dice, 200))
            self.catch_up(primary, replica)
            relay.sever()
        primary.pipeline([("SELECT", 0), ("BF.ADD", "theirs", "a")])
        self.assertEqual(ahead("BF.EXISTS", "theirs", "a"), 1)

        heir("REPLICAOF", "NO", "ONE")
        heir.pipeline(mixed_writes(dice, 200))
        for client, expected in (behind, (0, 1)), (primary, (1, 1)):
            client("REPLICAOF", "127.0.0.1", promoted.port)
            self.assert_same(heir, client)
            self.assertEqual(syncs(heir), expected)
        self.await_link_error(ahead, "LESSHISTORY")  # Its source has become a copy of the heir.
        ahead("REPLICAOF", "127.0.0.1", promoted.port)
        wait_until(lambda: state(heir) == "lacking", "the heir to learn of the add")
        self.assert_error("LOADING", heir, "BF.EXISTS", "theirs", "a")
        heir("REPLICAOF", "NO", "ONE", "FORCE")
        self.assertEqual(heir("BF.EXISTS", "theirs", "a"), 0)
        self.await_link_error(ahead, "LESSHISTORY")

    def test_the_last_add_is_kept_though_the_replica_that_missed_it_is_promoted(self):
        server, primary = self.node()
        relay = self.relay(server)
        promoted, heir = self.in_sync_replica_of(relay)
        _, sibling = self.in_sync_replica_of(server)
        relay.hold()
        primary("BF.ADD", "k", "last")
        primary("WAIT", 1, 0)
        server.kill()
        relay.sever()
        heir("REPLICAOF", "NO", "ONE")
        sibling("REPLICAOF", "127.0.0.1", promoted.port)
        self.await_link_error(sibling, "LESSHISTORY")
        self.assert_error("LOADING", heir, "BF.EXISTS", "k", "last")

    def test_a_planned_switch_loses_nothing_and_copies_nothing(self):
        dice = random.Random(8)
        nodes = [self.node()]
        nodes.append(self.replica_of(nodes[0][0]))
        for turn in range(2):
            (_, primary), (heir_server, heir) = nodes[turn % 2], nodes[1 - turn % 2]
            primary.pipeline(mixed_writes(dice, 200))
            primary.pipeline([("SELECT", 0), ("BF.ADD", "k", turn)])
            self.catch_up(primary, heir)
            primary("REPLICAOF", "127.0.0.1", heir_server.port)
            heir("REPLICAOF", "NO", "ONE")
            self.assertEqual(heir("BF.EXISTS", "k", turn), 1)
            self.assert_same(heir, primary)
        self.assertEqual([syncs(client) for _, client in nodes], [(1, 1), (0, 1)])

    def test_an_operators_promotion_aborts_a_rebuild(self):
        server, primary = self.node()
        relay = self.relay(server)
        _, replica = self.replica_of(relay, "--replica-distant", "yes")
        primary("BF.MADD", "k", "a", "b")
        primary("BF.REBUILD", "k", "START")
        primary("BF.REBUILD", "k", "ADD", "a")
        self.catch_up(primary, replica)
        relay.sever()
        primary("BF.REBUILD", "k", "ADD", "b")
        replica("REPLICAOF", "NO", "ONE")
        self.assert_error("rebuild", replica, "BF.REBUILD", "k", "COMMIT", "FORCE")
        self.assertEqual(replica("BF.MEXISTS", "k", "a", "b"), [1, 1])


class Recordings(ReplicationTest):
    def follow_recording(self, version):
        listener = self.own(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE)
        _, replica = self.node("--replicaof", "127.0.0.1", listener.getsockname()[1])
        link = self.own(Client(sock=listener.accept()[0]))
        self.assertEqual(link.read(), [b"REPLCONF", b"bloomery", b"2"])
        if version == 1:
            link.sock.sendall(b"-ERR This primary speaks version 1 of replication, not '2'\r\n")
            self.assertEqual(link.read(), [b"REPLCONF", b"bloomery", b"1"])
        link.sock.sendall((DATA / "replication" / f"version{version}.stream").read_bytes())

        def has_all():
            return link_is_up(replica) and "keys=5," in replica.info("keyspace").get("db0", "")

        wait_until(has_all, "the stream")
        replica("REPLICAOF", "NO", "ONE")
        for family in "BF", "CF", "CBF":
            found = replica(f"{family}.MEXISTS", family, "saved", "streamed", "never")
            self.assertEqual(found, [1, 1, 0])
        self.assertEqual(replica("HGET", "hash", "field"), b"value")
        self.assertEqual(len(contents(replica)), 5)

    def test_a_primary_of_version_1_can_be_followed(self):
        self.follow_recording(1)

    def test_a_primary_of_version_2_can_be_followed(self):
        self.follow_recording(2)
