"""Following a real Redis with RedisBloom. BLOOMERY_SEEDS asks for a longer run."""

import os
import random

from dumps import SAMPLES, contents, load_chunks, read_chunks
from harness import Peer, ServerTest, needs_peer, wait_until
from redis_workloads import LOOSE_COMMANDS, UNUSUAL_DEFAULTS, any_command, filter_command

SEEDS = int(os.environ.get("BLOOMERY_SEEDS", "3"))
# Without compression, Redis's DUMP of a filter can be compared with ours.
PEER_OPTIONS = ("--rdbcompression", "no", "--repl-diskless-sync-delay", "0")


@needs_peer
class FromThePeer(ServerTest):
    def start_peer(self, *args):
        self.peer = self.own(Peer(*PEER_OPTIONS, *args)).start()
        self.theirs, self.writer = self.connect(self.peer), self.connect(self.peer)

    def follow(self, *args):
        self.ours = self.connect(self.start("--replicaof", "127.0.0.1", self.peer.port, *args))

    def assert_same(self, note=None):
        def has_caught_up():
            self.assertNotIn("migration_error", self.ours.info("migration"), note)
            return self.writer("WAIT", 1, 100) == 1

        self.writer("SET", "marker", random.random())
        wait_until(has_caught_up, "the migration to catch up")
        self.assertEqual(contents(self.ours), contents(self.theirs), note)

    def test_random_writes_of_every_type(self):
        self.start_peer(*(w for n, v in UNUSUAL_DEFAULTS.items() for w in (f"--{n}", v)))
        rng = random.Random(0)
        self.writer.pipeline(any_command(rng) for _ in range(500))
        self.writer.pipeline(filter_command(rng) for _ in range(500))
        self.follow()
        for seed in range(SEEDS):
            rng = random.Random(seed)
            for turn in range(15):
                commands = [any_command(rng) for _ in range(40)]
                commands += [filter_command(rng) for _ in range(60)]
                self.writer.pipeline(
                    [["MULTI"], *commands, ["EXEC"]] if turn % 4 == 0 else commands
                )
                self.assert_same((seed, turn))
        self.assertEqual(self.theirs.info("stats")["sync_full"], "1")
        self.ours("REPLICAOF", "NO", "ONE")
        self.assertEqual(self.ours("BF.ADD", "afterwards", "x"), 1)

    def test_loosely_written_commands(self):
        for expansion in 2, 0:
            self.start_peer("--bf-expansion-factor", expansion, "--repl-diskless-sync", "no")
            self.follow()
            self.assert_same()
            self.writer.pipeline(line.split() for line in LOOSE_COMMANDS)
            self.assertGreaterEqual(self.theirs("DBSIZE"), 14)
            self.assert_same(expansion)

    def test_the_documented_cutover_repairs_a_change_of_the_sources_defaults(self):
        self.start_peer()
        self.theirs(
            "ACL",
            "SETUSER",
            "mover",
            "on",
            ">secret",
            "+info",
            "+psync",
            "+replconf",
            "+config|get",
        )
        self.follow("--masteruser", "mover", "--masterauth", "secret")
        self.assert_same()
        self.writer.pipeline(("CF.ADD", "last", n) for n in range(2000))
        self.writer.pipeline([("CONFIG", "SET", "bf-initial-size", 555), ("BF.ADD", "late", "x")])
        self.theirs("CLIENT", "PAUSE", 60000, "WRITE")
        offset = int(self.theirs.info("replication")["master_repl_offset"])
        wait_until(lambda: int(self.ours.info("replication")["slave_checked_offset"]) >= offset)
        self.ours("REPLICAOF", "NO", "ONE")
        self.theirs("CLIENT", "UNPAUSE")
        self.assertEqual(contents(self.ours), contents(self.theirs))

    def test_the_table_limit_is_tested_once_a_command(self):
        self.start_peer("--cf-max-expansions", 3)
        self.follow("--cf-max-expansions", 100)
        self.assert_same()
        self.writer("CF.RESERVE", "c", 4)
        self.assertEqual(self.writer("CF.INSERT", "c", "ITEMS", *range(200)), [1] * 200)
        self.writer("CF.DEL", "c", 0)
        self.assert_error("Maximum expansions", self.writer, "CF.ADD", "c", 0)
        self.assert_same()
        self.writer.pipeline(("CF.DEL", "c", n) for n in range(1, 198))
        self.assertEqual(self.writer("CF.ADD", "c", 0), 1)
        self.assert_same()

    def test_chunks_and_payloads_that_the_source_loads(self):
        self.start_peer()
        self.follow()
        self.assert_same()
        for prefix, name in ("BF", "bloom-grown"), ("CF", "cuckoo-grown"):
            load_chunks(self.writer, prefix, name, read_chunks(SAMPLES / f"{name}.scandump"))
            self.writer("RESTORE", prefix, 10**9, (SAMPLES / f"{name}.dump").read_bytes())
            self.writer.pipeline((f"{prefix}.ADD", key, "new") for key in (name, prefix))
        self.assert_same()

    def test_a_user_without_config_get_needs_the_defaults_supplied(self):
        self.start_peer()
        self.theirs(
            "ACL", "SETUSER", "mover", "on", ">secret", "+info", "+psync", "+replconf", "+ping"
        )
        self.writer("BF.ADD", "b", "x")
        self.follow("--masteruser", "mover", "--masterauth", "secret")
        cause = wait_until(lambda: self.ours.info("migration").get("migration_error"))
        self.assertIn("CONFIG GET", cause)
        self.theirs("ACL", "SETUSER", "mover", "+config|get")
        self.ours("REPLICAOF", "127.0.0.1", self.peer.port)
        self.assert_same()

    def test_a_short_break_resumes_and_a_full_sync_steps_over_a_stream(self):
        self.start_peer()
        self.follow()
        self.assert_same()
        self.theirs("CLIENT", "KILL", "TYPE", "replica")
        self.writer.pipeline([("CF.ADD", "c", "x"), ("XADD", "events", "*", "a", 1)])
        self.assert_same()
        self.assertEqual(self.theirs.info("stats")["sync_full"], "1")
        self.follow()
        wait_until(lambda: self.ours.info("migration")["migration_status"] == "following")
        self.assertEqual(self.ours.info("migration")["migration_skipped_types"], "stream=1")
