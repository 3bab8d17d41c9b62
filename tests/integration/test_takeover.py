"""Starting on a folder that Redis or Valkey has left, and importing such folders."""

import json
import os
import shutil
import struct
import time

from dumps import (
    BLOOM_ID,
    CUCKOO_ID,
    LIST_VALUE,
    SAMPLES,
    THEIR_LAYOUT,
    contents,
    read_chunks,
    record,
    snapshot,
    string,
    text_value,
)
from harness import ReplyError, Server, ServerTest, encode
from redis_workloads import FAR_FUTURE_MS

FOLDERS = SAMPLES / "folders"
SAMPLE = {row["folder"]: row for row in json.loads((FOLDERS / "manifest.json").read_text())}
LOG = "appendonlydir/appendonly.aof"
LONG_AGO_S = 1_700_000_000


def commands(*lines):
    return b"".join(encode(*(line.split() if isinstance(line, str) else line)) for line in lines)


def note(name, value):
    return b"\xfa" + string(name.encode()) + string(str(value).encode())


def members(sample):
    numbers = range(sample["members"]["first"], sample["members"]["last"] + 1)
    return [f"{sample['members']['prefix']}{number}" for number in numbers]


class TakeoverTest(ServerTest):
    def server_on(self, files):
        """`files` is the name of a sample folder, or has the bytes of each path."""
        self.server = server = self.own(Server())
        if isinstance(files, str):
            shutil.copytree(FOLDERS / files, server.dir, dirs_exist_ok=True)
            return server
        for name, data in files.items():
            (server.dir / name).parent.mkdir(exist_ok=True)
            (server.dir / name).write_bytes(data)
        return server

    def start_on(self, files, *args):
        return self.connect(self.server_on(files).start(*args))

    def files(self):
        paths = (path for path in self.server.dir.rglob("*") if path.is_file())
        return {str(path.relative_to(self.server.dir)): path.read_bytes() for path in paths}

    def their_files(self):
        return {name: data for name, data in self.files().items() if "bloomery" not in name}

    def assert_refused(self, files, cause, *args):
        self.server_on(files)
        before = self.their_files()
        for _ in range(2):  # A failed start must not turn the next into an empty one.
            self.assertIn(cause, self.server.start_fails(*args))
        self.assertEqual(self.their_files(), before)

    def assert_holds(self, client, name):
        for sample in SAMPLE[name]["filters"]:
            found = client(f"{sample['family']}.MEXISTS", sample["key"], *members(sample))
            self.assertEqual(set(found), {1}, sample["key"])
        for bitmap in SAMPLE[name].get("bits", []):
            found = client.pipeline(("GETBIT", bitmap["key"], bit) for bit in bitmap["offsets"])
            self.assertEqual(set(found), {1}, bitmap["key"])


