"""At the memory limit or a gate, a transaction or script is refused whole or runs to its end."""

from harness import ReplyError, ServerTest

LIMIT = 32 << 20
SWAP = "redis.call('DEL', KEYS[1]) return redis.call('BF.ADD', KEYS[1], 'new')"


class FullMemory(ServerTest):
    def setUp(self):
        self.server = self.start("--save", "", "--maxmemory", LIMIT)
        self.client = self.connect(self.server)
        self.client("BF.ADD", "f", "old")

    def pass_the_limit(self):
        self.client("CONFIG", "SET", "maxmemory", 1)

    def come_just_under_the_limit(self):
        """Leaves less free than the next filter will take."""
        self.client("CONFIG", "SET", "bf-initial-size", 500_000)
        used = int(self.client.info("memory")["used_memory"])
        self.client("CONFIG", "SET", "maxmemory", used + 300_000)
        self.assert_error("OOM ", self.client, "BF.ADD", "other", "new")

    def transact(self, *commands):
        return self.client.pipeline([["MULTI"], *commands, ["EXEC"]])[-1]

    def assert_aborted(self, *commands):
        self.assertIn("EXECABORT", str(self.transact(*commands)))
        self.assertEqual(self.client("BF.EXISTS", "f", "old"), 1)

    def test_past_the_limit_a_transaction_that_grows_is_refused_whole(self):
        self.pass_the_limit()
        replies = self.client.pipeline([["MULTI"], ["DEL", "f"], ["BF.ADD", "f", "new"], ["EXEC"]])
        self.assertEqual([str(r).split()[0] for r in replies], ["OK", "QUEUED", "OOM", "EXECABORT"])
        self.assert_aborted(["DEL", "f"], ["EVAL", "return redis.call('SET', 'k', 1)", 0])
        lookup = ["EVAL", "return redis.call('BF.EXISTS', 'f', 'old')", 0]
        self.assertEqual(self.transact(lookup, ["EXISTS", "f"]), [1, 1])
        self.assertEqual(self.transact(["DEL", "f"]), [1])

    def test_memory_that_fills_after_queueing_refuses_exec(self):
        other = self.connect(self.server)
        self.client.pipeline([["MULTI"], ["DEL", "f"], ["BF.ADD", "f", "new"]])
        other("CONFIG", "SET", "maxmemory", 1)
        self.assert_error("EXECABORT Transaction discarded because of: OOM", self.client, "EXEC")
        self.assertEqual(self.client("BF.EXISTS", "f", "old"), 1)

    def test_just_under_the_limit_a_transaction_runs_to_its_end(self):
        self.come_just_under_the_limit()
        self.assertEqual(self.transact(["DEL", "f"], ["BF.ADD", "f", "new"]), [1, 1])
        self.assertEqual(self.client("BF.EXISTS", "f", "new"), 1)

    def test_just_under_the_limit_a_script_runs_to_its_end(self):
        self.come_just_under_the_limit()
        self.assertEqual(self.client("EVAL", SWAP, 1, "f"), 1)

    def test_a_transaction_that_asks_for_too_much_is_refused_whole(self):
        self.client("SETBIT", "large", 8 * (LIMIT * 2 // 3), 1)
        for command in [
            ["BF.RESERVE", "f", 0.01, 10**9],
            ["CF.RESERVE", "f", 10**9],
            ["CBF.RESERVE", "f", 0.01, 10**9],
            ["BF.INSERT", "f", "CAPACITY", 10**9, "ITEMS", "new"],
            ["CF.INSERTNX", "f", "CAPACITY", 10**9, "ITEMS", "new"],
            ["SETBIT", "f", 2**32 - 1, 1],
            ["SETRANGE", "f", 500_000_000, "x"],
            ["BITFIELD", "f", "SET", "u8", 2**31, 1],
            ["COPY", "large", "copy"],
            ["BITOP", "NOT", "inverse", "large"],
        ]:
            with self.subTest(command):
                self.assert_aborted(["DEL", "f"], command)
        self.assert_aborted(["DEL", "f"], *(["BF.RESERVE", i, 0.01, 50_000] for i in range(2000)))

    def test_what_a_transaction_frees_or_has_already_is_not_held_against_it(self):
        bit = 8 * (LIMIT * 2 // 3)
        self.assertEqual(self.transact(*[["SETBIT", "a", bit, 1]] * 3), [0, 1, 1])
        self.assertEqual(self.transact(["SETBIT", "a", bit - 1, 1]), [0])
        self.assertEqual(self.transact(["DEL", "a"], ["SETBIT", "b", bit, 1]), [1, 0])

    def test_past_the_limit_a_plain_script_is_judged_at_its_first_write(self):
        self.pass_the_limit()
        self.assert_error("OOM ", self.client, "EVAL", "return redis.call('SET', 'k', 1)", 0)
        self.assertEqual(self.client.info("errorstats")["errorstat_OOM"], "count=1")
        stats = self.client.info("commandstats")["cmdstat_set"]
        self.assertIn("rejected_calls=1,failed_calls=0", stats)
        self.assertEqual(self.client("EVAL", SWAP, 1, "f"), 1)

    def test_scripts_cannot_run_up_credit_until_one_is_stopped_halfway(self):
        script = "redis.call('DEL', 'mark') redis.call('SETBIT', KEYS[1], 8e6, 1) "
        script += "return redis.call('SET', 'mark', 1)"
        self.client("SET", "mark", 1)
        replies = self.client.pipeline(["EVAL", script, 1, i] for i in range(200))
        self.assertIsInstance(replies[-1], ReplyError)
        self.assertEqual(self.client("EXISTS", "mark"), 1)

    def test_a_script_cannot_pass_the_ceiling(self):
        script = "redis.call('SET', 'k', 1) redis.call('BF.RESERVE', 'huge', 0.01, 1e9)"
        self.assert_error("OOM ", self.client, "EVAL", script, 0)
        self.assertLess(int(self.client.info("memory")["used_memory_peak"]), LIMIT)

    def test_declared_flags_decide_before_a_script_starts(self):
        self.pass_the_limit()
        self.assert_error("OOM ", self.client, "EVAL", "#!lua\n" + SWAP, 1, "f")
        self.assertEqual(self.client("BF.EXISTS", "f", "old"), 1)
        self.assertEqual(self.client("EVAL", "#!lua flags=no-writes\nreturn 7", 0), 7)
        store = "#!lua flags=allow-oom\nreturn redis.call('SET', 'k', 1)"
        self.assertEqual(self.client("EVAL", store, 0), "OK")

    def test_a_declared_writer_meets_the_gates_before_it_starts(self):
        self.client("CONFIG", "SET", "min-replicas-to-write", 1)
        self.assert_error("NOREPLICAS", self.client, "EVAL", "#!lua\nreturn 7", 0)
        self.assertEqual(self.client("EVAL", "#!lua flags=no-writes\nreturn 7", 0), 7)
        self.assertEqual(self.client("EVAL", "return 7", 0), 7)
        self.assert_error("NOREPLICAS", self.client, "EVAL", SWAP, 1, "f")

    def test_a_gate_that_closes_midway_stops_nothing(self):
        close = ["CONFIG", "SET", "min-replicas-to-write", 1]
        replies = self.transact(["DEL", "f"], close, ["BF.ADD", "f", "new"], ["EVAL", SWAP, 1, "g"])
        self.assertEqual(replies, [1, "OK", 1, 1])
        self.assert_error("NOREPLICAS", self.client, "BF.ADD", "f", "later")
