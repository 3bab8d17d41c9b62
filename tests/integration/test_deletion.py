"""Cuckoo and counting filters in the real server, against an exact multiset."""

import random
from collections import Counter

from filter_support import fields
from harness import ReplyError, ServerTest


def reload_through_chunks(client, prefix, key):
    chunks, iterator = [], 0
    while (reply := client(f"{prefix}.SCANDUMP", key, iterator))[0]:
        chunks.append(reply)
        iterator = reply[0]
    client("DEL", key)
    for chunk in chunks:
        client(f"{prefix}.LOADCHUNK", key, *chunk)


class Model:
    def __init__(self, prefix, key, seed):
        self.prefix, self.key = prefix, key
        self.random = random.Random(seed)
        self.copies = Counter()

    def command(self, name, *args):
        return (f"{self.prefix}.{name}", self.key, *args)

    def draw_change(self, share_of_adds):
        item = f"item:{self.random.randrange(2500)}"
        if self.random.random() >= share_of_adds and self.copies[item]:
            self.copies[item] -= 1
            return self.command("DEL", item), 1
        if self.random.random() >= share_of_adds:
            return ("PING",), "PONG"
        if self.random.random() < 0.98:
            self.copies[item] += 1
            return self.command("ADD", item), 1
        items = [item] * self.random.choice([2, 20, 300]) + [f"other:{item}"]
        self.copies.update(items)
        many = ("INSERT", "ITEMS") if self.prefix == "CF" else ("MADD",)
        return self.command(*many, *items), [1] * len(items)