class RealFolders(TakeoverTest):
    def test_every_member_is_present_also_after_a_crash_and_their_files_are_untouched(self):
        for name in SAMPLE.keys() - {"redisbloom203-cf", "valkey-bloom", "redis88-mixed"}:
            with self.subTest(name):
                self.server_on(name)
                before = self.files()
                client = self.connect(self.server.start())
                self.assert_holds(client, name)
                self.assertEqual(client("EXISTS", "scratch"), 0)
                self.assertIn(f"Imported {self.server.dir}/", self.server.log())
                client("BF.ADD", "mine", "x")
                self.server.kill()
                client = self.connect(self.server.start())
                self.assert_holds(client, name)
                self.assertEqual(client("BF.EXISTS", "mine", "x"), 1)
                self.assertEqual(self.their_files(), before)
                self.assertEqual(self.server.log().count("Imported"), 1)
                self.server.stop()

    def test_other_types_stop_it_and_are_counted_unless_they_may_be_skipped(self):
        said = self.server_on("redis88-mixed").start_fails()
        counts = "stream=1", "list=1", "set=2", "zset=1", "array=1", "hash-with-field-expiry=2"
        for text in *counts, "--import-skip-unsupported yes":
            self.assertIn(text, said)
        self.server.start("--import-skip-unsupported", "yes")
        self.assert_holds(self.connect(self.server), "redis88-mixed")
        self.assertIn("skipped 1 of type stream", self.server.log())
        named = self.start("--import", FOLDERS / "redis88-mixed" / "dump.rdb")
        self.assert_holds(self.connect(named), "redis88-mixed")

    def test_a_filter_that_cannot_be_read_exactly_is_never_skipped(self):
        for name, key in ("redisbloom203-cf", "tokens"), ("valkey-bloom", "seen"):
            self.assert_refused(name, f"key '{key}'", "--import-skip-unsupported", "yes")
            self.assert_refused({}, f"key '{key}'", "--import", FOLDERS / name / "dump.rdb")

    def test_any_part_of_a_log_stands_for_all_of_it(self):
        folder = FOLDERS / "redis72-aof"
        parts = [f"{LOG}.{name}" for name in ("2.base.rdb", "2.incr.aof", "manifest")]
        for part in ".", "appendonlydir", *parts:
            with self.subTest(part):
                self.assert_holds(self.start_on({}, "--import", folder / part), "redis72-aof")
        single = FOLDERS / "redis62-aof-preamble" / "appendonly.aof"
        self.assert_holds(self.start_on({}, "--import", single), "redis62-aof-preamble")

    def test_it_does_not_start_empty_beside_files_under_names_that_it_was_not_given(self):
        for sample, usual, name, flag in (
            ("redis72-rdb", "dump.rdb", "dump-6379.rdb", "--dbfilename"),
            ("redis62-aof-plain", "appendonly.aof", "6379.aof", "--appendfilename"),
        ):
            self.assert_refused({name: (FOLDERS / sample / usual).read_bytes()}, f"{name} looks")
            self.assert_holds(self.connect(self.server.start(flag, name)), sample)

    def test_a_base_without_its_tail_is_refused_under_any_name(self):
        base = (FOLDERS / "redis72-aof" / f"{LOG}.2.base.rdb").read_bytes()
        self.assert_refused({"dump.rdb": base}, "only one part")
        self.assert_refused({f"{LOG}.2.base.rdb": base}, "not their manifest")
        self.server_on({"copy.rdb": base})
        self.assertIn("only one", self.server.start_fails("--import", self.server.dir / "copy.rdb"))
        self.server_on("redis72-aof")
        (self.server.dir / f"{LOG}.2.incr.aof").unlink()
        self.assertIn("incr.aof: No such file", self.server.start_fails())

    def test_imports_add_up_and_a_log_changes_only_its_own_keys(self):
        shards = [FOLDERS / f"cluster-shard-{number}" / "dump.rdb" for number in (1, 2)]
        server = self.server_on({"a log": commands("FLUSHALL", "BF.ADD other x", "DEL seen:0")})
        paths = [shards[0], server.dir / "a log", shards[1]]
        client = self.connect(server.start(*(word for p in paths for word in ("--import", p))))
        for number in 1, 2:
            self.assert_holds(client, f"cluster-shard-{number}")
        self.assertEqual(client("BF.EXISTS", "other", "x"), 1)
        self.assertIn("one shard of a cluster", server.log())
        for twice in shards[0], server.dir / "a log":
            self.assert_refused({}, "appears twice", "--import", twice, "--import", twice)

    def test_the_settings_name_their_files(self):
        log = {
            "logs/a b.manifest": b'file "a b.1" seq 1 type i\n',
            "logs/a b.1": commands("SET a 1"),
        }
        cases = [
            ({"my.rdb": snapshot(record(b"a", text_value(b"1")))}, "--dbfilename", "my.rdb"),
            ({"my.aof": commands("SET a 1")}, "--appendfilename", "my.aof"),
            (log, "--appenddirname", "logs"),
        ]
        for files, *args in cases:
            self.assertEqual(self.start_on(files, *args)("GET", "a"), b"1")


