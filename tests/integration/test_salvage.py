"""A server on salvaged data says "absent" only where that is certain."""

from harness import ReplyError
from storage_support import SNAPSHOT, batches_of, flip, logs_of, records_of
from tool_support import NEGATIVE, ToolTest

CONFIG = ("HSET", "{bits}:config", "size", 1000, "hashIterations", 3)


class Salvage(ToolTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def salvage(self):
        """Starts the server on the salvage, and returns the keys that the tool named."""
        new = self.scratch / "new"
        report = self.json("check", self.server.dir, "--salvage", new, status=NEGATIVE)
        self.client = self.connect(self.server.start("--dir", new))
        return {harmed["key"]: harmed["state"] for harmed in report["harmed_keys"]}

    def lose_batch(self, index):
        self.server.kill()
        log = logs_of(self.server)[-1]
        flip(log, batches_of(log)[index][1] - 1)

    def assert_unsure(self, *command):
        self.assert_error("INCOMPLETE", self.client, *command)

    def test_a_filter_that_lost_adds_errs_until_it_is_accepted(self):
        self.client("BF.RESERVE", "ids", 0.001, 20_000)
        for first in range(0, 20_000, 1000):
            self.client("BF.MADD", "ids", *range(first, first + 1000))
        self.client("BF.ADD", "later", "a")
        self.lose_batch(5)
        self.assertEqual(self.salvage(), {"ids": "incomplete"})
        answers = self.client.pipeline([("BF.EXISTS", "ids", item) for item in range(20_000)])
        self.assertNotIn(0, answers)
        self.assertGreater(sum(isinstance(answer, ReplyError) for answer in answers), 900)
        self.assertEqual(self.client("BF.MEXISTS", "later", "a", "b"), [1, 0])
        self.client("BF.ACCEPT", "ids")
        self.assertEqual(self.client("BF.EXISTS", "ids", "never"), 0)

    def test_harm_passes_through_merges_and_copies(self):
        self.client("BF.INSERT", "a", "CAPACITY", 3_000_000, "ITEMS", *range(50_000))
        self.client("SAVE")
        for command in ("BF.MERGE", "b", "a"), ("BF.MERGE", "c", "b"), ("COPY", "c", "d"):
            self.client(*command)
        self.client("BF.ADD", "apart", "x")
        self.server.kill()
        snapshot = self.server.dir / SNAPSHOT
        flip(snapshot, snapshot.stat().st_size // 2)
        self.assertEqual(sorted(self.salvage()), [*"abcd"])
        for key in "abcd":
            self.assert_unsure("BF.EXISTS", key, 7)
        self.assertEqual(self.client("BF.EXISTS", "apart", "y"), 0)

    def test_keys_are_named_from_a_damaged_record(self):
        self.client("CF.ADD", "saved", "a")
        self.client("SET", "cached", "x")
        self.client("SAVE")
        self.client("CBF.ADD", "logged", "a")
        self.lose_batch(0)
        snapshot = self.server.dir / SNAPSHOT
        flip(snapshot, next(records_of(snapshot))[1] + 10)
        self.assertEqual(self.salvage(), {"saved": "lost", "cached": "lost", "logged": "lost"})
        self.assert_unsure("CF.EXISTS", "saved", "a")
        self.assert_unsure("CBF.EXISTS", "logged", "a")
        self.assertIsNone(self.client("GET", "cached"))

    def test_a_bitmap_that_lost_bits_errs(self):
        for bit in 10, 20, 30:
            self.client("SETBIT", "bits", bit, 1)
        self.client("SET", "cached", "x")
        self.lose_batch(1)
        self.assertEqual(self.salvage(), {"bits": "incomplete"})
        self.assertEqual(self.client("GETBIT", "bits", 30), 1)
        self.assert_unsure("GETBIT", "bits", 20)
        self.assertEqual(self.client("GET", "cached"), b"x")
        for name, *words in ["GET"], ["DUMP"], ["GETRANGE", 0, 9], ["BITFIELD", "GET", "u1", 20]:
            self.assert_unsure(name, "bits", *words)
        self.client("COPY", "bits", "copy")
        self.client("BITOP", "OR", "union", "cached", "bits")
        self.assertEqual(self.client("BITMAP.ACCEPT", "bits"), 1)
        self.assertEqual(self.client("GETBIT", "bits", 21), 0)
        self.assert_unsure("GETBIT", "copy", 21)
        self.assert_unsure("GETBIT", "union", 21)

    def test_a_redisson_filter_whose_bitmap_left_no_trace_errs(self):
        self.client(*CONFIG)
        self.client("SETBIT", "bits", 5, 1)
        self.client("SET", "after", "x")
        self.server.kill()
        log = logs_of(self.server)[-1]
        flip(log, batches_of(log)[1][0] + 20)
        self.assertEqual(self.salvage(), {"bits": "lost"})
        self.assert_unsure("GETBIT", "bits", 5)
