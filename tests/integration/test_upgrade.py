"""Upgrades from the previous release: the folders that it left, and the documented rolling upgrade.

BLOOMERY_PREVIOUS names that release's server. The rolling upgrade is skipped without it. With it,
`python3 test_upgrade.py FOLDER` writes a primary's and a replica's folder as a new fixture.
"""

import os
import shutil
import sys
import time
import unittest
from pathlib import Path

from harness import BINARY, DATA, Client, ReplyError, Server, wait_until
from replication_support import ReplicationTest, link_is_up, status
from test_replication_sentinel import NAME, SENTINEL, Configured, Sentinel
from witness import SET_UP, Witness

PREVIOUS = os.environ.get("BLOOMERY_PREVIOUS")
ITEMS = [f"item-{number}" for number in range(40)]
ALL, LATE = [1] * len(ITEMS), 5_000_000_000_000
DECADE = 10 * 365 * 86400  # About the longest window.
BITS = [7, 900, 4001]
REDISSON_CONFIG = {
    b"size": b"4096",
    b"hashIterations": b"3",
    b"expectedInsertions": b"561",
    b"falseProbability": b"0.03",
}
# One set of keys goes into a snapshot, and one only into the logs.
SAVED, LOGGED = "saved", "logged"


def store_every_type(client, prefix):
    def run(command, key, *rest):
        client(command, f"{prefix}:{key}", *rest)

    for layout in "redisbloom", "native":
        client("CONFIG", "SET", "filter-layout", layout)
        run("BF.RESERVE", f"{layout}-bloom", 1e-4, 15)
        run("BF.MADD", f"{layout}-bloom", *ITEMS)
        run("CF.RESERVE", f"{layout}-cuckoo", 32)
        run("CF.INSERT", f"{layout}-cuckoo", "ITEMS", *ITEMS)
    run("CBF.RESERVE", "counting", 1e-3, 50)
    run("CBF.MADD", "counting", *ITEMS, "twice", "twice")
    run("BF.RESERVE", "window", 1e-3, 50, "WINDOW", DECADE, "SLICES", 2)
    run("BF.MADD", "window", *ITEMS)
    run("BF.MADD", "excluding", "kept", "excluded", "added again")
    run("BF.EXCLUDE", "excluding", "excluded", "added again")
    run("BF.ADD", "excluding", "added again")
    run("BF.MADD", "rebuilding", *ITEMS[:30])
    run("BF.REBUILD", "rebuilding", "START")
    run("BF.REBUILD", "rebuilding", "ADD", *ITEMS[:15])
    run("BF.MADD", "rebuilding", *ITEMS[30:])
    run("SET", "text", "value")
    config = [word for pair in REDISSON_CONFIG.items() for word in pair]
    client("HSET", f"{{{prefix}:redisson}}:config", *config)
    for bit in BITS:
        run("SETBIT", "redisson", bit, 1)
        run("SETBIT", "expiring", bit, 1)
    run("PEXPIREAT", "expiring", LATE)


