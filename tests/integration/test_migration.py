"""Following a Redis primary, played by a mock. test_migration_peer.py uses a real one."""

import json
import random

from dumps import (
    LIST_VALUE,
    MANIFEST,
    PREVIEW_MODULE_VALUE,
    SAMPLES,
    contents,
    digests,
    payload,
    read_chunks,
    record,
    scan_dump,
    snapshot,
    string,
    text_value,
)
from harness import DATA, ServerTest, encode, wait_until
from mock_redis import STOCK_SETTINGS, MockRedis
from redis_workloads import FAR_FUTURE_MS

RECORDING = DATA / "migration"
GETACK = encode("REPLCONF", "GETACK", "*")
SOME_KEYS = snapshot(
    record(b"text", text_value(b"value")),
    record(b"list", LIST_VALUE),
    record(b"expiring list", LIST_VALUE, expires_ms=FAR_FUTURE_MS),
    record(b"visitors", text_value(b"HYLL\1" + bytes(13))),
)


def stream_of(*lines):
    return b"".join(encode(*(line.split() if isinstance(line, str) else line)) for line in lines)


class MigrationTest(ServerTest):
    def follow(self, *args, **options):
        self.source = self.own(MockRedis(**options))
        self.server = self.start("--replicaof", "127.0.0.1", self.source.port, *args)
        self.client = self.connect(self.server)
        return self.client

    def status(self):
        return self.client.info("migration")

    def catch_up(self, *lines):
        self.source.feed(stream_of(*lines) + GETACK)
        # Like Redis, a replica may leave the request itself out of its answer.
        wanted = self.source.offset - len(GETACK)

        def is_done():
            self.assertNotIn("migration_error", self.status())
            return self.source.acknowledged >= wanted

        wait_until(is_done, "the stream to be applied")

    def checked(self):
        return int(self.client.info("replication")["slave_checked_offset"])

    def stop_cause(self):
        return wait_until(lambda: self.status().get("migration_error"), "the migration to stop")


