"""Filters that may lack items. Each fixture holds "kept", and is marked as incomplete."""

from filter_support import fields
from harness import DATA, ReplyError
from tool_support import FAILED, ToolTest

PREFIXES = {
    "bloom": "BF",
    "their-bloom": "BF",
    "counting": "CBF",
    "cuckoo": "CF",
    "their-cuckoo": "CF",
}


class IncompleteTest(ToolTest):
    def setUp(self):
        super().setUp()
        self.serve()
        for key in PREFIXES:
            self.tool("import", key, DATA / "exports" / "incomplete" / f"{key}.filter")

    def crash(self):
        self.server.kill()
        self.client = self.connect(self.server.start())

    def assert_unsure(self, *command):
        self.assert_error("INCOMPLETE", self.client, *command)

    def assert_marked(self, key, prefix):
        self.assertEqual(fields(self.client(f"{prefix}.STATS", key))["incomplete"], 1)
        self.assertEqual(self.client(f"{prefix}.MEXISTS", key, "kept", "kept"), [1, 1])
        self.assert_unsure(f"{prefix}.MEXISTS", key, "kept", "lost")

    def test_nothing_says_absent_until_it_is_accepted(self):
        for key, prefix in PREFIXES.items():
            asks = [(f"{prefix}.EXISTS", key, item) for item in ("kept", "lost", "kept")]
            self.assertEqual(list(map(type, self.client.pipeline(asks))), [int, ReplyError, int])
            self.assert_unsure("EVAL", f"return redis.call('{prefix}.EXISTS', '{key}', 'lost')", 0)
            if prefix != "BF":
                self.assertEqual(self.client(f"{prefix}.COUNT", key, "kept"), 1)
                self.assert_unsure(f"{prefix}.COUNT", key, "lost")
                self.assert_unsure(f"{prefix}.DEL", key, "kept")
            self.assert_fails(FAILED, "INCOMPLETE", "query", key, "--absent", stdin=b"lost\n")
            self.client(f"{prefix}.ACCEPT", key)
        self.crash()
        for key, prefix in PREFIXES.items():
            self.assertEqual(self.client(f"{prefix}.MEXISTS", key, "kept", "lost"), [1, 0])

    def test_an_add_is_stored_but_never_called_new(self):
        for number, words in enumerate(
            ["BF.ADD bloom", "BF.MADD bloom", "BF.INSERT bloom ITEMS"]
            + ["CF.ADDNX cuckoo", "CF.INSERTNX cuckoo ITEMS"]
        ):
            self.assert_unsure(*words.split(), number)
            self.assertIn(self.client(*words.split(), number), (0, [0]))
        self.assertEqual(self.client("CF.ADD", "cuckoo", "x"), 1)
        self.assertEqual(self.client("CBF.ADD", "counting", "x"), 1)
        for key, prefix in PREFIXES.items():
            self.tool("load", key, stdin=b"refilled\n")
            self.assertEqual(self.client(f"{prefix}.EXISTS", key, "refilled"), 1)

    def test_the_mark_survives_every_kind_of_copy(self):
        for key in PREFIXES:
            self.client("COPY", key, f"{key}:copy")
            self.client("RESTORE", f"{key}:restored", 0, self.client("DUMP", key))
            self.tool("import", f"{key}:imported", "-", stdin=self.tool("export", key, "-"))
        self.client("BF.MERGE", "merged", "bloom")
        self.client("BF.MERGE", "merged:again", "merged")
        for storing in "PING", "SAVE":
            self.client(storing)
            self.crash()
            self.assert_marked("merged:again", "BF")
            for key, prefix in PREFIXES.items():
                for suffix in "", ":copy", ":restored", ":imported":
                    self.assert_marked(key + suffix, prefix)

    def test_status_shows_it_until_a_rebuild_or_a_clear(self):
        self.assertEqual(self.tool("status").count(b"MAY LACK ITEMS"), len(PREFIXES))
        self.tool("load", "bloom", "--rebuild", stdin=b"kept\nlost\n")
        self.client("CF.CLEAR", "cuckoo")
        self.crash()
        whole = {row["key"] for row in self.json("status") if not row["incomplete"]}
        self.assertEqual(whole, {"bloom", "cuckoo"})
        self.assertEqual(self.client("BF.MEXISTS", "bloom", "lost", "other"), [1, 0])