class UpgradeTest(ReplicationTest):
    def assert_holds_every_type(self, client):
        expected = {
            ("CBF.MEXISTS", "counting", *ITEMS): ALL,
            ("CBF.COUNT", "counting", "twice"): 2,
            ("BF.MEXISTS", "excluding", "kept", "excluded", "added again"): [1, 0, 1],
            ("BF.MEXISTS", "rebuilding", *ITEMS): ALL,
            ("GET", "text"): b"value",
            ("PEXPIRETIME", "expiring"): LATE,
        }
        for layout in "redisbloom", "native":
            expected[("BF.MEXISTS", f"{layout}-bloom", *ITEMS)] = ALL
            expected[("CF.MEXISTS", f"{layout}-cuckoo", *ITEMS)] = ALL
        for key in "redisson", "expiring":
            expected |= {("GETBIT", key, bit): 1 for bit in BITS} | {("BITCOUNT", key): len(BITS)}
        if time.gmtime().tm_year < 2036:
            expected[("BF.MEXISTS", "window", *ITEMS)] = ALL
        for prefix in SAVED, LOGGED:
            for (command, key, *rest), answer in expected.items():
                self.assertEqual(client(command, f"{prefix}:{key}", *rest), answer, (prefix, key))
            fields = client("HGETALL", f"{{{prefix}:redisson}}:config")
            self.assertEqual(dict(zip(fields[::2], fields[1::2])), REDISSON_CONFIG)

    def finish_rebuilds(self, client):
        """Sends the rest, as a job of the previous release would. Returns the replies to COMMIT."""
        replies = []
        for key in f"{SAVED}:rebuilding", f"{LOGGED}:rebuilding":
            rest = [("BF.REBUILD", key, "ADD", *ITEMS[15:30]), ("BF.REBUILD", key, "COMMIT")]
            replies.append(client.pipeline(rest)[-1])
        self.assert_holds_every_type(client)
        return replies


class StoredFolders(UpgradeTest):
    def open(self, role, *args):
        server = self.own(Server(*args))
        shutil.copytree(DATA / "upgrade" / "v1" / role, server.dir, dirs_exist_ok=True)
        return server, self.connect(server.start())

    def test_the_primary_goes_on_and_its_replica_follows(self):
        server, primary = self.open("primary")
        self.assert_holds_every_type(primary)
        _, replica = self.open("replica", "--replicaof", "127.0.0.1", server.port)
        self.finish_rebuilds(primary)
        self.assert_same(primary, replica)
        self.assert_holds_every_type(replica)

    def test_the_replica_can_be_promoted_without_its_primary(self):
        nobody = self.own(Server())
        server, replica = self.open("replica", "--replicaof", "127.0.0.1", nobody.port)
        self.assertRaises(ReplyError, replica, "BF.EXISTS", f"{LOGGED}:native-bloom", "any")
        replica("REPLICAOF", "NO", "ONE")
        self.assert_holds_every_type(replica)
        self.finish_rebuilds(replica)

    def test_both_survive_being_written_anew(self):
        for role in "primary", "replica":
            server, client = self.open(role)
            client("BF.ADD", f"{SAVED}:native-bloom", "new")
            server.kill()
            self.connect(server.start())("SAVE")
            server.kill()
            client = self.connect(server.start())
            self.assert_holds_every_type(client)
            self.assertEqual(client("BF.EXISTS", f"{SAVED}:native-bloom", "new"), 1)

    def test_stored_bitmaps_are_not_evicted(self):
        _, client = self.open(
            "primary", "--maxmemory", "16mb", "--maxmemory-policy", "volatile-ttl"
        )
        for number in range(300):  # These expire later, so the bitmaps would go first.
            client.pipeline([("SET", f"cached:{number}", bytes(100_000), "PXAT", LATE + 1000)])
        self.assertGreater(int(client.info("stats")["evicted_keys"]), 0)
        self.assert_holds_every_type(client)