class OnlyOnce(TakeoverTest):
    def test_a_start_that_could_not_store_the_data_is_made_again(self):
        obstacle = self.server_on("redis72-rdb").dir / "bloomery.snapshot.tmp"
        obstacle.mkdir()
        self.assertIn("cannot save", self.server.start_fails())
        obstacle.rmdir()
        self.assert_holds(self.connect(self.server.start()), "redis72-rdb")

    def test_a_start_that_was_killed_at_any_moment_is_made_again(self):
        for files_written in range(1, 5):
            server = self.server_on("redis72-aof").spawn()
            ours = server.dir.glob
            while len(list(ours("bloomery*"))) < files_written and "Ready" not in server.log():
                self.assertIsNone(server.process.poll())
            server.kill()
            self.assert_holds(self.connect(server.start()), "redis72-aof")

    def test_files_of_ours_that_hold_no_key_do_not_hide_theirs(self):
        server = self.start()
        self.connect(server)("SAVE")
        server.stop()
        shutil.copy(FOLDERS / "redis72-rdb" / "dump.rdb", server.dir)
        self.assert_holds(self.connect(server.start()), "redis72-rdb")

    def test_their_keys_do_not_come_back_once_all_have_been_deleted(self):
        self.start_on("redis72-rdb")("FLUSHALL")
        self.server.kill()
        self.assertEqual(self.connect(self.server.start())("DBSIZE"), 0)

    def test_a_folder_that_redis_has_used_again_is_not_served_until_the_operator_chooses(self):
        def redis_adds(item):
            with open(self.server.dir / f"{LOG}.2.incr.aof", "ab") as log:
                log.write(commands(("BF.ADD", "seen", item)))

        self.server_on("redis72-aof").start().stop()
        (self.server.dir / "dump.rdb").unlink()
        self.server.start().stop()
        redis_adds("first")
        self.assertIn("since they were imported", self.server.start_fails())
        self.server.start("--import", self.server.dir, "--import-replace", "yes").stop()
        self.assertEqual(self.connect(self.server.start())("BF.EXISTS", "seen", "first"), 1)
        self.server.stop()
        redis_adds("second")
        self.assertIn("since they were imported", self.server.start_fails())
        (self.server.dir / "bloomery.imported").unlink()
        self.server.start().stop()
        redis_adds("third")
        self.assertEqual(self.connect(self.server.start())("BF.EXISTS", "seen", "first"), 1)


class SnapshotOrLog(TakeoverTest):
    """The folder has both. Every test's log has been modified just now, as after a copy."""

    def setUp(self):
        self.scratch = self.connect(self.start(*THEIR_LAYOUT))

    def snapshot_after(self, *lines, taken_s=LONG_AGO_S):
        self.scratch.pipeline([["FLUSHALL"], *(line.split() for line in lines)])
        keys = self.scratch("KEYS", "*")
        records = (record(key, self.scratch("DUMP", key)[:-10]) for key in keys)
        return snapshot(note("ctime", taken_s), *records)

    def folder(self, in_snapshot, in_log):
        return {"dump.rdb": self.snapshot_after(*in_snapshot), "appendonly.aof": commands(*in_log)}

    def test_a_log_that_has_gone_further_is_never_passed_over(self):
        files = self.folder(["BF.ADD b 1", "CF.ADD gone 1"], ["BF.MADD b 1 2"])
        self.assertEqual(self.start_on(files)("BF.MEXISTS", "b", 1, 2), [1, 1])
        self.assertIn("Passing over", self.server.log())
        self.assert_refused(files, "may be the current one", "--appendonly", "no")
        self.assert_holds(self.start_on("redis72-aof", "--appendonly", "no"), "redis72-aof")

    def test_a_log_that_was_last_written_before_the_snapshot_loses(self):
        self.server_on(self.folder(["BF.MADD b 1 2"], ["BF.ADD b 1"]))
        os.utime(self.server.dir / "appendonly.aof", (LONG_AGO_S - 1, LONG_AGO_S - 1))
        self.assertEqual(self.connect(self.server.start())("BF.MEXISTS", "b", 1, 2), [1, 1])

    def test_an_empty_snapshot_does_not_hide_an_earlier_log(self):
        empty = self.snapshot_after(taken_s=int(time.time()) + 1000)
        client = self.start_on({"dump.rdb": empty, "appendonly.aof": commands("BF.ADD b 1")})
        self.assertEqual(client("BF.EXISTS", "b", 1), 1)

    def test_a_snapshot_with_members_that_the_log_lacks_needs_the_settings_to_say(self):
        shared = ["BF.ADD b 1", "CF.ADD c 1", "SETBIT bits 1 1"]
        for later in "BF.ADD b 2", "CF.ADD c 2", "SETBIT bits 2 1", "BF.ADD new 2":
            with self.subTest(later):
                files = self.folder([*shared, later], shared)
                self.assert_refused(files, "may be the current one")
                client = self.start_on(files, "--appendonly", "no")
                self.assertEqual(contents(client), contents(self.scratch))

    def test_a_stock_redis_conf_says_so_too(self):
        server = self.server_on(self.folder(["BF.MADD b 1 2"], ["BF.ADD b 1"]))
        server.conf = server.home / "redis.conf"
        server.conf.write_text("appendonly no\nrdbcompression yes\n")
        self.assertEqual(self.connect(server.start())("BF.MEXISTS", "b", 1, 2), [1, 1])


