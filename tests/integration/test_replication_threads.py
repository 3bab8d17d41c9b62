"""Snapshots are read for replicas on other threads, while writes go on and replicas hang up."""

import random

from harness import Client, wait_until
from replication_support import ReplicationTest, link_is_up, mixed_writes, status


class Transfers(ReplicationTest):
    def test_replicas_come_and_go_during_transfers(self):
        dice = random.Random(9)
        server, primary = self.node("--appendfsync", "always")
        primary("SET", "large", dice.randbytes(8 << 20))
        replicas = [self.node("--appendfsync", "always")[1] for _ in range(2)]
        for replica in replicas:
            replica("REPLICAOF", "127.0.0.1", server.port)
        for lines in range(4):
            with Client(server.port) as quitter:
                quitter("REPLCONF", "bloomery", 2)
                quitter.send("PSYNC", "?", -1)
                primary.pipeline(mixed_writes(dice, 50))
                for _ in range(lines):
                    self.assertTrue(quitter.stream.readline())
        while not all(map(link_is_up, replicas)):
            primary.pipeline(mixed_writes(dice, 10))
        self.assertEqual(primary("WAIT", 2, 0), 2)
        for replica in replicas:
            self.assert_same(primary, replica)
        wait_until(lambda: status(primary)["connected_slaves"] == "2", "the quitters to be gone")
