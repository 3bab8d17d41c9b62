"""Following the servers that came before Redis 8, and Valkey. A mock plays what they sent."""

import json

from dumps import (
    LIST_VALUE,
    SAMPLES,
    contents,
    digests,
    module_value,
    payload,
    read_chunks,
    record,
    snapshot,
    text_value,
)
from harness import encode, wait_until
from mock_redis import STOCK_SETTINGS
from redis_workloads import FAR_FUTURE_MS
from test_migration import RECORDING, MigrationTest, stream_of

VALKEY_BLOOM_ID = bytes.fromhex("816e5a2899f96dac01")
MANY = range(5000)


def module_list(version, arguments=None):
    """As Redis 6 answers, or with `arguments` as Redis 7 does."""
    fields = encode("name", "bf", "ver")[4:] + b":%d\r\n" % version
    if arguments is not None:
        fields += encode("args")[4:] + encode(*arguments)
    other = encode("name", "search", "ver", 21005)
    return {"MODULE LIST": b"*2\r\n%s*%d\r\n%s" % (other, 4 if arguments is None else 6, fields)}


class SourceTest(MigrationTest):
    def assert_stops(self, cause, *lines):
        self.source.feed(stream_of(*lines))
        self.assertIn(cause, self.stop_cause())


class Recordings(SourceTest):
    def check(self, name):
        folder = RECORDING / name
        expected = json.loads((folder / "expected.json").read_text())
        client = self.follow(
            settings={},
            snapshot=(folder / "snapshot.rdb").read_bytes(),
            answers={key: text.encode("latin-1") for key, text in expected["answers"].items()},
        )
        self.source.feed((folder / "stream.resp").read_bytes())
        self.catch_up()
        self.assertEqual(digests(contents(client, exact_expiry=False)), expected["keys"])
        self.assertIn("stream=1", self.status()["migration_skipped_types"])
        return client

    def test_redis_6_which_shows_no_arguments(self):
        client = self.check("redis6-redisbloom2.2")
        self.assertIn(b"ratio:0.3", client("BF.DEBUG", "uncapped")[1])
        self.assertGreater(client("TTL", "relative"), 90_000_000)

    def test_redis_7_with_arguments_for_the_module(self):
        self.check("redis7-redisbloom2.6")

    def test_valkey_9_without_modules(self):
        self.check("valkey9")
        self.assertIn("hash-with-field-expiry=1", self.status()["migration_skipped_types"])
        self.assert_stops("had no RedisBloom", "BF.ADD b x")


class Versions(SourceTest):
    def test_limits_that_came_with_version_8_do_not_apply_before_it(self):
        capacity = 2**30 + 1
        client = self.follow(settings={}, answers=module_list(20612, []))
        self.catch_up(f"BF.RESERVE large 0.99 {capacity} NONSCALING", "BF.ADD large x")
        self.assertEqual(client("BF.INFO", "large", "CAPACITY"), [capacity])
        self.assertIn(b"ratio:0.99", client("BF.DEBUG", "large")[1])
        client = self.follow(settings=STOCK_SETTINGS)
        self.catch_up("BF.RESERVE capped 0.99 10 NONSCALING")
        self.assertIn(b"ratio:0.25", client("BF.DEBUG", "capped")[1])

    def test_versions_that_size_filters_otherwise_are_refused(self):
        info = b"# Modules\r\nmodule:name=bf,ver=20204,api=1\r\n"
        for answers in module_list(20204), {"INFO MODULES": encode(info)[4:]}:
            self.follow(settings={}, answers=answers)
            self.assertIn("version 2.2.4", self.stop_cause())
            self.assertEqual(self.source.full_syncs, 0)

    def test_a_cuckoo_load_whose_chunks_will_not_come_stops_it(self):
        header = read_chunks(SAMPLES / "cuckoo-plain.scandump")[0]
        self.follow(answers=module_list(80800, []))
        self.assert_stops("'c' in database 0: this version", ("CF.LOADCHUNK", "c", *header))

    def test_the_other_modules_of_redis_stack_are_passed_over(self):
        client = self.follow(settings={}, answers=module_list(20816, []))
        self.catch_up(
            "HSET user 1 a",
            "FT.CREATE index ON HASH PREFIX 1 user SCHEMA name TEXT",
            "JSON.SET document $ 1",
            "TS.ADD series 1 1",
            "TFUNCTION LOAD library",
            "BF.ADD b x",
        )
        self.assertEqual(sorted(client("KEYS", "*")), [b"b", b"user"])

    def test_valkey_bloom_stops_it_and_the_key_is_named(self):
        source = {"settings": {"bf.bloom-capacity": "100"}, "answers": module_list(10000, [])}
        theirs = module_value(VALKEY_BLOOM_ID, 1)
        for line in "BF.MADD seen 1 2", "BF.INSERT seen SEED x ITEMS 1", "BF.RESERVE seen 0.1 9":
            self.follow(**source)
            self.assert_stops("'seen' in database 0: the filter may be valkey-bloom's", line)
        self.follow(**source)
        self.assert_stops(
            "'seen' in database 0: valkey", ("RESTORE", "seen", 0, payload(theirs, 80))
        )
        self.follow(**source, snapshot=(SAMPLES / "folders/valkey-bloom/dump.rdb").read_bytes())
        self.assert_stops("key 'seen' in database 0, of type bloomfltr")


