"""DUMP, RESTORE, SCANDUMP and LOADCHUNK: our own format, partial loads and bad input."""

import struct

from dumps import (
    BLOOM_ID,
    CUCKOO_ID,
    LIST_VALUE,
    SAMPLES,
    THEIR_LAYOUT,
    contents,
    length,
    load_chunks,
    module_value,
    payload,
    read_chunks,
    scan_dump,
    string,
    text_value,
)
from filter_support import exclude
from harness import DATA, ReplyError, ServerTest

FIXTURES = DATA / "dumps"
ITEMS = [f"item:{n}" for n in range(300)]
STRANGERS = [f"stranger:{n}" for n in range(2000)]
TEN_YEARS = 10 * 365 * 86400
# The prefix, and what follows the key in RESERVE. All of them grow to take ITEMS.
KINDS = {
    "bloom": ("BF", 0.05, 50),
    "window": ("BF", 0.05, 50, "WINDOW", TEN_YEARS),
    "counting": ("CBF", 0.05, 50),
    "cuckoo": ("CF", 50, "ERROR", 0.05),
}


def fill(client, name):
    prefix, *sizing = KINDS[name]
    client(f"{prefix}.RESERVE", name, *sizing)
    client.pipeline((f"{prefix}.ADD", name, item) for item in ITEMS + ITEMS[:1] * 2)
    return prefix


def observe(client, prefix, key):
    return client(f"{prefix}.INFO", key), client(f"{prefix}.MEXISTS", key, *ITEMS, *STRANGERS)


class NativeFormat(ServerTest):
    def setUp(self):
        self.client = self.connect(self.start())

    def test_every_kind_round_trips_and_carries_on_alike(self):
        client, other = self.client, self.connect(self.start("--filter-seed", 99))
        for name in KINDS:
            with self.subTest(name):
                prefix = fill(client, name)
                load_chunks(other, prefix, f"{name}:chunks", scan_dump(client, prefix, name))
                other("RESTORE", f"{name}:payload", 0, client("DUMP", name))
                seen = []
                for at, key in (
                    (client, name),
                    (other, f"{name}:chunks"),
                    (other, f"{name}:payload"),
                ):
                    before = observe(at, prefix, key)
                    added = at.pipeline((f"{prefix}.ADD", key, item) for item in STRANGERS[:400])
                    seen.append((before, added, observe(at, prefix, key)))
                self.assertEqual(seen[1:], [seen[0]] * 2)
                self.assertTrue(all(seen[0][0][1][: len(ITEMS)]))

    def test_empty_filters_and_exclusions_travel(self):
        client = self.client
        for name, (prefix, *sizing) in KINDS.items():
            client(f"{prefix}.RESERVE", "empty", *sizing)
            load_chunks(client, prefix, "copy", scan_dump(client, prefix, "empty"))
            self.assertEqual(
                observe(client, prefix, "copy"), observe(client, prefix, "empty"), name
            )
            client("FLUSHALL")
        fill(client, "bloom")
        stranger = STRANGERS[client("BF.MEXISTS", "bloom", *STRANGERS).index(1)]
        exclude(client, "bloom", stranger)
        load_chunks(client, "BF", "copy", scan_dump(client, "BF", "bloom"))
        self.assertEqual(client("BF.MEXISTS", "copy", stranger, ITEMS[0]), [0, 1])

    def test_version_1_keeps_opening(self):
        client = self.client
        for name, (prefix, *_) in KINDS.items():
            with self.subTest(name):
                client("FLUSHALL")
                load_chunks(client, prefix, "a", read_chunks(FIXTURES / f"{name}-1.scandump"))
                client("RESTORE", "b", 0, (FIXTURES / f"{name}-1.dump").read_bytes())
                self.assertEqual(observe(client, prefix, "a"), observe(client, prefix, "b"))
                self.assertLess(sum(client(f"{prefix}.MEXISTS", "a", *STRANGERS)), 150)
                if name != "window":  # Its items go with time.
                    self.assertTrue(all(client(f"{prefix}.MEXISTS", "a", *ITEMS)))
                if prefix != "BF":
                    self.assertEqual(client(f"{prefix}.COUNT", "a", ITEMS[0]), 3)

    def test_strings_and_hashes_round_trip_with_restores_options(self):
        client = self.client
        client("SET", "s", b"\0\xff\r\n" * 5000)
        client("HSET", "h", "a", 1, "", b"\0")
        for key in "s", "h":
            client("RESTORE", f"{key}2", 4102444800000, client("DUMP", key), "ABSTTL")
        held = contents(client)
        for key in b"s", b"h":
            self.assertEqual(held[0, key + b"2"][1:], (4102444800000, held[0, key][2]))
        dump = client("DUMP", "s")
        self.assert_error("BUSYKEY", client, "RESTORE", "h", 0, dump)
        client("RESTORE", "h", 1, dump, "REPLACE", "ABSTTL")
        self.assertIsNone(client("DUMP", "h"))