class Logs(TakeoverTest):
    def log_folder(self, *files, manifest=None):
        names = [f"appendonly.aof.{n}.incr.aof" for n in range(1, len(files) + 1)]
        lines = (f"file {name} seq {n} type i\n" for n, name in enumerate(names, 1))
        parts = {f"appendonlydir/{name}": data for name, data in zip(names, files)}
        return parts | {f"{LOG}.manifest": (manifest or "".join(lines)).encode()}

    def test_a_torn_command_or_transaction_is_dropped_only_at_the_very_end(self):
        whole = b"#TS:1700000000\r\n" + commands("SELECT 1", "BF.ADD b 1")
        for torn in commands("BF.ADD c 1")[:-3], commands("MULTI", "BF.ADD c 1"):
            client = self.start_on(self.log_folder(whole, commands("SET a 1") + torn))
            self.assertEqual(list(contents(client)), [(0, b"a"), (1, b"b")])
            self.assertIn(f"last {len(torn)} bytes", self.server.log())
            self.assert_refused(self.log_folder(whole + torn, b""), "cut short")

    def test_damage_and_commands_that_cannot_be_followed_are_refused(self):
        for data, cause in [
            (commands("BF.ADD b 1") + bytes(64), "no command"),
            (commands("BF.ADD b 1", "EVAL script 0"), "EVAL"),
            (commands("BF.INSERT b SEED 1 TIGHTENING 0.5 ITEMS x"), "BF.INSERT 'b'"),
            (snapshot(note("valkey-ver", "8.1.0")) + commands("BF.ADD b 1"), "valkey-bloom"),
        ]:
            self.assert_refused({"appendonly.aof": data}, cause)

    def test_manifests(self):
        name = "appendonly.aof.{}.incr.aof".format
        files = commands("SET a 1"), commands("APPEND a 2"), commands("SET history 1")
        manifest = (
            f"# A remark\r\nseq 5 type i file {name(2)} startoffset 7\r\n"
            f"file {name(3)} seq 1 type h\r\nfile {name(1)} seq 9 type b\r\n"
        )
        client = self.start_on(self.log_folder(*files, manifest=manifest))
        self.assertEqual(client("MGET", "a", "history"), [b"12", None])
        for manifest, cause in [
            ("\n", "lists no file"),
            ("file ../dump.rdb seq 1 type b", "has a path"),
            (f"file {name(1)} seq 1 type b\nfile {name(2)} seq 2 type b", "second base"),
            (f"file {name(1)} seq 2 type i\nfile {name(2)} seq 2 type i", "do not rise"),
            (f"file {name(1)} seq 1 type x", "line 1"),
        ]:
            self.assert_refused(self.log_folder(*files, manifest=manifest), cause)

    def test_only_other_types_that_still_exist_stop_it(self):
        base = snapshot(record(b"list", LIST_VALUE), record(b"old", LIST_VALUE, expires_ms=5))
        gone = commands("DEL list", "SADD set x", "PEXPIREAT set 5", "BF.ADD b 1")
        self.assertEqual(self.start_on({"appendonly.aof": base + gone})("KEYS", "*"), [b"b"])
        kept = commands("XADD s 1-1 a b", "HSET h a 1", f"HPEXPIREAT h {FAR_FUTURE_MS} FIELDS 1 a")
        said = self.server_on({"appendonly.aof": base + kept}).start_fails()
        for count in "list=1", "stream=1", "hash-with-field-expiry=1":
            self.assertIn(count, said)

    def test_a_filter_without_all_its_chunks_is_refused_by_name(self):
        header, *chunks = read_chunks(SAMPLES / "cuckoo-grown.scandump")
        for loaded in [header], [header, *chunks[1:]]:
            log = commands(*(("CF.LOADCHUNK", "part", *chunk) for chunk in loaded))
            for more in b"", commands("CF.ADD part x"):
                self.assert_refused({"appendonly.aof": log + more}, "'part'")
        old_header = struct.pack("<4Q", 1, 64, 0, 1)
        self.assert_refused(
            {"appendonly.aof": commands(("CF.LOADCHUNK", "c", 1, old_header))}, "2.0"
        )

    def test_the_headers_that_early_versions_wrote(self):
        for prefix, name, module_id in ("BF", "bloom", BLOOM_ID), ("CF", "cuckoo", CUCKOO_ID):
            (_, header), *chunks = read_chunks(SAMPLES / f"{name}-grown.scandump")
            first = (0, header) if prefix == "BF" else (1, header + b"whatever")
            log = commands(*((f"{prefix}.LOADCHUNK", "f", *chunk) for chunk in [first, *chunks]))
            client = self.start_on({"appendonly.aof": log})
            client("RESTORE", "expected", 0, (SAMPLES / f"{name}-grown.dump").read_bytes())
            self.assertEqual(client("DUMP", "f"), client("DUMP", "expected"))
            self.assertEqual(client("DUMP", "f")[1:10], module_id)

    def test_a_filter_of_guessed_size_that_runs_out_of_room_never_says_absent(self):
        items = range(1000)
        files = {
            "appendonly.aof": snapshot(note("redis-ver", "8.0.0"), note("aof-preamble", 1))
            + commands(
                ("BF.INSERT", "first name", "NONSCALING", "ITEMS", 0),
                ("RENAME", "first name", "guessed"),
                ("BF.MADD", "guessed", *items),
                "BF.RESERVE sized 0.001 2 NONSCALING",
                "BF.MADD sized 1 2 3",
            )
        }
        client = self.start_on(files)
        answers = client.pipeline(("BF.EXISTS", "guessed", item) for item in items)
        self.assertNotIn(0, answers)
        self.assertTrue(any(isinstance(answer, ReplyError) for answer in answers))
        self.assertIn("Marking 'guessed'", self.server.log())
        self.assertEqual(client("BF.MEXISTS", "sized", 1, 2, 3), [1, 1, 0])
        client = self.start_on(files, "--bf-initial-size", 1000)
        self.assertEqual(set(client("BF.MEXISTS", "guessed", *items)), {1})

    def test_so_does_one_that_an_early_redisbloom_may_have_sized_in_another_way(self):
        log = commands(
            "BF.RESERVE over 0.01 1000 NONSCALING",
            ("BF.MADD", "over", *range(1100)),
            "BF.RESERVE within 0.001 1000 NONSCALING",
            "BF.ADD within 1",
        )
        client = self.start_on({"appendonly.aof": log})
        self.assertNotIn(0, client.pipeline(("BF.EXISTS", "over", item) for item in range(1100)))
        self.assertEqual(client("BF.MEXISTS", "within", 1, 2), [1, 0])

    def test_so_does_a_cuckoo_filter_made_from_settings_that_redisbloom_2_lacks(self):
        log = commands(("CF.INSERT", "f", "ITEMS", *range(1500)))
        wrong = "--migration-source-defaults", "cf-expansion-factor", 0
        client = self.start_on({"appendonly.aof": log}, *wrong)
        self.assertNotIn(0, client.pipeline(("CF.EXISTS", "f", item) for item in range(1500)))

    def test_a_filter_that_an_add_created_has_redisblooms_rate_unless_another_is_given(self):
        for args, ratio in ((), b"ratio:0.005"), (("--bf-error-rate", 0.001), b"ratio:0.0005"):
            client = self.start_on({"appendonly.aof": commands("BF.ADD b x")}, *args)
            self.assertTrue(client("BF.DEBUG", "b")[1].endswith(ratio))

    def test_a_bitmap_that_a_rewrite_stored_as_a_string_is_not_evicted(self):
        log = commands(("SET", "bits", b"\1" + bytes(99999)), f"PEXPIREAT bits {FAR_FUTURE_MS}")
        client = self.start_on({"appendonly.aof": log}, "--maxmemory-policy", "volatile-ttl")
        client("SET", "cached", "text", "PXAT", FAR_FUTURE_MS)
        client("CONFIG", "SET", "maxmemory", 1)
        client.pipeline([("SET", "more", 1)] * 3)
        self.assertEqual(client("KEYS", "*"), [b"bits"])
