"""Filters that RedisBloom wrote answer here exactly as their manifest says."""

from dumps import (
    FOOTER_SIZE,
    MANIFEST,
    SAMPLES,
    THEIR_LAYOUT,
    load_chunks,
    payload,
    read_chunks,
    scan_dump,
)
from harness import Server, ServerTest

PROBES = MANIFEST["probes"]


def prefix_of(sample):
    return {"bloom": "BF", "cuckoo": "CF"}[sample["type"]]


def numbers(span):
    return range(span["first"], span["last"] + 1, span.get("step", 1)) if span else range(0)


def items(sample, span):
    return [f"{sample['added']['prefix']}{n}" for n in numbers(span)]


class Samples(ServerTest):
    def positives(self, client, sample, span):
        names = [f"{span['prefix']}{n}" for n in numbers(span)]
        answers = client(f"{prefix_of(sample)}.MEXISTS", sample["key"], *names)
        return {n for n, answer in zip(numbers(span), answers) if answer}

    def check(self, client):
        for sample in MANIFEST["filters"]:
            with self.subTest(sample["key"]):
                prefix, key, added = prefix_of(sample), sample["key"], sample["added"]
                info = client(f"{prefix}.INFO", key)
                self.assertEqual(dict(zip(info[::2], info[1::2])), sample["info"])
                self.assertEqual(
                    self.positives(client, sample, PROBES), set(sample["positive_probes"])
                )
                gone = set(numbers(sample["deleted"])) - set(sample["deleted_still_positive"])
                self.assertEqual(self.positives(client, sample, added), set(numbers(added)) - gone)
                self.assertEqual(
                    scan_dump(client, prefix, key), read_chunks(SAMPLES / sample["scandump"])
                )

    def test_loadchunk_and_a_crash(self):
        server = self.start()
        client = self.connect(server)
        for sample in MANIFEST["filters"]:
            header, *body = read_chunks(SAMPLES / sample["scandump"])
            load_chunks(client, prefix_of(sample), sample["key"], [header, *reversed(body)])
        server.kill()
        self.check(self.connect(server.start()))

    def test_restore_of_theirs_and_then_of_ours(self):
        client = self.connect(self.start())
        for sample in MANIFEST["filters"]:
            key = sample["key"]
            client("RESTORE", key, 0, (SAMPLES / sample["dump"]).read_bytes())
            client("RESTORE", key, 0, client("DUMP", key), "REPLACE")
        self.check(client)

    def test_import_and_a_restart(self):
        server = self.start()
        server.stop()
        server.start("--import", SAMPLES / MANIFEST["rdb"]).kill()
        self.check(self.connect(server.start()))

    def test_the_same_commands_make_the_same_bytes_even_if_moved_halfway(self):
        theirs, ours = self.connect(self.start(*THEIR_LAYOUT)), self.connect(self.start())
        for sample in MANIFEST["filters"]:
            prefix, key = prefix_of(sample), sample["key"]
            added = items(sample, sample["added"])
            theirs(*sample["create"])
            theirs(f"{prefix}.INSERT", key, "ITEMS", *added[:1000])
            load_chunks(ours, prefix, key, scan_dump(theirs, prefix, key))
            ours.pipeline((f"{prefix}.ADD", key, item) for item in added[1000:])
            ours.pipeline(("CF.DEL", key, item) for item in items(sample, sample["deleted"]))
        self.check(ours)

    def test_dump_gives_the_documented_payloads(self):
        client = self.connect(self.start(*THEIR_LAYOUT))
        client.pipeline(
            [
                ("SET", "s", "hello"),
                ("BF.RESERVE", "b", 0.01, 10),
                ("BF.ADD", "b", "a"),
                ("CF.RESERVE", "c", 8),
                ("CF.ADD", "c", "a"),
            ]
        )
        expected = {
            "s": "000568656c6c6f0e00112907093607347b",
            "b": "07813016e5a289bef804 0201020102050202 020a047b14ae47e17a743f"
            "020804e9862fb2350e2640 0240800200 051002040008001000200040008000000100"
            "020100 0e002a1a7c5e4d29bc46",
            "c": "07813016e5a289821404 0201020402010200 020202140201"
            "020405080000c4000000000000 0e004c47aad917edb17f",
        }
        for key, text in expected.items():
            theirs = bytes.fromhex(text)
            self.assertEqual(payload(theirs[:-FOOTER_SIZE], version=14), theirs)
            oldest_version = 6 if key == "s" else 8
            self.assertEqual(client("DUMP", key), payload(theirs[:-FOOTER_SIZE], oldest_version))

    def test_initial_sizes_that_the_layout_does_not_allow_are_refused(self):
        client = self.connect(self.start(*THEIR_LAYOUT))
        for name, least in ("bf-initial-size", 1), ("cf-initial-size", 4):
            limit = f"'{name}') - Value for `{name}` must be in the range [{least}, 1073741824]"
            self.assert_error(limit, client, "CONFIG", "SET", name, 5000000000)
        self.assertEqual(client.pipeline([("BF.ADD", "b", "x"), ("CF.ADD", "c", "x")]), [1, 1])
        client("CONFIG", "SET", "filter-layout", "native", "bf-initial-size", 2**30 + 1)
        self.assert_error("must be in", client, "CONFIG", "SET", "filter-layout", "redisbloom")
        said = self.own(Server(*THEIR_LAYOUT)).start_fails("--cf-initial-size", 2**30 + 1)
        self.assertIn("`cf-initial-size` must be in", said)
