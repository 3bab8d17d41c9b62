"""Strings, bitmaps and hashes."""

import random

from harness import Peer, ReplyError, ServerTest, needs_peer, wait_until

LAST_BIT = 2**32 - 1
DIGEST_OF_A = "e6c632b61e964e1f"
STRINGS, HASHES = ["s1", "s2", "s3"], ["h1", "h2"]
NUMBERS = [0, 1, -1, 2, 7, -9, 40, 300, -300, "x", "", "01", 2**63 - 1, -(2**63)]
TEXTS = ["", "a", "12", "-7", "1.5", "3e2", " 1", b"\x00\xff\r\n", "x" * 200, 2**63 - 2]


def random_command(rng):
    """One command over a few keys, now and then with a wrong type or argument."""
    pick = rng.choice

    def key(kind):
        return pick(STRINGS + HASHES if rng.random() < 0.05 else kind)

    def some(*words):
        return [word for group in rng.sample(words, rng.randrange(3)) for word in group.split()]

    def field_step():
        place = [pick(["u1", "u8", "i5", "i16", "u63", "i64"]), pick([0, 3, 61, "#2"])]
        amount = pick([0, 1, -1, 100, -200, 2**40])
        overflow = ["OVERFLOW", pick(["WRAP", "SAT", "FAIL"])]
        return pick(
            [["GET", *place], ["SET", *place, amount], ["INCRBY", *place, amount], overflow]
        )

    s, h, field, text = key(STRINGS), key(HASHES), pick("abcdefgh"), pick(TEXTS)
    number, offset = pick(NUMBERS), pick([-1, "x", *range(0, 400, 13)])
    span = [pick(NUMBERS[:10]), pick(NUMBERS[:10]), pick(["BIT", "BYTE"])]
    decimal = pick(["0.5", "-2", "1e3", "x", "inf"])
    operation = pick("AND OR XOR NOT DIFF DIFF1 ANDOR ONE".split())
    comparison = pick(
        [
            [pick(["IFEQ", "IFNE"]), pick(TEXTS)],
            [pick(["IFDEQ", "IFDNE"]), pick([DIGEST_OF_A, DIGEST_OF_A.upper(), "0" * 16])],
        ]
    )
    return pick(
        [
            ["SET", s, text, *some("NX", "XX", "GET", "KEEPTTL", "EX 900", "PX 0", "EXAT 1")],
            ["SET", s, text, *comparison, *some("GET", "KEEPTTL", "EX 900")],
            ["GETEX", s, *some("PERSIST", "EX 900", "PXAT 1")],
            [pick(["SETEX", "PSETEX"]), s, pick([0, 900_000]), text],
            [pick(["GET", "GETDEL", "STRLEN", "INCR", "DECR", "PERSIST"]), s],
            [pick(["APPEND", "SETNX", "GETSET"]), s, text],
            [pick(["MSET", "MSETNX"]), s, text, key(STRINGS), pick(TEXTS)],
            ["MGET", s, h, key(STRINGS)],
            [pick(["INCRBY", "DECRBY"]), s, number],
            ["INCRBYFLOAT", s, decimal],
            ["GETRANGE", s, *span[:2]],
            ["SETRANGE", s, offset, text],
            ["SETBIT", s, offset, pick([0, 1, 1, 2])],
            ["GETBIT", s, offset],
            ["BITCOUNT", s, *span[: rng.randrange(4)]],
            ["BITPOS", s, pick([0, 1]), *span[: rng.randrange(4)]],
            ["BITOP", operation, s, *rng.choices(STRINGS, k=rng.randint(1, 3))],
            [pick(["BITFIELD", "BITFIELD_RO"]), s, *field_step(), *field_step()],
            [pick(["HSET", "HMSET"]), h, field, text, pick("abcdefgh"), pick(TEXTS)],
            ["HSETNX", h, field, text],
            [pick(["HGET", "HEXISTS", "HSTRLEN"]), h, field],
            [pick(["HDEL", "HMGET"]), h, field, pick("abcdefgh")],
            [pick(["HLEN", "HKEYS", "HVALS", "HGETALL"]), h],
            ["HSCAN", h, 0, *some("MATCH [a-c]", "NOVALUES", "COUNT 5")],
            ["HINCRBY", h, field, number],
            ["HINCRBYFLOAT", h, field, decimal],
            ["DEL", pick([s, h])],
        ]
    )


