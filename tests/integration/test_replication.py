"""Replicas of a Bloomery primary: what they hold, and what they and the primary answer."""

import random
import subprocess
import time

from harness import Peer, ReplyError, Server, encode, free_port, needs_peer, wait_until
from replication_support import (
    ReplicationTest,
    contents,
    link_is_up,
    mixed_writes,
    refuses,
    status,
    syncs,
)


class Following(ReplicationTest):
    def test_every_type_arrives_by_snapshot_and_by_stream(self):
        dice = random.Random(1)
        server, primary = self.node()
        primary.pipeline(mixed_writes(dice, 1500))
        # Its own settings must have no say in what it copies.
        _, replica = self.node("--bf-error-rate", 0.2, "--filter-seed", 9)
        replica("REPLICAOF", "localhost", server.port)
        while not link_is_up(replica):
            primary.pipeline(mixed_writes(dice, 20))
        for _ in range(3):
            primary.pipeline(mixed_writes(dice, 1000))
            self.assert_same(primary, replica)
        kinds = {primary("TYPE", key) for key in primary("KEYS", "*")}
        self.assertEqual(kinds, {"MBbloom--", "MBbloomCF", "BloomeryC", "string", "hash"})
        primary("FLUSHALL")
        self.catch_up(primary, replica)
        self.assertEqual(contents(replica), {})
        self.assertEqual(syncs(primary), (1, 0))

    def test_a_window_keeps_an_add_that_arrives_slices_late(self):
        server, primary = self.node()
        relay = self.relay(server)
        primary("BF.RESERVE", "w", 0.001, 1000, "WINDOW", 1, "SLICES", 4)
        primary("BF.RESERVE", "long", 0.001, 1000, "WINDOW", 3600)
        _, replica = self.replica_of(relay)
        relay.hold()
        primary("BF.ADD", "w", "late")
        primary("BF.ADD", "long", "late")
        time.sleep(0.6)
        relay.mend()
        self.catch_up(primary, replica)
        present = replica("BF.EXISTS", "w", "late")
        self.assertGreaterEqual(present, primary("BF.EXISTS", "w", "late"))
        self.assertEqual(replica("BF.EXISTS", "long", "late"), 1)
        self.assertEqual(syncs(primary), (1, 0))

    def test_roles_as_tools_read_them(self):
        server, primary = self.node()
        follower, replica = self.replica_of(server, "--replica-priority", 7)
        primary("BF.ADD", "k", "a")
        self.assertEqual(primary("WAIT", 1, 0), 1)
        offset = int(status(primary)["master_repl_offset"])
        listed = [b"127.0.0.1", b"%d" % follower.port, b"%d" % offset]
        self.assertEqual(primary("ROLE"), [b"master", offset, [listed]])
        self.assertEqual(
            replica("ROLE"), [b"slave", b"127.0.0.1", server.port, b"connected", offset]
        )
        self.assertRegex(
            status(primary)["slave0"],
            rf"^ip=127.0.0.1,port={follower.port},state=online,offset={offset},lag=\d+$",
        )
        expected = {"role": "slave", "master_host": "127.0.0.1", "master_port": str(server.port)}
        expected |= {"slave_priority": "7", "slave_repl_offset": str(offset)}
        self.assertEqual({name: status(replica)[name] for name in expected}, expected)
        again = replica("SLAVEOF", "127.0.0.1", server.port)
        self.assertEqual(again, "OK Already connected to specified master")

        self.replica_of(server, "--replica-announce-ip", "r.test", "--replica-announce-port", 1)
        self.assertIn("ip=r.test,port=1,", status(primary)["slave1"])

    def test_a_replica_is_read_only(self):
        server, primary = self.node()
        primary("BF.ADD", "k", "a")
        primary("SET", "cached", "x", "EX", 1000)
        _, replica = self.replica_of(server, "--maxmemory-policy", "volatile-ttl")
        for write in ("BF.ADD", "k", "a"), ("DEL", "k"), ("FLUSHALL",), ("EXPIRE", "k", 1):
            self.assert_error("READONLY", replica, *write)
        self.assert_error("READONLY", replica, "EVAL", "return redis.call('DEL', 'k')", 0)
        self.assertEqual(replica("EVAL", "return redis.call('BF.EXISTS', 'k', 'a')", 0), 1)
        self.assert_error("replica instances", replica, "WAIT", 0, 0)

        replica("CONFIG", "SET", "maxmemory", replica.info("memory")["used_memory"])
        self.assertEqual(replica.pipeline([("MULTI",), ("GET", "cached"), ("EXEC",)])[2], [b"x"])
        primary("BF.RESERVE", "past the limit", 0.01, 100_000)
        self.catch_up(primary, replica)
        self.assertEqual((replica("DBSIZE"), syncs(primary)), (3, (1, 0)))

    def test_keys_expire_only_on_the_primarys_word(self):
        server, primary = self.node()
        relay = self.relay(server)
        _, replica = self.replica_of(relay)
        # A slow machine may miss the moment, and then it tries again with more time.
        for life_ms in 300, 3000, 30_000:
            primary.pipeline(
                [("BF.ADD", key, "a") for key in ("kept", "gone")]
                + [("PEXPIRE", key, life_ms) for key in ("kept", "gone")]
                + [("WAIT", 1, 0)]
            )
            relay.hold()
            if primary("PERSIST", "kept"):
                break
            relay.mend()
        wait_until(lambda: not primary("EXISTS", "gone"), "the key to expire")
        self.assertIn("keys=2,", replica.info("keyspace")["db0"])
        relay.mend()
        self.catch_up(primary, replica)
        self.assertEqual(replica("KEYS", "*"), [b"kept"])

        replica("REPLICAOF", "NO", "ONE")
        replica("PEXPIRE", "kept", 1)
        wait_until(lambda: replica("DBSIZE") == 0, "a promoted replica to expire keys")

    def test_replicas_of_a_replica(self):
        dice = random.Random(2)
        server, primary = self.node()
        primary.pipeline(mixed_writes(dice, 300))
        relay = self.relay(server)
        relay.sever()
        between, middle = self.node("--replicaof", "127.0.0.1", relay.port)
        _, last = self.node("--replicaof", "127.0.0.1", between.port)
        self.await_link_error(last, "NOMASTERLINK")
        self.assert_error("LOADING", last, "BF.EXISTS", "bf:0", "a")
        relay.mend()
        self.catch_up(primary, last)
        primary.pipeline(mixed_writes(dice, 300))
        self.assert_same(primary, last)

        server.kill()
        primary = self.connect(server.start())
        primary.pipeline(mixed_writes(dice, 300))
        self.assert_same(primary, last)
        middle("REPLICAOF", "NO", "ONE")
        middle.pipeline(mixed_writes(dice, 300))
        self.assert_same(middle, last)
        self.assertEqual(syncs(middle)[0], 1)

    def test_bad_arguments(self):
        _, client = self.node()
        for port in "0", "65536", "x", "":
            self.assert_error("Invalid master port", client, "REPLICAOF", "localhost", port)
        for host in "", "a b", "a\r\nrole:master", "a\0", "a,port=1", "h" * 256:
            self.assert_error("Invalid master host", client, "REPLICAOF", host, 1)
            self.assert_error("Invalid ip-address", client, "REPLCONF", "ip-address", host)
        self.assert_error("version 2 of replication, not '1'", client, "REPLCONF", "bloomery", 1)
        self.assert_error("Invalid application", client, "REPLCONF", "application", "1 2 x")
        self.assert_error("moved on", client, "REPLCONF", "tail", "x")
        self.assert_error("syntax error", client, "REPLICAOF", "NO", "ONE", "PLEASE")
        self.assert_error("syntax error", client, "REPLCONF", "ack")
        self.assert_error("not an integer", client, "WAIT", "x", 0)
        self.assert_error("timeout is negative", client, "WAIT", 0, -1)
        self.assertEqual(client("REPLICAOF", "no", "one"), "OK")
        self.assertEqual(status(client)["role"], "master")
        self.assertIn("not a host name", self.own(Server()).start_fails("--replicaof", "a,b", 1))