class PartialLoads(ServerTest):
    def assert_refuses(self, client, prefix, key):
        commands = [("EXISTS", "x"), ("MEXISTS", "x", "y"), ("ADD", "x"), ("SCANDUMP", 0)]
        commands += [("COUNT", "x"), ("DEL", "x")] if prefix != "BF" else []
        for name, *arguments in commands:
            self.assert_error("partly loaded", client, f"{prefix}.{name}", key, *arguments)
        self.assert_error("partly loaded", client, "DUMP", key)

    def test_a_partial_filter_answers_errors_until_its_last_chunk(self):
        server = self.start()
        client = self.connect(server)
        dumps = {}
        for name in KINDS:
            prefix = fill(client, name)
            dumps[f"{name}:copy"] = prefix, scan_dump(client, prefix, name)
        dumps["their bloom"] = "BF", read_chunks(SAMPLES / "bloom-grown.scandump")
        dumps["their cuckoo"] = "CF", read_chunks(SAMPLES / "cuckoo-grown.scandump")
        for key, (prefix, chunks) in dumps.items():
            load_chunks(client, prefix, key, chunks[:-1])
            client("COPY", key, f"{key}:twin")
            self.assert_refuses(client, prefix, f"{key}:twin")
        for end in server.kill, server.stop:  # Through the log, then through a snapshot.
            end()
            client = self.connect(server.start())
            for key, (prefix, _) in dumps.items():
                self.assert_refuses(client, prefix, key)
        for key, (prefix, chunks) in dumps.items():
            load_chunks(client, prefix, key, chunks[-1:])
        server.kill()
        client = self.connect(server.start())
        for key, (prefix, _) in dumps.items():
            self.assertEqual(client(f"{prefix}.MEXISTS", key, *ITEMS[1:7]), [1] * 6, key)

    def test_a_large_filter_takes_adds_while_it_is_dumped(self):
        server = self.start()
        client = self.connect(server)
        client("BF.RESERVE", "large", 0.0001, 4_000_000)
        client("BF.MADD", "large", *ITEMS)
        chunks, iterator = [], 0
        while (pair := client("BF.SCANDUMP", "large", iterator))[0] != 0:
            chunks.append(pair)
            iterator = pair[0]
            client("BF.MADD", "large", *(f"{iterator}:{n}" for n in range(100)))
        self.assertGreater(len(chunks), 2)
        load_chunks(client, "BF", "copy", chunks)
        before = observe(client, "BF", "copy")
        server.kill()
        self.assertEqual(observe(self.connect(server.start()), "BF", "copy"), before)
        self.assertTrue(all(before[1][: len(ITEMS)]))

    def test_a_client_that_repeats_its_calls_leaves_a_pooled_dump_unharmed(self):
        server = self.start()
        pool, other = [self.connect(server) for _ in range(3)], self.connect(server)
        for layout in "native", "redisbloom":
            other("CONFIG", "SET", "filter-layout", layout)
            other("BF.MADD", layout, *range(2000))
            whole, chunks, iterator = scan_dump(other, "BF", layout), [], 0
            for turn in range(len(whole) + 1):
                for _ in range(3):
                    other("BF.SCANDUMP", layout, iterator)
                other("BF.SCANDUMP", layout, whole[-1][0])
                iterator, data = pool[turn % 3]("BF.SCANDUMP", layout, iterator)
                chunks.append((iterator, data))
            self.assertEqual(chunks, [*map(tuple, whole), (0, b"")])

    def test_a_dump_fails_if_its_key_is_replaced(self):
        client = self.connect(self.start())
        for name in "bloom-grown", "cuckoo-grown":
            prefix = "BF" if name.startswith("bloom") else "CF"
            load_chunks(client, prefix, name, read_chunks(SAMPLES / f"{name}.scandump"))
            client("COPY", name, "other")
            iterator = client(f"{prefix}.SCANDUMP", name, client(f"{prefix}.SCANDUMP", name, 0)[0])
            client("RENAME", "other", name)
            self.assert_error("start again", client, f"{prefix}.SCANDUMP", name, iterator[0])

    def test_a_spoiled_dump_cannot_go_on_inside_a_later_one(self):
        server = self.start("--filter-layout", "redisbloom")
        slow, other = self.connect(server), self.connect(server)
        other("BF.MADD", "key", *range(250))
        other("BF.MADD", "reversed", *reversed(range(250)))
        iterator = slow("BF.SCANDUMP", "key", slow("BF.SCANDUMP", "key", 0)[0])[0]
        # Repeated calls make it seem that the slow dump has ended too.
        last = scan_dump(other, "BF", "key")[-1][0]
        other("BF.SCANDUMP", "key", iterator)
        other("BF.SCANDUMP", "key", last)
        other("RENAME", "reversed", "key")
        self.assertEqual(
            other("BF.SCANDUMP", "key", other("BF.SCANDUMP", "key", 0)[0])[0], iterator
        )
        self.assert_error("start again", slow, "BF.SCANDUMP", "key", iterator)
        self.assertEqual(other("BF.SCANDUMP", "key", iterator)[0], last)

    def test_a_dump_fails_if_its_database_is_swapped(self):
        server = self.start("--filter-layout", "redisbloom")
        slow, other = self.connect(server), self.connect(server)
        for db, items in (1, reversed(range(250))), (0, range(250)):
            other("SELECT", db)
            other("BF.MADD", "key", *items)
        iterator = slow("BF.SCANDUMP", "key", slow("BF.SCANDUMP", "key", 0)[0])[0]
        other("SWAPDB", 0, 1)
        self.assert_error("unfinished dump", other, "BF.SCANDUMP", "key", 0)
        self.assert_error("start again", slow, "BF.SCANDUMP", "key", iterator)