class Following(MigrationTest):
    def test_a_recorded_stream_in_pieces_and_over_broken_links(self):
        expected = json.loads((RECORDING / "expected.json").read_text())
        stream = (RECORDING / "stream.resp").read_bytes()
        client = self.follow(
            *("--bf-error-rate", 0.2, "--cf-max-expansions", 1, "--filter-strict", "yes"),
            snapshot=(RECORDING / "snapshot.rdb").read_bytes(),
            settings=expected["settings"],
        )
        self.catch_up()
        rng, at = random.Random(1), 0
        breaks = [len(stream) // 3, stream.index(b"MULTI") + 40]
        while at < len(stream):
            end = min([at + rng.randrange(1, 400), *(cut for cut in breaks if cut > at)])
            self.source.feed(stream[at:end])
            at = end
            if at in breaks:
                self.source.drop_link()
                wait_until(lambda: self.source.link, "the link to come back")
        self.catch_up()
        self.assertEqual((self.source.full_syncs, self.source.resumes), (1, 2))
        self.assertEqual(digests(contents(client)), expected["keys"])

        client("REPLICAOF", "NO", "ONE")
        self.assertEqual(self.status()["migration_status"], "none")
        client("SET", "after", "the move")
        held = contents(client)
        self.server.kill()
        self.server.args = []
        self.assertEqual(contents(self.connect(self.server.start())), held)

    def test_streamed_filters_take_the_sources_layout_and_defaults(self):
        settings = STOCK_SETTINGS | {"bf-initial-size": "5000", "cf-max-expansions": "2"}
        client = self.follow(settings=settings)
        sample = next(s for s in MANIFEST["filters"] if s["key"] == "cuckoo-grown")
        added = sample["added"]
        self.catch_up(
            "BF.ADD auto x",
            sample["create"],
            # The limit is tested once a command, so this one goes past it.
            [
                "CF.INSERT",
                "cuckoo-grown",
                "ITEMS",
                *(f"item:{n}" for n in range(added["last"] + 1)),
            ],
            *(f"cf.del cuckoo-grown item:{n}" for n in range(0, 8996, 7)),
        )
        self.assertEqual(client("BF.INFO", "auto", "CAPACITY"), [5000])
        self.assertIn(b"ratio:0.005", client("BF.DEBUG", "auto")[1])
        self.assertEqual(
            scan_dump(client, "CF", "cuckoo-grown"), read_chunks(SAMPLES / sample["scandump"])
        )

    def test_adds_that_found_a_filter_full_do_not_break_the_link(self):
        client = self.follow()
        self.catch_up(
            "BF.RESERVE b 0.001 2 NONSCALING",
            "BF.MADD b 1 2 3 4",
            "BF.ADD b 5",
            "CF.RESERVE c 4 EXPANSION 0",
            "CF.INSERT c ITEMS a a a a a a",
            "CF.ADD c a",
            "BF.RESERVE tiny 1e-320 1 EXPANSION 1",
            ("BF.MADD", "tiny", *range(99)),
        )
        self.assertEqual(client("BF.CARD", "tiny"), 11)
        self.assertEqual(client("BF.MEXISTS", "b", 1, 2, 3, 5), [1, 1, 0, 0])

    def test_chunks_of_a_load_that_the_snapshot_cut_in_two(self):
        chunks = read_chunks(SAMPLES / "bloom-grown.scandump")
        client = self.follow()
        zeros = [(iterator, bytes(len(data))) for iterator, data in chunks[1:]]
        self.catch_up(
            *(("BF.LOADCHUNK", "b", *chunk) for chunk in [chunks[0], *zeros, *chunks[1:]])
        )
        self.assertEqual(scan_dump(client, "BF", "b"), chunks)

    def test_a_transaction_shows_only_when_it_is_whole(self):
        client = self.follow()
        self.catch_up()
        self.source.feed(stream_of("SET before 1", "MULTI", "SET a 1", "BF.ADD b x"))
        wait_until(lambda: client.info("keyspace"))
        self.assertIn("keys=1,", client.info("keyspace")["db0"])
        self.catch_up("EXEC")
        self.assertEqual(client("EXISTS", "a", "b"), 2)

    def test_a_read_waits_for_all_that_the_source_has_written(self):
        client = self.follow()
        self.catch_up()
        self.source.feed(stream_of("MULTI", "BF.ADD b x"))
        self.assert_error("LOADING", client, "BF.EXISTS", "b", "x")
        self.source.feed(stream_of("EXEC"))
        self.assertEqual(client("BF.EXISTS", "b", "x"), 1)

    def test_a_promotion_outlasts_a_restart_with_the_same_flags(self):
        client = self.follow()
        self.catch_up("BF.ADD b before")
        client("REPLICAOF", "NO", "ONE")
        client("BF.ADD", "b", "after")
        self.server.kill()
        client = self.connect(self.server.start())
        self.assertEqual(client("BF.MEXISTS", "b", "before", "after"), [1, 1])
        self.assertEqual((client("ROLE")[0], self.source.full_syncs), (b"master", 1))

    def test_a_source_that_comes_back_empty_is_refused_until_forced(self):
        client = self.follow()
        self.catch_up("BF.ADD b x")
        empty = self.own(MockRedis())
        self.server.stop()
        client = self.connect(self.server.start("--replicaof", "127.0.0.1", empty.port))
        wait_until(lambda: "LESSHISTORY" in client.info()["master_link_error"], "the refusal")
        self.assertIn("keys=1,", client.info("keyspace")["db0"])
        client("REPLICAOF", "127.0.0.1", empty.port, "FORCE")
        wait_until(lambda: client.info()["master_link_status"] == "up", "the sync")
        self.assertEqual(client("DBSIZE"), 0)

    def test_keys_expire_only_on_the_sources_word(self):
        client = self.follow(
            snapshot=snapshot(
                b"\xfa" + string(b"repl-stream-db") + b"\xc0\x02\xfe\x02",
                record(b"a", text_value(b"1"), expires_ms=5),
            )
        )
        self.catch_up(
            "SET b 1 PXAT 5",
            ("RESTORE", "c", 5, payload(text_value(b"1")), "ABSTTL"),
            "BF.ADD d x",
            "PEXPIREAT d 5",
            *(f"PERSIST {key}" for key in "abcd"),
        )
        self.assertEqual(
            {k: v[1] for k, v in contents(client).items()},
            {(2, key): -1 for key in (b"a", b"b", b"c", b"d")},
        )

    def test_other_types_are_skipped_and_counted_but_can_replace_our_keys(self):
        client = self.follow(snapshot=SOME_KEYS)
        self.catch_up(
            "MSET a 1 b 1 c 1 d 1 e 1",
            "RPUSH list text",
            "SADD set x",
            "SADD set y",
            "XADD events 1-1 a b",
            "PFADD visitors x",
            "SEARCH.SOMETHING index",
            "COPY set a REPLACE",
            "RENAME set b",
            "SORT list BY store STORE c",
            ("RESTORE", "d", 0, payload(LIST_VALUE), "REPLACE"),
            "ZUNIONSTORE e 1 b",
            "SET list string XX",
        )
        self.assertEqual(sorted(client("KEYS", "*")), [b"list", b"text"])
        self.assertEqual(
            self.status(),
            {
                "migration_status": "following",
                "migration_skipped_keys": "8",
                "migration_skipped_commands": "11",
                "migration_skipped_types": "list=4,hyperloglog=1,set=1,stream=1,zset=1",
            },
        )

    def test_new_defaults_on_the_source_bring_a_full_sync(self):
        client = self.follow()
        self.catch_up("BF.ADD b x")
        for syncs, size in (2, 777), (3, 888):
            self.source.settings = STOCK_SETTINGS | {"bf-initial-size": str(size)}
            if size == 888:
                self.source.drop_link()
            wait_until(lambda syncs=syncs: self.source.full_syncs == syncs)
            self.catch_up("PING")
            self.assertEqual(client("BF.INFO", "b", "CAPACITY"), [size])

    def test_a_copy_made_with_other_defaults_answers_nothing_until_it_is_replaced(self):
        client = self.follow()
        self.catch_up("BF.ADD b x")
        with self.source.lock:  # Holds back the next snapshot.
            self.source.settings = STOCK_SETTINGS | {"cf-bucket-size": "4"}
            wait_until(lambda: client.info("replication")["replica_copy"] == "none")
            self.assert_error("LOADING", client, "BF.EXISTS", "b", "x")

    def test_the_checked_offset_advances_only_while_the_source_tells_its_defaults(self):
        client = self.follow()
        self.catch_up("BF.ADD b x")
        wait_until(lambda: self.checked() == self.source.offset)
        self.source.settings = None
        self.catch_up("BF.ADD c x")
        self.assertLess(self.checked(), self.source.offset)
        client("CONFIG", "SET", "repl-timeout", 1)
        wait_until(lambda: self.source.feed(GETACK) or "migration_error" in self.status())
        self.assertIn("does not tell", self.stop_cause())

    def test_what_the_checked_offset_covers_survives_a_crash(self):
        server = self.start()
        self.client = client = self.connect(server)
        obstacle = server.dir / "bloomery.snapshot.tmp"
        obstacle.mkdir()
        source = self.own(MockRedis(snapshot=SOME_KEYS))
        source.feed(stream_of("BF.ADD b x"))
        client("REPLICAOF", "127.0.0.1", source.port)
        wait_until(lambda: client.info("replication")["slave_repl_offset"] == str(source.offset))
        asked = source.questions  # Each comes only when the one before has been answered.
        wait_until(lambda: source.questions > asked + 4)
        self.assertEqual(self.checked(), 0)
        obstacle.rmdir()
        wait_until(lambda: self.checked() == source.offset)
        client("REPLICAOF", "NO", "ONE")
        server.kill()
        self.assertEqual(self.connect(server.start())("EXISTS", "text", "b"), 2)

    def test_the_operator_can_supply_defaults_that_the_source_hides(self):
        client = self.follow(settings=None)
        self.assertIn("migration-source-defaults", self.stop_cause())
        self.assertEqual(self.source.full_syncs, 0)
        supplied = STOCK_SETTINGS | {"bf-initial-size": "321"}
        words = " ".join(word for pair in supplied.items() for word in pair)
        client("CONFIG", "SET", "migration-source-defaults", words)
        client("REPLICAOF", "127.0.0.1", self.source.port)
        self.catch_up("BF.ADD b x")
        self.assertEqual(client("BF.INFO", "b", "CAPACITY"), [321])


class Stopping(MigrationTest):
    def follow_anew(self, **options):
        self.client("REPLICAOF", "NO", "ONE")
        self.source = self.own(MockRedis(**options))
        self.client("REPLICAOF", "127.0.0.1", self.source.port)

    def test_a_write_that_cannot_be_applied_stops_it_by_name(self):
        self.client = self.connect(self.start("--maxmemory", "50mb"))
        cases = [
            (["SELECT 16"], "'databases' setting"),
            (["PFADD text x"], "PFADD 'text'"),
            (["OTHER.WRITE somewhere text"], "copied key 'text'"),
            (["BF.CLEAR text"], "BF.CLEAR"),
            (["CONFIG SET maxmemory 1"], "CONFIG"),
            (["APPEND visitors x"], "HyperLogLog"),
            ([("SET", "expiring list", 1, "KEEPTTL")], "expiry of a key that was skipped"),
            (["PEXPIREAT list 5", "RENAME list r", "SET r 1 KEEPTTL"], "SET 'r'"),
            ([("BF.ADD", "text", "x")], "another type"),
            (["INCR text"], "not an integer"),
            ([("CF.DEL", "two\r\nlines", "x")], r"'two\x0d\x0alines'"),
            (["BF.INSERT b N ITEMS x"], "BF.INSERT 'b'"),
            (["BF.RESERVE b 0.001 1000000000"], "not enough memory"),
            (
                ["CF.RESERVE c 510 BUCKETSIZE 255", "CF.INSERT c ITEMS" + " a" * 66000],
                "too many tables",
            ),
        ]
        for lines, cause in cases:
            with self.subTest(cause):
                self.follow_anew(snapshot=SOME_KEYS)
                self.source.feed(stream_of(*lines, "SET later 1"))
                self.assertIn(cause, self.stop_cause())
                self.assertEqual(self.status()["migration_status"], "stopped")
                self.assertEqual(self.client.info("replication")["master_link_status"], "down")
                self.assert_error("migration", self.client, "BF.EXISTS", "missing", "x")
                self.client("REPLICAOF", "NO", "ONE")
                self.assertEqual(self.client("EXISTS", "later"), 0)

    def test_nothing_is_evicted_to_make_room(self):
        self.follow("--maxmemory", "20mb", "--maxmemory-policy", "volatile-ttl")
        for key in range(30):
            self.source.feed(
                stream_of(f"SETBIT {key} 8000000 1", f"PEXPIREAT {key} {FAR_FUTURE_MS}")
            )
        self.assertIn("OOM", self.stop_cause())
        self.assertEqual(self.client.info("stats")["evicted_keys"], "0")

    def test_a_snapshot_that_cannot_be_read_leaves_the_earlier_data(self):
        server = self.start()
        self.client = self.connect(server)
        self.client("BF.ADD", "mine", "x")
        cases = [
            (snapshot(record(b"old", PREVIEW_MODULE_VALUE)), "'old' in database 0"),
            (SOME_KEYS.replace(b"value", b"valve"), "checksum"),
        ]
        for data, cause in cases:
            self.follow_anew(snapshot=data)
            self.assertIn(cause, self.stop_cause())
            wait_until(lambda cause=cause: cause in server.log())
        self.client("REPLICAOF", "NO", "ONE")
        self.assertEqual(self.client("KEYS", "*"), [b"mine"])
        self.assertEqual(list(server.dir.glob("migration*")), [])

    def test_a_malformed_stream_or_impossible_defaults(self):
        self.follow()
        self.source.feed(b"*2\r\n:1\r\n:2\r\n:3\r\n:4\r\n")
        self.assertIn("malformed", self.stop_cause())
        self.follow_anew(settings=STOCK_SETTINGS | {"cf-bucket-size": "0"})
        self.assertIn("cf-bucket-size cannot be '0'", self.stop_cause())