class Waiting(ReplicationTest):
    def setUp(self):
        self.server, self.primary = self.node()
        self.hop = self.relay(self.server)
        # Only a distant replica can lag behind the replies.
        self.follower, self.replica = self.replica_of(self.hop, "--replica-distant", "yes")
        self.primary("BF.ADD", "k", "first")
        self.assertEqual(self.primary("WAIT", 1, 0), 1)

    def test_it_covers_an_add_that_changed_nothing(self):
        self.hop.hold()
        other, bystander = self.connect(self.server), self.connect(self.server)
        self.assertEqual(self.primary("BF.ADD", "k", "a"), 1)
        self.assertEqual(other("BF.ADD", "k", "a"), 0)
        self.assertEqual(other("WAIT", 1, 50), 0)
        self.assertEqual(bystander("WAIT", 1, 0), 1)
        other.sock.sendall(encode("WAIT", 1, 0) + encode("PING"))
        self.hop.mend()
        self.assertEqual([other.read(), other.read()], [1, "PONG"])
        self.assertEqual(self.replica("BF.EXISTS", "k", "a"), 1)

    def test_it_counts_without_blocking_where_it_cannot_block(self):
        self.assertEqual(self.primary("WAIT", 2, 20), 1)
        self.assertEqual(self.primary("EVAL", "return redis.call('WAIT', 2, 0)", 0), 1)
        commands = [("MULTI",), ("WAIT", 2, 0), ("BF.ADD", "k", "a"), ("WAIT", 1, 0), ("EXEC",)]
        self.assertEqual(self.primary.pipeline(commands)[-1], [1, 1, 0])

    def test_a_confirmed_add_survives_the_loss_of_both_processes(self):
        items = [f"item:{n}" for n in range(200)]
        for item in items:
            self.assertEqual(self.primary.pipeline([("CF.ADD", "c", item), ("WAIT", 1, 0)]), [1, 1])
        self.server.kill()
        self.follower.kill()
        replica = self.connect(self.follower.start())
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(replica("CF.MEXISTS", "c", *items), [1] * len(items))

    def test_it_never_confirms_a_write_that_a_full_sync_discarded(self):
        self.hop.sever()
        other, leaver = self.connect(self.server), self.connect(self.server)
        other.sock.sendall(encode("BF.ADD", "k", "lost") + encode("WAIT", 1, 0))
        leaver.sock.sendall(encode("PING") + encode("WAIT", 1, 0))
        self.assertEqual([other.read(), leaver.read()], [1, "PONG"])
        leaver.close()
        wait_until(lambda: self.primary.info("clients")["connected_clients"] == "2", "a hang-up")
        self.replica("REPLICAOF", "NO", "ONE")
        self.primary("REPLICAOF", "127.0.0.1", self.follower.port)
        self.assertIn("UNBLOCKED", str(other.read()))

        self.catch_up(self.replica, self.primary)
        self.primary("REPLICAOF", "NO", "ONE")
        self.replica("REPLICAOF", "127.0.0.1", self.server.port)
        self.catch_up(self.primary, self.replica)
        self.assert_error("replaced the data", other, "WAIT", 1, 0)
        self.assertEqual(other.pipeline([("BF.ADD", "k", "lost"), ("WAIT", 1, 0)]), [1, 1])

    def test_min_replicas_to_write(self):
        primary = self.primary
        primary("CONFIG", "SET", "min-replicas-to-write", 2)
        self.assert_error("NOREPLICAS", primary, "BF.ADD", "k", "a")
        self.assertEqual(primary("BF.EXISTS", "k", "first"), 1)
        primary("CONFIG", "SET", "min-replicas-to-write", 1)
        self.assertEqual(primary("BF.ADD", "k", "a"), 1)

        primary("CONFIG", "SET", "min-replicas-max-lag", 1)
        with self.paused(self.follower):
            wait_until(lambda: refuses(primary, "BF.ADD", "k", "a"), "the lag to count")
            self.assertEqual(status(primary)["connected_slaves"], "1")
        wait_until(lambda: not refuses(primary, "BF.ADD", "k", "a"), "the replica to count again")


