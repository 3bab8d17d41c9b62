"""A stock Sentinel promotes a replica when the primary is killed, and the old primary rejoins."""

import shutil
import subprocess
import unittest

from harness import Server, wait_until
from replication_support import ReplicationTest, status

SENTINEL = shutil.which("redis-sentinel")
NAME = "filters"


class Configured(Server):
    """A server with a settings file, for Sentinel to have rewritten."""

    def __init__(self, *lines):
        super().__init__()
        self.conf = self.home / "server.conf"
        self.conf.write_text("".join(f"{line}\n" for line in lines))


class Sentinel(Configured):
    def spawn(self):
        command = [SENTINEL, self.conf, "--bind", "127.0.0.1", "--port", str(self.port)]
        with open(self.home / "output", "ab") as output:
            self.process = subprocess.Popen(command, cwd=self.dir, stdout=output, stderr=output)
        return self


@unittest.skipUnless(SENTINEL, "redis-sentinel is not installed")
class Failover(ReplicationTest):
    def configured(self, *lines):
        server = self.own(Configured(*lines)).start()
        return server, self.connect(server)

    def test_promotion_and_rejoining(self):
        old, primary = self.configured("databases 32")
        follow = f"replicaof 127.0.0.1 {old.port}"
        promoted, heir = self.configured(follow, "databases 32")
        self.configured(follow, "databases 32", "replica-priority 200")
        unfit_server, unfit = self.configured(follow, "replica-priority 1")
        self.assertEqual(primary("WAIT", 3, 0), 3)
        watcher = Sentinel(
            f"sentinel monitor {NAME} 127.0.0.1 {old.port} 1",
            f"sentinel down-after-milliseconds {NAME} 2000",
            f"sentinel failover-timeout {NAME} 10000",
            f"sentinel parallel-syncs {NAME} 3",
        )
        sentinel = self.connect(self.own(watcher).start())
        # Only to save waiting. Before version 7 this is refused.
        sentinel.pipeline([("SENTINEL", "DEBUG", "INFO-PERIOD", 500, "PUBLISH-PERIOD", 200)])
        wait_until(lambda: len(sentinel("SENTINEL", "REPLICAS", NAME)) == 3, "the discovery")

        wait_until(lambda: status(primary)["quorum_replicas"] == "3", "the seats")

        # The first choice by priority lacks this database, so it loses its copy for good.
        primary.pipeline([("SELECT", 20), ("SET", "k", 1), ("SELECT", 0)])
        wait_until(lambda: status(unfit)["replica_copy"] == "none", "the copy to be lost")
        items = [f"item:{n}" for n in range(300)]
        primary("BF.RESERVE", "k", 1e-6, 1000)
        for item in items:
            self.assertEqual(primary.pipeline([("BF.ADD", "k", item), ("WAIT", 2, 0)]), [1, 2])
        old.kill()

        def named_port():
            return int(sentinel("SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME)[1])

        wait_until(lambda: named_port() != old.port, "a promotion")
        self.assertEqual(named_port(), promoted.port, watcher.log())
        self.assertRaises(ConnectionError, heir, "PING")
        heir = self.connect(promoted)
        wait_until(lambda: status(heir)["primary_state"] == "serving", "a quorum")
        self.assertEqual(heir("BF.MEXISTS", "k", *items), [1] * len(items))
        self.assertNotIn(follow, promoted.conf.read_text())
        heir("BF.ADD", "k", "afterwards")

        # Sentinel ends the failover once every replica follows, which this lets the last one do.
        heir.pipeline([("SELECT", 20), ("DEL", "k"), ("SELECT", 0)])
        wait_until(lambda: "+switch-master" in watcher.log(), "the end of the failover")
        self.assert_same(heir, self.connect(unfit_server))

        old.start()
        wait_until(lambda: f"replicaof 127.0.0.1 {promoted.port}" in old.conf.read_text(), "a role")
        self.assert_same(heir, self.connect(old))
