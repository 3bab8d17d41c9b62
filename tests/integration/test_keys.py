"""Keys, expiry, transactions and the rules for creating filters."""

import time

from harness import BINARY, ServerTest, wait_until

KINDS = ("BF", "CF", "CBF")


class Keys(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.client = self.connect(self.server)

    def test_expired_keys_leave_by_themselves(self):
        self.client("BF.ADD", "stays", "a")
        for number in range(5000):
            self.client.send("BF.ADD", number, "a")
            self.client.send("PEXPIRE", number, 1 + number % 200)
        self.assertEqual({self.client.read() for _ in range(10000)}, {1})
        wait_until(lambda: self.client.info()["expired_keys"] == "5000")
        self.assertEqual(self.client("KEYS", "*"), [b"stays"])

    def test_scan_finds_every_lasting_key_while_the_table_grows_and_shrinks(self):
        lasting = {b"user:%d" % number for number in range(2000)}
        self.client.pipeline(("BF.ADD", key, "a") for key in lasting)
        cursor, found, step = 0, set(), 0
        while cursor != b"0":
            cursor, keys = self.client("SCAN", cursor, "MATCH", "user:*", "COUNT", 100)
            found.update(keys)
            passing = [f"passing:{step // 6}:{step % 3}:{number}" for number in range(3000)]
            if step % 6 < 3:
                self.client("MSET", *(word for key in passing for word in (key, 1)))
            else:
                self.client("DEL", *passing)
            step += 1
        self.assertEqual(found, lasting)

    def test_copies_are_separate_and_keep_their_expiry(self):
        for kind in KINDS:
            self.client(f"{kind}.ADD", kind, "a")
            self.client("EXPIREAT", kind, 4102444800)
            self.assertEqual(self.client("COPY", kind, "copy", "REPLACE"), 1)
            self.client(f"{kind}.ADD", "copy", "b")
            self.assertEqual(self.client(f"{kind}.MEXISTS", kind, "a", "b"), [1, 0])
            self.assertEqual(self.client(f"{kind}.MEXISTS", "copy", "a", "b"), [1, 1])
            self.assertEqual(self.client("EXPIRETIME", "copy"), 4102444800)

    def test_flushing_gives_the_memory_back(self):
        empty = int(self.client.info()["used_memory"])
        self.client.pipeline(("BF.ADD", number, "a") for number in range(50_000))
        self.client("BF.RESERVE", "large", 0.01, 50_000_000)
        self.assertGreater(self.client("MEMORY", "USAGE", "large"), 59_000_000)
        self.client("FLUSHALL")
        wait_until(lambda: int(self.client.info()["used_memory"]) < empty + 2_000_000)

    def test_a_flush_has_made_room_by_the_time_it_answers(self):
        self.client("CONFIG", "SET", "maxmemory", "20mb")
        other, reserve = self.connect(self.server), ("BF.RESERVE", "large", 0.01, 10_000_000)
        self.client(*reserve)
        for flush in (
            [("FLUSHALL",)],
            [("MULTI",), ("FLUSHDB", "SYNC"), ("EXEC",)],
            [("EVAL", "return redis.call('FLUSHALL')", 0)],
        ):
            fill = ("MSET", *range(40_000))
            self.assertEqual(self.client.pipeline([fill, *flush, reserve])[-1], "OK", flush)
            self.client.pipeline([fill, *flush])
            self.assertEqual(other(*reserve), "OK", flush)

    def test_freed_keys_go_back_to_the_system(self):
        if b"__asan_init" in BINARY.read_bytes():
            self.skipTest("the sanitizer's allocator keeps what is freed")
        for start in range(0, 100_000, 10_000):
            self.client.pipeline(("BF.ADD", start + number, "a") for number in range(10_000))
        self.client("SAVE")
        full = int(self.client.info()["used_memory_rss"])
        self.client("FLUSHALL")
        wait_until(lambda: int(self.client.info()["used_memory_rss"]) < full - 30_000_000)

    def test_randomkey_draws_from_the_live_keys_of_its_database(self):
        self.client.pipeline([("SELECT", 1), ("SET", "elsewhere", 1), ("SELECT", 0)])
        self.assertIsNone(self.client("RANDOMKEY"))
        keys = {b"%d" % number for number in range(20)}
        self.client.pipeline(("BF.ADD", key, "a") for key in keys)
        self.client("SET", "gone", 1, "PX", 1)
        deadline = time.time() + 0.002
        wait_until(lambda: time.time() > deadline)
        self.assertEqual(set(self.client.pipeline([("RANDOMKEY",)] * 5000)), keys)

    def test_what_browsing_tools_ask(self):
        self.client.pipeline([("BF.ADD", "f", "a"), ("HSET", "h", "a", 1)])
        for question, answer in [
            ("OBJECT ENCODING f", b"raw"),
            ("OBJECT ENCODING h", b"hashtable"),
            ("OBJECT ENCODING missing", None),
            ("OBJECT REFCOUNT f", 1),
            ("OBJECT REFCOUNT missing", None),
            ("MEMORY PURGE", "OK"),
            ("CLIENT NO-EVICT on", "OK"),
            ("CLIENT NO-TOUCH OFF", "OK"),
        ]:
            self.assertEqual(self.client(*question.split()), answer, question)
        self.assert_error("syntax error", self.client, "CLIENT", "NO-TOUCH", "maybe")
        self.assert_error("invalid cursor", self.client, "SCAN", -1)

    def test_watch_sees_only_real_changes(self):
        other = self.connect(self.server)
        for change, disturbs in [
            (("BF.ADD", "f", "old"), False),
            (("BF.ADD", "elsewhere", "new"), False),
            (("BF.ADD", "f", "new"), True),
            (("BF.CLEAR", "f"), True),
            (("EXPIRE", "f", 1000), True),
            (("RENAME", "f", "g"), True),
            (("FLUSHDB",), True),
        ]:
            self.client("BF.ADD", "f", "old")
            self.client("WATCH", "f")
            other(*change)
            result = self.client.pipeline([("MULTI",), ("PING",), ("EXEC",)])[-1]
            self.assertEqual(result, None if disturbs else ["PONG"], change)

    def test_an_abandoned_transaction_runs_nothing(self):
        other = self.connect(self.server)
        other.pipeline([("WATCH", "f"), ("MULTI",), ("BF.ADD", "f", "a")])
        other.close()
        wait_until(lambda: self.client.info()["connected_clients"] == "1")
        self.assertEqual(self.client("BF.ADD", "f", "a"), 1)


class Creation(ServerTest):
    def test_a_filter_made_by_an_add_follows_the_settings(self):
        client = self.connect(self.start())
        client("BF.ADD", "usual", "a")
        client("CONFIG", "SET", "bf-initial-size", 5000, "bf-expansion-factor", 4)
        client("BF.ADD", "chosen", "a")
        for key, capacity, expansion in [("usual", 100, 2), ("chosen", 5000, 4)]:
            self.assertEqual(client("BF.INFO", key, "CAPACITY"), [capacity])
            self.assertEqual(client("BF.INFO", key, "EXPANSION"), [expansion])

    def test_strict_mode_never_takes_a_lost_key_for_an_empty_filter(self):
        client = self.connect(self.start("--filter-strict", "yes"))
        client("SET", "text", 1)
        for kind in KINDS:
            for verb in ("ADD", "EXISTS", "MEXISTS"):
                self.assert_error("not found", client, f"{kind}.{verb}", "lost", "a")
                self.assert_error("WRONGTYPE", client, f"{kind}.{verb}", "text", "a")
        for name in ("BF.MADD", "CBF.MADD", "CF.ADDNX", "CF.COUNT", "CBF.COUNT"):
            self.assert_error("not found", client, name, "lost", "a")
        for name in ("BF.INSERT", "CF.INSERT"):
            self.assert_error("not found", client, name, "lost", "ITEMS", "a")
        errors = client.pipeline([("BF.EXISTS", "lost", item) for item in range(5)])
        self.assertEqual(list(map(str, errors)), ["ERR not found"] * 5)
        client("BF.RESERVE", "kept", 0.01, 100)
        self.assertEqual(client("BF.MADD", "kept", "a", "a"), [1, 0])
        self.assertEqual(sorted(client("KEYS", "*")), [b"kept", b"text"])

    def test_a_capacity_of_five_billion(self):
        server = self.start("--maxmemory", 0, "--save", "")
        client = self.connect(server)
        client("BF.RESERVE", "vast", 0.2, 5_000_000_000)
        client("BF.MADD", "vast", *range(20))
        server.kill()
        client = self.connect(server.start())
        self.assertEqual(client("BF.INFO", "vast", "CAPACITY"), [5_000_000_000])
        self.assertEqual(client("BF.MEXISTS", "vast", *range(40)), [1] * 20 + [0] * 20)

    def test_what_cannot_be_allocated_is_refused(self):
        client = self.connect(self.start("--maxmemory", 0))
        for capacity in (10**15, 2**63 - 1):
            self.assert_error("filter", client, "BF.RESERVE", "f", 0.01, capacity)
            self.assert_error("filter", client, "CF.RESERVE", "f", capacity)
        self.assertEqual(client("DBSIZE"), 0)

    def test_maxmemory_refuses_before_anything_changes(self):
        client = self.connect(self.start("--maxmemory", "20mb"))
        client("BF.RESERVE", "f", 0.01, 10_000_000)
        client("BF.ADD", "f", "a")
        dump = client("DUMP", "f")
        self.assert_error("OOM", client, "BF.RESERVE", "g", 0.01, 10_000_000)
        self.assert_error("OOM", client, "COPY", "f", "g")
        self.assert_error("OOM", client, "RESTORE", "g", 0, dump)
        client("BF.RESERVE", "steep", 1e-6, 1000, "EXPANSION", 32768)
        answers = client("BF.MADD", "steep", *range(1001))
        self.assertEqual(answers[:-1], [1] * 1000)
        self.assertIn("OOM", str(answers[-1]))
        self.assertEqual(client("BF.MEXISTS", "steep", *range(1000)), [1] * 1000)
        self.assertEqual(client("DEL", "f", "g"), 1)
        self.assertEqual(client("BF.RESERVE", "g", 0.01, 5_000_000), "OK")