class Access(ReplicationTest):
    def test_passwords(self):
        server, primary = self.node("--requirepass", "open sesame")
        primary("AUTH", "open sesame")
        primary("BF.ADD", "k", "a")
        follower, replica = self.node("--replicaof", "127.0.0.1", server.port)
        self.await_link_error(replica, "masterauth is not set")
        replica("CONFIG", "SET", "masterauth", "mistaken")
        self.await_link_error(replica, "WRONGPASS")
        replica("CONFIG", "SET", "masterauth", "open sesame")
        self.assert_same(primary, replica)
        self.assertNotRegex(follower.log(), "sesame|mistaken")

        primary("ACL", "SETUSER", "copier", "on", ">secret", "+replconf", "+psync")
        self.replica_of(server, "--masteruser", "copier", "--masterauth", "secret")

    def test_tls_with_client_certificates(self):
        server = self.own(Server())

        def identity(name):
            key, certificate = server.home / f"{name}.key", server.home / f"{name}.crt"
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
            command += ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate]
            subprocess.run(command, check=True, capture_output=True)
            return ["--tls-key-file", key, "--tls-cert-file", certificate]

        ours, theirs = identity("ours"), identity("theirs")
        port = free_port()
        primary = self.connect(
            server.start("--tls-port", port, "--tls-ca-cert-file", ours[3], *ours)
        )
        primary("SET", "large", random.Random(3).randbytes(3 << 20))
        follow = ["--replicaof", "127.0.0.1", port, "--tls-replication", "yes"]
        _, replica = self.node(*follow, "--tls-ca-cert-file", ours[3], *ours)
        self.catch_up(primary, replica)
        primary("SET", "streamed", random.Random(4).randbytes(3 << 20))
        self.assert_same(primary, replica)

        for trusted, shown in (theirs, ours), (ours, theirs):
            _, stranger = self.node(*follow, "--tls-ca-cert-file", trusted[3], *shown)
            wait_until(lambda: status(stranger)["master_link_error"], "a refusal")  # noqa: B023
            self.assert_error("LOADING", stranger, "GET", "large")
        self.assertEqual(syncs(primary), (1, 0))

    def test_what_a_redis_replica_sends_is_refused(self):
        _, client = self.node()
        self.assertEqual(client("REPLCONF", "capa", "eof", "capa", "psync2"), "OK")
        for reply in client.pipeline([("PSYNC", "?", -1), ("SYNC",)]):
            self.assertIsInstance(reply, ReplyError)
            self.assertIn("Only Bloomery can be a replica", str(reply))

    @needs_peer
    def test_redis_is_told_why_it_cannot_follow(self):
        server, primary = self.node()
        peer = self.own(Peer("--replicaof", "127.0.0.1", server.port)).start()
        wait_until(lambda: "Only Bloomery can be a replica" in peer.log(), "Redis to log it")
        self.assertEqual(status(primary)["connected_slaves"], "0")
