"""maxmemory for strings and hashes, and what eviction may and may not take."""

from harness import ReplyError, ServerTest

LIMIT = 16 << 20
ROW = "x" * 20_000
SOON, LATER = 1000, 5000


class Eviction(ServerTest):
    def open(self, policy):
        self.server = self.start("--save", "", "--maxmemory", LIMIT, "--maxmemory-policy", policy)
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

    def test_a_bitmap_stays_while_its_config_is_on_the_way(self):
        client = self.open("volatile-ttl")
        for name in ["a", "b", "c"]:
            self.make_redisson_filter(name, f"{{{name}}}:config")
        client("RESTORE", "restored", SOON * 1000, client("DUMP", "a"))
        client("COPY", "a", "copied")
        client("RENAME", "a", "renamed")
        client("MOVE", "b", 1)
        client("SETBIT", "c", 0, 1)
        client("RENAME", "{c}:config", "{d}:config")
        self.assertEqual(self.flood("EX", LATER), 0)
        self.assertEqual(client("EXISTS", "restored", "copied", "renamed", "c"), 4)
        client("SELECT", 1)
        self.assertEqual(client("EXISTS", "b"), 1)

    def test_a_large_filter_waits_for_its_room(self):
        client = self.open("volatile-ttl")
        self.flood("EX", LATER)
        self.assertEqual(client("BF.RESERVE", "f", 0.01, 5_000_000), "OK")
        self.assertGreater(client("DBSIZE"), 100)
        self.assertNotIn("errorstat_OOM", client.info("errorstats"))

    def test_a_filter_that_can_never_fit_evicts_nothing(self):
        client = self.open("volatile-ttl")
        client("SETBIT", "bitmap", LIMIT * 4, 1)
        client.pipeline(["SET", i, ROW, "EX", LATER] for i in range(100))
        for capacity in [10**9, 9_000_000]:
            self.assert_error("OOM ", client, "BF.RESERVE", "huge", 0.01, capacity)
            client("SET", "tiny", 1)
        self.assertEqual(self.evicted(), 0)