class FullFilters(SourceTest):
    def test_an_add_that_may_have_failed_only_here_stops_it(self):
        supplied = ("--migration-source-defaults", "bf-initial-size", 100)
        cases = [
            (supplied, {"settings": None}, "BF.INSERT k NONSCALING ITEMS"),
            ((), {"settings": {}, "answers": module_list(20218)}, "BF.INSERT k NONSCALING ITEMS"),
            ((*supplied, "cf-expansion-factor", 0), {"settings": None}, "CF.INSERT k ITEMS"),
            (
                (*supplied, "cf-expansion-factor", 0),
                {"settings": {}, "answers": module_list(20218)},
                "CF.INSERT k ITEMS",
            ),
        ]
        for args, source, command in cases:
            with self.subTest(command):
                self.follow(*args, **source)
                self.assert_stops(
                    "'k' in database 0: the filter is full", (*command.split(), *MANY)
                )

    def test_one_that_failed_there_too_does_not(self):
        self.follow(settings={}, answers=module_list(20612, ["INITIAL_SIZE", 30]))
        self.catch_up(("BF.INSERT", "k", "NONSCALING", "ITEMS", *MANY))
        self.assertEqual(self.client("BF.CARD", "k"), 30)

        held = record(b"held", self.client("DUMP", "k")[:-10])
        self.follow(settings={}, answers=module_list(20218), snapshot=snapshot(held))
        self.catch_up(
            ("BF.MADD", "held", *MANY),
            "BF.INSERT sized NONSCALING ITEMS 0",
            "DEL sized",
            ("BF.INSERT", "sized", "CAPACITY", 9, "ERROR", 0.01, "NONSCALING", "ITEMS", *MANY),
        )
        self.assertEqual([self.client("BF.CARD", key) for key in ("held", "sized")], [30, 9])

    def test_no_read_is_answered_before_the_settings_behind_a_full_filter_are_confirmed(self):
        client = self.follow()
        self.catch_up()
        self.source.settings = None  # They may have changed, and it does not say.
        self.catch_up("BF.INSERT k NONSCALING ITEMS 0")
        self.assertEqual(client("BF.EXISTS", "k", 0), 1)
        self.catch_up(("BF.MADD", "k", *MANY))
        self.assert_error("not confirmed", client, "BF.EXISTS", "k", MANY[-1])
        self.source.settings = STOCK_SETTINGS
        wait_until(lambda: client.pipeline([("BF.CARD", "k")]) == [100])

    def test_a_mistyped_name_among_the_supplied_settings_is_an_error(self):
        self.follow("--migration-source-defaults", "bf-initial-sise", 9, settings=None)
        self.assertIn("no setting 'bf-initial-sise'", self.stop_cause())


class OtherCommands(SourceTest):
    def test_a_hash_is_skipped_from_when_a_field_gets_an_expiry_until_it_is_replaced(self):
        client = self.follow()
        self.catch_up(
            *(f"HSET {key} a 1" for key in ("one", "two", "three")),
            f"HPEXPIREAT one {FAR_FUTURE_MS} FIELDS 1 a",
            f"HSETEX two PXAT {FAR_FUTURE_MS} FIELDS 1 b 1",
            "RENAME two moved",
            *(f"HINCRBY {key} c 1" for key in ("one", "moved", "three")),
        )
        self.assertEqual(client("KEYS", "*"), [b"three"])
        self.assertEqual(self.status()["migration_skipped_types"], "hash-with-field-expiry=2")
        self.catch_up("DEL one", "HSET one d 1")
        self.assertEqual(client("HGETALL", "one"), [b"d", b"1"])

    def test_swapdb_takes_the_skipped_keys_along(self):
        keys = record(b"text", text_value(b"1")), record(b"list", LIST_VALUE, FAR_FUTURE_MS)
        client = self.follow(snapshot=snapshot(*keys))
        self.catch_up("SWAPDB 0 1", "SET list 1 KEEPTTL")
        self.assertEqual(list(contents(client)), [(0, b"list"), (1, b"text")])
        self.assert_stops("expiry of a key that was skipped", "SELECT 1", "SET list 1 KEEPTTL")

    def test_a_source_that_is_not_ready_is_asked_again(self):
        self.follow(settings={}, answers={"MODULE LIST": b"-LOADING not yet\r\n"})
        wait_until(
            lambda: "LOADING" in self.client.info("replication").get("master_link_error", "")
        )
        self.source.answers = module_list(20218)
        self.catch_up("BF.ADD b x")
        self.assertEqual(self.client("BF.EXISTS", "b", "x"), 1)