class DeletionTest(ServerTest):
    def assert_holds(self, client, model):
        items = list(+model.copies)
        self.assertEqual(client(*model.command("MEXISTS", *items)), [1] * len(items))
        counts = client.pipeline(model.command("COUNT", item) for item in items)
        most = 15 if model.prefix == "CBF" else float("inf")
        pairs = zip(items, counts, strict=True)
        self.assertEqual([item for item, n in pairs if n < min(model.copies[item], most)], [])
        info = fields(client(*model.command("INFO")))
        self.assertEqual(info["Number of items inserted"], model.copies.total())
        self.assertGreater(info["Number of filters"], 1)

    def test_random_runs_survive_dumps_copies_and_restarts(self):
        server = self.start("--cf-initial-size", 64)
        client = self.connect(server)
        client("CF.RESERVE", "loose-cuckoo", 10, "ERROR", 0.2)
        client("CBF.RESERVE", "loose-counting", 0.2, 10, "EXPANSION", 3)
        keys = {"cuckoo": "CF", "loose-cuckoo": "CF", "counting": "CBF", "loose-counting": "CBF"}
        models = [Model(prefix, key, seed) for seed, (key, prefix) in enumerate(keys.items())]
        phases = [(1, "kill"), (0.5, "chunks"), (0.1, "kill"), (0, "restore"), (0.8, "stop")]
        phases += [(0.5, "copy"), (0.2, "save"), (0.7, "kill")]
        for share_of_adds, event in phases:
            if event == "save":
                client("BGSAVE")
            for model in models:
                changes = [model.draw_change(share_of_adds) for _ in range(1500)]
                commands, replies = zip(*changes, strict=True)
                self.assertEqual(client.pipeline(commands), list(replies))
                self.pass_through(client, model, event)
            if event in ("kill", "stop", "save"):
                server.stop() if event == "stop" else server.kill()
                client = self.connect(server.start())
            for model in models:
                with self.subTest(event=event, key=model.key):
                    self.assert_holds(client, model)

    def pass_through(self, client, model, event):
        if model.prefix == "CF":
            client(*model.command("COMPACT"))
        if event == "chunks":
            reload_through_chunks(client, model.prefix, model.key)
        elif event == "restore":
            client("RESTORE", model.key, 0, client("DUMP", model.key), "REPLACE")
        elif event == "copy":
            client("COPY", model.key, "copy")
            client("RENAME", "copy", model.key)

    def test_a_reserved_cuckoo_filter_is_small_counts_and_echoes_its_hints(self):
        client = self.connect(self.start())
        client("CF.RESERVE", "k", 1000000, "BUCKETSIZE", 7, "MAXITERATIONS", 9, "EXPANSION", 4)
        before = fields(client("CF.INFO", "k"))
        self.assertLessEqual(before["Size"], 2500000)
        hints = [before[name] for name in ("Bucket size", "Max iterations", "Expansion rate")]
        self.assertEqual(hints, [7, 9, 4])
        client.pipeline([("CF.ADD", "k", "x")] * 100)
        self.assertEqual(client("CF.COUNT", "k", "x"), 100)
        self.assertEqual(fields(client("CF.INFO", "k"))["Size"], before["Size"])
        self.assertEqual(client("CF.ADDNX", "k", "x"), 0)
        self.assertAlmostEqual(client("MEMORY", "USAGE", "k"), before["Size"], delta=1000)

    def test_stats_estimate_the_rate_that_was_chosen(self):
        client = self.connect(self.start("--cf-error-rate", 0.01))
        client("CBF.RESERVE", "CBF", 0.01, 1000)
        client("CF.INSERT", "CF", "ITEMS", *range(20000))
        client("CBF.MADD", "CBF", *range(20000))
        for prefix in "CF", "CBF":
            measured = sum(client(f"{prefix}.MEXISTS", prefix, *range(20000, 120000))) / 100000
            stats = fields(client(f"{prefix}.STATS", prefix))
            self.assertEqual(float(stats["error_rate"]), 0.01)
            self.assertLessEqual(measured, 0.01)
            self.assertAlmostEqual(float(stats["estimated_error_rate"]) / measured, 1, delta=0.2)

    def test_filters_that_never_grow_refuse_and_change_nothing(self):
        client = self.connect(self.start())
        client("CF.RESERVE", "CF", 100, "EXPANSION", 0, "ERROR", 1e-6)
        client("CBF.RESERVE", "CBF", 1e-6, 100, "NONSCALING")
        for prefix in "CF", "CBF":
            self.assertEqual(
                client.pipeline((f"{prefix}.ADD", prefix, n) for n in range(100)), [1] * 100
            )
            before = client("DUMP", prefix)
            self.assert_error("ilter is full", client, f"{prefix}.ADD", prefix, "more")
            self.assertEqual(client("DUMP", prefix), before)
        self.assertEqual(client("CF.INSERT", "CF", "ITEMS", "more"), [-1])
        self.assertIsInstance(client("CBF.MADD", "CBF", "more")[0], ReplyError)

    def test_a_batch_stores_nothing_past_the_item_that_saturation_refuses(self):
        client = self.connect(self.start())
        client("CBF.RESERVE", "f", 1e-6, 100, "NONSCALING")
        client("CBF.ADD", "f", "kept")
        for n in range(1000):
            if isinstance(client("CBF.MADD", "f", *[n] * 20)[0], ReplyError):
                break
            client.pipeline([("CBF.DEL", "f", n)] * 20)
        before = client("DUMP", "f")
        [refusal] = client("CBF.MADD", "f", "new", "kept")
        self.assertIsInstance(refusal, ReplyError)
        self.assertEqual(client("DUMP", "f"), before)

    def test_empty_filters_can_be_dumped(self):
        client = self.connect(self.start())
        client("CF.RESERVE", "CF", 100)
        client("CBF.RESERVE", "CBF", 0.01, 100)
        for prefix in "CF", "CBF":
            before = client(f"{prefix}.INFO", prefix)
            reload_through_chunks(client, prefix, prefix)
            self.assertEqual(client(f"{prefix}.INFO", prefix), before)
            self.assertEqual(client(f"{prefix}.EXISTS", prefix, "x"), 0)