def random_commands(seed, count):
    rng = random.Random(seed)
    return [random_command(rng) for _ in range(count)]


def contents(client, keys):
    readers = {"string": "GET", "hash": "HGETALL", "none": "GET"}
    return [(client(readers[client("TYPE", key)], key), client("PEXPIRETIME", key)) for key in keys]


class Values(ServerTest):
    def setUp(self):
        self.server = self.start("--save", "", "--maxmemory", "2gb")
        self.client = self.connect(self.server)

    def restart(self):
        self.server.kill()
        self.client = self.connect(self.server.start())

    @needs_peer
    def test_random_commands_get_the_peers_replies(self):
        peer = self.connect(self.own(Peer("--hash-max-listpack-value", 4096)).start())
        for version in (2, 3):
            self.client("HELLO", version)
            peer("HELLO", version)
            commands = random_commands(version, 10_000)
            replies = zip(commands, self.client.pipeline(commands), peer.pipeline(commands))
            for command, ours, theirs in replies:
                self.assertEqual(repr(ours), repr(theirs), command)

    def test_set_compares_the_old_value_or_its_digest(self):
        for condition, over_a, over_b, over_nothing in [
            (["IFEQ", "a"], "OK", None, None),
            (["IFNE", "a"], None, "OK", "OK"),
            (["IFDEQ", DIGEST_OF_A], "OK", None, None),
            (["IFDNE", DIGEST_OF_A], None, "OK", "OK"),
        ]:
            self.client.pipeline([["MSET", "a", "a", "b", "b"], ["DEL", "c"]])
            replies = self.client.pipeline(["SET", key, "new", *condition] for key in "abc")
            self.assertEqual(replies, [over_a, over_b, over_nothing], condition)
            stored = [value == b"new" for value in self.client("MGET", *"abc")]
            self.assertEqual(stored, [reply == "OK" for reply in replies], condition)
        self.assert_error("16 hexadecimal", self.client, "SET", "a", 1, "IFDNE", "short")

    def test_the_log_and_snapshots_keep_every_change(self):
        for seed in range(6):
            self.client.pipeline(random_commands(seed, 300))
            if seed % 2:
                self.client("SAVE")
                self.client.pipeline(random_commands(-seed, 20))
            before = contents(self.client, STRINGS + HASHES)
            self.restart()
            self.assertEqual(contents(self.client, STRINGS + HASHES), before)

    def test_a_snapshot_taken_under_writes_restores_with_its_log(self):
        self.client("SETRANGE", "s1", 0, random.Random(0).randbytes(8_000_000))
        commands = [["SETBIT", "s1", offset, offset % 2] for offset in range(0, 64_000_000, 9973)]
        self.client.pipeline([["BGSAVE"], *reversed(commands), ["APPEND", "s1", "z" * 999_999]])
        wait_until(lambda: self.client.info("persistence")["rdb_bgsave_in_progress"] == "0")
        before = self.client("GET", "s1")
        self.restart()
        self.assertTrue(self.client("GET", "s1") == before)

    def test_copies_and_dumps_are_equal_and_independent(self):
        self.client("SET", "text", b"\x00\xff" * 500, "EX", 900)
        self.client("SET", "empty", "")
        self.client("SET", "number", -12)
        self.client("SETBIT", "bitmap", 9_000_000, 1)
        self.client("HSET", "hash", *(part for i in range(300) for part in (f"f{i}", i)))
        for key in ["text", "empty", "number", "bitmap", "hash"]:
            original = contents(self.client, [key])
            self.assertEqual(self.client("COPY", key, "copy", "REPLACE"), 1)
            dump, expiry = self.client("DUMP", key), max(original[0][1], 0)
            self.client("RESTORE", "restored", expiry, dump, "REPLACE", "ABSTTL")
            self.client(*(["HSET", key, "f1", "x"] if key == "hash" else ["SETRANGE", key, 0, "x"]))
            self.restart()
            self.assertEqual(contents(self.client, ["copy", "restored"]), original * 2)

    @needs_peer
    def test_dumps_go_to_the_peer_and_back(self):
        peer = self.connect(self.own(Peer()).start())
        self.client("SETBIT", "bitmap", 100_000, 1)
        self.client("HSET", "config", "size", 958, "falseProbability", "1.0E-4")
        for key in ["bitmap", "config"]:
            peer("RESTORE", key, 0, self.client("DUMP", key))
            self.client("RESTORE", "back", 0, peer("DUMP", key), "REPLACE")
            self.assertEqual(contents(self.client, ["back"]), contents(self.client, [key]))

    def test_a_bitmap_grows_to_512_mib_and_untouched_pages_cost_nothing(self):
        offsets = [2**power for power in range(32)] + [LAST_BIT]
        self.assertEqual(self.client.pipeline(["SETBIT", "b", at, 1] for at in offsets), [0] * 33)
        self.assert_error("out of range", self.client, "SETBIT", "b", LAST_BIT + 1, 1)
        self.assert_error("maximum allowed size", self.client, "APPEND", "b", "x")
        self.assertLess(sum(file.stat().st_size for file in self.server.dir.iterdir()), 100_000)
        self.restart()
        self.assertEqual(self.client("STRLEN", "b"), 512 << 20)
        self.assertEqual(self.client("BITCOUNT", "b"), 33)
        self.assertEqual(self.client("BITPOS", "b", 1, -1000), LAST_BIT)
        self.assertLess(int(self.client.info("memory")["used_memory_rss"]), 256 << 20)

    def test_bit_commands_agree_with_a_model(self):
        rng = random.Random(3)
        first, second = rng.randbytes(9000), rng.randbytes(5000)
        self.client("MSET", "a", first, "b", second)
        bits = "".join(f"{byte:08b}" for byte in first)
        for _ in range(200):
            start, end = sorted(rng.sample(range(len(bits)), 2))
            span = [start, end, "BIT"]
            self.assertEqual(self.client("BITCOUNT", "a", *span), bits.count("1", start, end + 1))
            self.assertEqual(self.client("BITPOS", "a", 0, *span), bits.find("0", start, end + 1))
        a, b = (int.from_bytes(part.ljust(9000, b"\0"), "big") for part in (first, second))
        for operation, result in [("AND", a & b), ("OR", a | b), ("XOR", a ^ b), ("DIFF", a & ~b)]:
            self.client("BITOP", operation, "out", "a", "b")
            self.assertEqual(self.client("GET", "out"), result.to_bytes(9000, "big"), operation)

    def test_bitop_refuses_to_read_one_large_key_without_end(self):
        self.client("SETBIT", "a", 2**27, 1)
        self.assert_error("exceed 16 GiB", self.client, "BITOP", "OR", "out", *["a"] * 2000)
        self.assertEqual(self.client("EXISTS", "out"), 0)

    def test_hscan_returns_every_lasting_field_while_the_hash_grows(self):
        lasting = {b"f%d" % i for i in range(1000)}
        self.client.pipeline(["HSET", "h", field, 1] for field in lasting)
        cursor, seen = None, set()
        while cursor != b"0":
            cursor, fields = self.client("HSCAN", "h", cursor or 0, "COUNT", 50, "NOVALUES")
            seen.update(fields)
            self.client.pipeline(["HSET", "h", b"%s-%d" % (cursor, i), 1] for i in range(20))
        self.assertLessEqual(lasting, seen)

    def test_string_and_hash_writes_leave_a_filter_alone(self):
        self.client("BF.ADD", "f", "item")
        commands = [["SETBIT", "f", 0, 1], ["APPEND", "f", 1], ["INCR", "f"], ["HSET", "f", 1, 1]]
        for reply in self.client.pipeline([*commands, ["GETDEL", "f"], ["SET", "f", 1, "GET"]]):
            self.assertIsInstance(reply, ReplyError)
            self.assertIn("WRONGTYPE", str(reply))
        self.assertEqual(self.client("BF.EXISTS", "f", "item"), 1)