@unittest.skipUnless(PREVIOUS, "BLOOMERY_PREVIOUS does not name the previous release's server")
class RollingUpgrade(UpgradeTest):
    """The steps of docs/operations.md, under load. Only upgraded servers are asked for items, since
    a replica of the previous release answers from a copy that lags."""

    def previous(self, *lines):
        server = self.own(Configured(*lines))
        server.binary = PREVIOUS
        return server.start()

    def setUp(self):
        self.witness = Witness(seed=1)
        self.addCleanup(self.witness.stop)
        self.first = self.previous()
        primary = self.connect(self.first)
        store_every_type(primary, SAVED)
        self.replicas = [self.previous(f"replicaof 127.0.0.1 {self.first.port}") for _ in range(2)]
        self.servers = [self.first, *self.replicas]
        self.assertEqual(primary("WAIT", 2, 0), 2)
        store_every_type(primary, LOGGED)
        primary.pipeline(SET_UP)
        for server in self.servers:
            self.witness.keep_adding(server.port, server.port)

    def upgrade(self, server, primary):
        self.witness.await_adds(primary.port, 50)
        server.stop()
        server.binary = BINARY
        server.start()
        self.witness.keep_asking(server.port, server.port)
        wait_until(lambda: link_is_up(self.connect(server)), "the upgraded server to follow")
        self.witness.await_adds(primary.port, 50)
        self.witness.await_all_answered(server.port, server.port)

    def roll(self, switch):
        for replica in self.replicas:
            self.upgrade(replica, self.first)

        old = self.connect(self.first)
        old("CONFIG", "SET", "min-replicas-to-write", 99)
        for replica in self.replicas:
            self.catch_up(old, self.connect(replica))
        heir = switch()
        wait_until(lambda: self.role(self.first) == "slave", "the old primary to step down")
        self.connect(self.first).pipeline(
            [("CONFIG", "SET", "min-replicas-to-write", 0), ("CONFIG", "REWRITE")]
        )

        self.upgrade(self.first, heir)
        self.witness.join()
        self.finish_rebuilds(self.connect(heir))
        for server in self.servers:
            self.witness.await_all_answered(server.port, server.port)
            self.assert_holds_every_type(self.connect(server))
            if server is not heir:
                self.assert_same(self.connect(heir), self.connect(server))
        adds, answers = self.witness.adds.total(), self.witness.answers.total()
        print(f"\n{adds} adds acknowledged and {answers} lookups answered, no false absent")

    @staticmethod
    def role(server):
        try:
            with Client(server.port) as client:
                return status(client)["role"]
        except ConnectionError:  # Sentinel disconnects the clients when it changes a role.
            return None

    def test_by_hand(self):
        def switch():
            heir, other = self.replicas
            for server in self.first, other:
                self.connect(server)("REPLICAOF", "127.0.0.1", heir.port)
            self.connect(heir)("REPLICAOF", "NO", "ONE")
            for server in heir, other:
                self.connect(server)("CONFIG", "REWRITE")
            return heir

        self.roll(switch)

    @unittest.skipUnless(SENTINEL, "redis-sentinel is not installed")
    def test_with_sentinels(self):
        lines = [
            f"sentinel monitor {NAME} 127.0.0.1 {self.first.port} 2",
            f"sentinel down-after-milliseconds {NAME} 3000",
            f"sentinel failover-timeout {NAME} 15000",
        ]
        sentinel = [self.connect(self.own(Sentinel(*lines)).start()) for _ in range(3)][0]
        wait_until(lambda: len(sentinel("SENTINEL", "SENTINELS", NAME)) == 2, "the Sentinels")

        def promoted():
            port = int(sentinel("SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME)[1])
            return next((server for server in self.replicas if server.port == port), None)

        def switch():
            # It is refused until the Sentinel has seen that the restarted replicas are fit.
            failover = [("SENTINEL", "FAILOVER", NAME)]
            wait_until(lambda: sentinel.pipeline(failover) == ["OK"], "the switch to begin")
            return wait_until(promoted, "a promotion")

        self.roll(switch)


def write_fixture(folder):
    """Both servers are killed, so that their logs are left beside their snapshots."""
    primary = Server()
    replica = Server("--replicaof", "127.0.0.1", primary.port)
    primary.binary = replica.binary = PREVIOUS
    with Client(primary.start().port) as client:
        store_every_type(client, SAVED)
        replica.start()
        client("WAIT", 1, 0)
        store_every_type(client, LOGGED)
        client("WAIT", 1, 0)
    for role, server in ("replica", replica), ("primary", primary):
        server.kill()
        shutil.copytree(server.dir, folder / role)
        server.close()


if __name__ == "__main__":
    write_fixture(Path(sys.argv[1]))