def bloom_header(size, *, bits=None, probes=8, flags=5, layers=1):
    layer = struct.pack("<QQQddIQB", size, bits or size * 8, 0, 0.005, 11.0277, probes, 10, 0)
    return struct.pack("<QIII", 0, layers, flags, 2) + layer


def cuckoo_header(buckets, *, tables=1, width=2, expansion=1):
    return struct.pack("<QQQQHHH", 1, buckets, 0, tables, width, 20, expansion)


class RareFilters(ServerTest):
    def test_one_with_32_bit_hashing_says_so(self):
        client = self.connect(self.start())
        for flags, width in (1, 32), (5, 64):
            load_chunks(client, "BF", flags, [(1, bloom_header(16, flags=flags)), (17, bytes(16))])
            self.assertIn(b"hashwidth:%d " % width, client("BF.DEBUG", flags)[1])

    def test_one_whose_next_error_rate_would_be_zero_answers_for_every_item(self):
        client = self.connect(self.start(*THEIR_LAYOUT))
        client("BF.RESERVE", "b", 1e-320, 1, "EXPANSION", 1)
        *_, refused, held = client("BF.MADD", "b", *range(99), 0)
        self.assertEqual((str(refused), held), ("ERR problem inserting into filter", 0))


class BadDumps(ServerTest):
    def setUp(self):
        self.client = client = self.connect(self.start("--maxmemory", "200mb"))
        for name in KINDS:
            fill(client, name)
        load_chunks(client, "BF", "theirs", read_chunks(SAMPLES / "bloom-single.scandump"))
        self.before = contents(client)

    def tearDown(self):
        self.assertEqual(contents(self.client), self.before)

    def test_headers(self):
        native = scan_dump(self.client, "BF", "bloom")[0][1]
        cases = [
            ("BF", b"", "bad data"),
            ("BF", bloom_header(16)[:-1], "bad data"),
            ("BF", bloom_header(16) + b"\0", "bad data"),
            ("BF", bloom_header(16, bits=1 << 40), "bad data"),
            ("BF", bloom_header(16, probes=9), "bad data"),
            ("BF", bloom_header(16, flags=16), "bad data"),
            ("BF", bloom_header(16, layers=2**32 - 1), "bad data"),
            ("BF", bloom_header(1 << 40), "OOM"),
            ("BF", native[:-1] + bytes([native[-1] ^ 1]), "bad data"),
            ("CF", native, "another kind"),
            ("CBF", bloom_header(16), "bad data"),
            ("CF", cuckoo_header(4)[:-1], "Invalid header"),
            ("CF", cuckoo_header(3), "Couldn't create"),
            ("CF", cuckoo_header(4, width=0), "Couldn't create"),
            ("CF", cuckoo_header(4, tables=2, expansion=0), "Couldn't create"),
            ("CF", cuckoo_header(4, tables=1 << 40), "Couldn't create"),
            ("CF", cuckoo_header(4, tables=129, width=255), "Couldn't create"),
            ("CF", cuckoo_header(1 << 40), "OOM"),
        ]
        for number, (prefix, header, error) in enumerate(cases):
            with self.subTest(number):
                self.assert_error(error, self.client, f"{prefix}.LOADCHUNK", "new", 1, header)
        self.client("BF.LOADCHUNK", "new", 1, bloom_header(16))
        self.client("CF.LOADCHUNK", "newer", 1, cuckoo_header(4))
        self.client("DEL", "new", "newer")

    def test_chunks_never_overwrite_a_whole_filter(self):
        client = self.client
        self.assert_error("would overwrite", client, "BF.LOADCHUNK", "theirs", 1001, bytes(1000))
        self.assert_error("invalid offset", client, "BF.LOADCHUNK", "theirs", 10**9, b"x")
        stray = scan_dump(client, "BF", "window")[1]
        self.assert_error("would overwrite", client, "BF.LOADCHUNK", "bloom", *stray)
        header, part = scan_dump(client, "BF", "bloom")
        client("BF.LOADCHUNK", "bloom", *part)
        client("BF.LOADCHUNK", "new", *header)
        self.assert_error("another dump", client, "BF.LOADCHUNK", "new", *stray)
        self.assert_error("bad data", client, "BF.LOADCHUNK", "new", part[0], part[1][:-1])
        self.assert_error("partly loaded", client, "BF.EXISTS", "new", "x")
        client("DEL", "new")

    def test_payloads(self):
        good = payload(text_value(b"x"))
        layer = (10, 0.005, 8, 11.0277, 128, 0)
        cases = [
            (b"", "checksum"),
            (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
            (payload(text_value(b"x"), version=15), "version"),
            (payload(text_value(b"x") + b"y"), "more data"),
            (payload(b"\0" + length(1 << 31)), "cut short"),
            (payload(b"\0\xc3\x02" + length(1 << 30) + b"\0x"), "impossible sizes"),
            (payload(b"\0\xc3\x02\x20\0x"), "damaged"),
            (payload(b"\x04" + length(1 << 60)), "cut short"),
            (payload(b"\x04\0"), "empty"),
            (payload(b"\x04\x02" + string(b"a") * 4), "twice"),
            (payload(b"\x10" + string(b"\x09\0\0\0\x01\0\x05\x01\xff")), "no value"),
            (payload(LIST_VALUE), "type list"),
            (payload(module_value(BLOOM_ID, 0, 1, 5, 2, *layer, bytes(8), 0)), "malformed"),
            (payload(module_value(BLOOM_ID, 0, 2, 5, 2, *layer, bytes(16), 0)), "malformed"),
            (payload(module_value(BLOOM_ID[:-1] + b"\x05", 0)), "too new"),
            (payload(module_value(CUCKOO_ID, 16385, 1, 0, 0, 2, 20, 1)), "too many tables"),
            (
                payload(module_value(CUCKOO_ID, 1, 1 << 40, 0, 0, 2, 20, 1, 1 << 40, b"")),
                "malformed",
            ),
        ]
        for number, (bad, error) in enumerate(cases):
            with self.subTest(number):
                self.assert_error(error, self.client, "RESTORE", "bloom", 0, bad, "REPLACE")

    def test_a_filter_of_very_many_tables_compacts_without_stalling(self):
        """Trying every older table for each fingerprint would take long."""
        client, tables, width = self.client, 32768, 1
        table = module_value(b"", 1, b"\7" * width)[1:-1]
        head = module_value(CUCKOO_ID, tables, 1, tables * width - width, 0, width, 20, 1)[:-1]
        empty = table.replace(b"\7", b"\0")
        client("RESTORE", "tall", 0, payload(head + empty + table * (tables - 1) + b"\0"))
        client("CF.COMPACT", "tall")
        self.assertIn(b"filters:%d " % (tables - 1), client("CF.DEBUG", "tall"))
        client("DEL", "tall")

    def test_a_filter_grows_no_deeper_than_a_dump_may_be(self):
        client = self.connect(
            self.start("--filter-layout", "redisbloom", "--cf-max-expansions", 999)
        )
        client("CF.RESERVE", "deep", 510, "BUCKETSIZE", 255)
        self.assertEqual(client("CF.INSERT", "deep", "ITEMS", *"a" * 66000)[-1], -1)
        self.assertIn(b"filters:128 ", client("CF.DEBUG", "deep"))
        client("RESTORE", "copy", 0, client("DUMP", "deep"))

    def test_every_cut_of_a_payload(self):
        self.client("HSET", "hash", "a", 1, "b", "text")
        self.client("CF.LOADCHUNK", "small", 1, cuckoo_header(4))
        self.client("CF.LOADCHUNK", "small", 9, b"12345678")
        bodies = [self.client("DUMP", key)[:-10] for key in ("hash", "small")]
        bodies.append(
            module_value(BLOOM_ID, 0, 1, 5, 2, 10, 0.005, 8, 11.0277, 128, 0, bytes(16), 0)
        )
        for body in bodies:
            cuts = (("RESTORE", "new", 0, payload(body[:n])) for n in range(len(body)))
            for reply in self.client.pipeline(cuts):
                self.assertIsInstance(reply, ReplyError)
            self.client("RESTORE", "new", 0, payload(body))
            self.client("DEL", "new")
        self.client("DEL", "hash", "small")
