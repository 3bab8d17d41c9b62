"""maxmemory for strings and hashes, and what eviction may and may not take."""

from harness import ReplyError, ServerTest, wait_until

LIMIT = 16 << 20
ROW = "x" * 20_000
SOON, LATER = 1000, 5000


class Eviction(ServerTest):
    def open(self, policy):
        limits = ["--maxmemory", LIMIT, "--maxmemory-policy", policy]
        self.server = self.start("--save", "", "--appendfsync", "no", *limits)
        self.client = self.connect(self.server)
        return self.client

    def flood(self, *options):
        """Offers twice the limit in rows, and returns how many were refused."""
        refused = 0
        for start in range(0, 1700, 10):
            rows = range(start, start + 10)
            replies = self.client.pipeline(["SET", f"row:{i}", ROW, *options] for i in rows)
            refused += sum(isinstance(reply, ReplyError) for reply in replies)
        return refused

    def evicted(self):
        return int(self.client.info("stats")["evicted_keys"])

    def make_redisson_filter(self, name, config):
        self.client("HSET", config, "size", 80_000, "hashIterations", 7)
        self.client("SETBIT", name, 79_999, 1)
        self.client("EXPIRE", name, SOON)
        self.client("EXPIRE", config, SOON)

    def test_by_default_writes_are_refused_and_change_nothing(self):
        client = self.open("noeviction")
        client("SET", "s", "old")
        client("HSET", "h", "f", "old")
        self.assertGreater(self.flood("EX", LATER), 0)
        large = "y" * 2_000_000
        for command in [
            ["SET", "s", large, "GET"],
            ["MSET", "new", 1, "s", large],
            ["APPEND", "s", large],
            ["SETBIT", "s", 80_000_000, 1],
            ["SETBIT", "new", 80_000_000, 1],
            ["BITFIELD", "s", "SET", "u8", 0, 1, "SET", "u8", 80_000_000, 1],
            ["HSET", "h", "f", "new", "g", large],
            ["EVAL", "return redis.call('setbit', 's', 80000000, 1)", 0],
        ]:
            self.assert_error("OOM ", client, *command)
        self.assertEqual(client("MGET", "s", "new"), [b"old", None])
        self.assertEqual(client("EVAL", "return redis.call('hgetall', 'h')", 0), [b"f", b"old"])
        self.assertEqual(self.evicted(), 0)
        client("DEL", *(f"row:{i}" for i in range(500)))
        self.assertEqual(client("SET", "s", large), "OK")

    def test_only_strings_that_expire_are_evicted_the_soonest_first(self):
        client = self.open("volatile-ttl")
        client("SET", "soon", ROW, "EX", SOON)
        client("SET", "last", ROW, "EX", 2 * LATER)
        client("SET", "lasting", ROW)
        client("HSET", "hash", "f", ROW)
        for kind in ["BF", "CF", "CBF"]:
            client(f"{kind}.ADD", kind, "item")
        for key in ["hash", "BF", "CF", "CBF"]:
            client("EXPIRE", key, SOON)
        self.assertEqual(self.flood("EX", LATER), 0)
        self.assertGreater(self.evicted(), 800)
        self.assertEqual(client("EXISTS", "soon"), 0)
        self.assertEqual(client("EXISTS", "last", "lasting", "hash", "BF", "CF", "CBF"), 6)

        keys = sorted(client("KEYS", "*"))
        self.server.kill()
        self.assertEqual(sorted(self.connect(self.server.start())("KEYS", "*")), keys)

    def test_with_nothing_to_evict_writes_are_refused(self):
        self.open("volatile-ttl")
        self.assertGreater(self.flood(), 0)
        self.assertEqual(self.evicted(), 0)

    def test_redisson_filters_stay_even_when_they_crowd_the_front(self):
        client = self.open("volatile-ttl")
        pairs = [(f"f{i}", f"{{f{i}}}:config") for i in range(50)] + [("{a}b", "{a}b:config")]
        for name, config in pairs:
            self.make_redisson_filter(name, config)
        client("SAVE")
        self.server.kill()
        self.client = self.connect(self.server.start())
        self.assertEqual(self.flood("EX", LATER), 0)
        self.assertEqual(self.client("EXISTS", *(key for pair in pairs for key in pair)), 102)

    def make_bitmaps(self):
        """Returns their names. None has a config hash, and all are first in line to expire."""
        client = self.client
        client("SETBIT", "setbit", 100, 1)
        client("BITFIELD", "bitfield", "SET", "u8", 0, 65)
        client("SET", "was-text", ROW)
        client("BITOP", "OR", "bitop", "was-text")
        client("SETBIT", "was-text", 1, 1)  # It changes no bit.
        client("COPY", "setbit", "copied")
        client("COPY", "bitop", "renaming")
        client("RENAME", "renaming", "renamed")
        client("RESTORE", "restored", 0, client("DUMP", "setbit"))
        names = ["setbit", "bitfield", "was-text", "bitop", "copied", "renamed", "restored"]
        client.pipeline(["EXPIRE", name, SOON] for name in names)
        client("SET", "cached", b"\x00\xff" * 100, "EX", SOON)
        return names

    def assert_only_the_cache_goes(self, bitmaps):
        self.assertEqual(self.flood("EX", LATER), 0)
        self.assertEqual(self.client("EXISTS", "cached"), 0)
        self.assertEqual([name for name in bitmaps if not self.client("EXISTS", name)], [])

    def test_bitmaps_stay_after_a_restart(self):
        for source in ["log", "snapshot"]:
            with self.subTest(source):
                self.open("volatile-ttl")
                bitmaps = self.make_bitmaps()
                if source == "snapshot":
                    self.client("SAVE")
                self.server.kill()
                self.client = self.connect(self.server.start())
                self.assert_only_the_cache_goes(bitmaps)

    def test_bitmaps_stay_after_a_promotion(self):
        replica = self.open("volatile-ttl")
        primary = self.start("--save", "")
        replica("REPLICAOF", "127.0.0.1", primary.port)
        wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
        self.client = self.connect(primary)
        bitmaps = self.make_bitmaps()
        self.assertEqual(self.client("WAIT", 1, 60_000), 1)
        self.client = replica
        replica("REPLICAOF", "NO", "ONE")
        self.assert_only_the_cache_goes(bitmaps)

    def test_of_strings_whose_origin_is_unknown_only_text_goes(self):
        client = self.open("volatile-ttl")
        values = {
            "cached": '{"name": "Zoë", "tags": []}\n' * 9,
            "short": "A",
            "dense": b"\xff" * 99,
        }
        values["mixed"] = b"a" * 40 + b"\x80"
        for name, value in values.items():
            client("SET", name, value)
            client("RESTORE", name, SOON * 1000, client("DUMP", name), "REPLACE")
        self.assert_only_the_cache_goes(["short", "dense", "mixed"])

    def test_a_string_beside_a_config_hash_stays(self):
        client = self.open("volatile-ttl")
        client("HSET", "{f}:config", "size", 800, "hashIterations", 7)
        client("SET", "f", b"\x01" * 100, "EX", SOON)
        client("SET", "cached", b"\x01" * 100, "EX", SOON)
        self.assert_only_the_cache_goes(["f"])

    def test_every_policy_takes_only_cached_strings(self):
        client = self.open("noeviction")
        bitmaps = self.make_bitmaps()
        client("BF.ADD", "filter", "item")
        client("HSET", "hash", "f", "v")
        client("SET", "lasting", ROW)
        for scope in ["volatile", "allkeys"]:
            for order in ["lru", "lrm", "lfu", "random"]:
                client("CONFIG", "SET", "maxmemory-policy", f"{scope}-{order}")
                self.assertEqual(self.flood(*(["EX", LATER] if scope == "volatile" else [])), 0)
                self.assertEqual(client("EXISTS", *bitmaps, "filter", "hash"), len(bitmaps) + 2)
            self.assertEqual(client("EXISTS", "lasting"), scope == "volatile")

    def survivors_of_use(self, policy, *use):
        """Keeps using 50 old keys while twice the limit flows by, and counts those left."""
        client = self.open(policy)
        hot = [f"hot:{i}" for i in range(50)]
        client.pipeline(["SET", key, ROW] for key in hot)
        for start in range(0, 1700, 100):
            self.await_next_stamp()
            client.pipeline([use[0], key, *use[1:]] for key in hot)
            client.pipeline(["SET", i, ROW] for i in range(start, start + 100))
        return client("EXISTS", *hot)

    def await_next_stamp(self):
        self.client("SET", "timer", 1, "PX", 16)
        wait_until(lambda: not self.client("EXISTS", "timer"))

    def test_lru_lrm_and_lfu_go_by_use(self):
        self.assertGreater(self.survivors_of_use("allkeys-lru", "STRLEN"), 45)
        self.assertLess(self.survivors_of_use("allkeys-lru", "TTL"), 10)
        self.assertGreater(self.survivors_of_use("allkeys-lfu", "TOUCH"), 45)
        self.assertGreater(self.survivors_of_use("allkeys-lrm", "SETRANGE", 0, "y"), 45)
        self.assertLess(self.survivors_of_use("allkeys-lrm", "STRLEN"), 10)

    def test_idle_time(self):
        client = self.open("noeviction")
        client("BF.ADD", "f", "item")
        self.assertLess(client("OBJECT", "IDLETIME", "f"), 500)
        self.assertIsNone(client("OBJECT", "IDLETIME", "missing"))
        self.assert_error("LFU maxmemory policy is not selected", client, "OBJECT", "FREQ", "f")

        def is_idle_after(*command):
            client("RESTORE", "f", 0, client("DUMP", "f"), "REPLACE", "IDLETIME", 1000)
            client(*command)
            return client("OBJECT", "IDLETIME", "f") >= 999

        self.assertTrue(all(is_idle_after(name, "f") for name in ["EXISTS", "TYPE", "TTL"]))
        self.assertFalse(is_idle_after("BF.EXISTS", "f", "item"))
        client("CLIENT", "NO-TOUCH", "ON")
        self.assertTrue(is_idle_after("BF.EXISTS", "f", "item"))
        self.assertFalse(is_idle_after("TOUCH", "f"))

    def test_frequency_grows_with_the_logarithm_of_use(self):
        client = self.open("allkeys-lfu")
        client("SET", "k", "v")
        self.assertEqual(client("OBJECT", "FREQ", "k"), 5)
        client.pipeline([["GET", "k"]] * 1000)
        self.assertIn(client("OBJECT", "FREQ", "k"), range(12, 30))
        client("RESTORE", "r", 0, client("DUMP", "k"), "FREQ", 200)
        self.assertEqual(client("OBJECT", "FREQ", "r"), 200)
        self.assert_error("idle time not tracked", client, "OBJECT", "IDLETIME", "k")

    def test_a_large_filter_waits_for_its_room(self):
        client = self.open("volatile-ttl")
        self.flood("EX", LATER)
        self.assertEqual(client("BF.RESERVE", "f", 0.01, 5_000_000), "OK")
        self.assertGreater(client("DBSIZE"), 100)
        self.assertNotIn("errorstat_OOM", client.info("errorstats"))

    def test_large_batches_wait_for_their_room(self):
        client = self.open("allkeys-lru")
        for start in range(0, 80_000, 10_000):
            pairs = (word for i in range(start, start + 10_000) for word in (i, "v" * 150))
            self.assertEqual(client("MSET", *pairs), "OK")
        self.assertGreater(self.evicted(), 0)

    def test_a_filter_that_can_never_fit_evicts_nothing(self):
        client = self.open("volatile-ttl")
        client("SETBIT", "bitmap", LIMIT * 4, 1)
        client.pipeline(["SET", i, ROW, "EX", LATER] for i in range(100))
        for capacity in [10**9, 9_000_000]:
            self.assert_error("OOM ", client, "BF.RESERVE", "huge", 0.01, capacity)
            client("SET", "tiny", 1)
        self.assertEqual(self.evicted(), 0)
