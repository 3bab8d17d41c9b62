"""SWAPDB, SUBSTR, DIGEST and HRANDFIELD."""

from harness import ServerTest


class SmallCommandTest(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.client = self.connect(self.server)

    def test_swapdb_trades_keys_with_their_expiries_and_breaks_watches(self):
        other = self.connect(self.server)
        self.client.pipeline([("SET", "a", 1, "PXAT", 2**50), ("SELECT", 3), ("SET", "b", 2)])
        for key, outcome in ("a", None), ("b", None), ("c", []):
            other("WATCH", key)
            self.client.pipeline([("SWAPDB", 0, 3), ("SWAPDB", 3, 0)])
            self.assertEqual(other.pipeline([("MULTI",), ("EXEC",)])[1], outcome)
        self.assertEqual(self.client.pipeline([("SWAPDB", 0, 3), ("APPEND", "a", 1)]), ["OK", 2])
        for restart in False, True, True:
            if restart:
                self.server.kill()
                other = self.connect(self.server.start())
            found = other.pipeline(
                [("KEYS", "*"), ("SELECT", 3), ("GET", "a"), ("PEXPIRETIME", "a"), ("SAVE",)]
            )
            self.assertEqual(found, [[b"b"], "OK", b"11", 2**50, "OK"])
        self.assert_error("invalid first DB index", other, "SWAPDB", "a", 1)
        self.assert_error("invalid second DB index", other, "SWAPDB", 1, 2**40)
        self.assert_error("out of range", other, "SWAPDB", 1, 65535)

    def test_substr_digest_and_the_order_of_bitpos_s_checks(self):
        self.client("SET", "word", "harbour")
        self.assertEqual(self.client("SUBSTR", "word", 0, 3), b"harb")
        self.assertEqual(self.client("DIGEST", "word"), b"4525043ccc4dc55e")
        self.assertIsNone(self.client("DIGEST", "missing"))
        self.assert_error("syntax", self.client, "BITPOS", "word", 1, 2, "far", "unit")
        self.assert_error("not an integer", self.client, "BITPOS", "word", 1, "far", 2, "unit")
        self.assert_error("not an integer", self.client, "BITCOUNT", "word", 2, "far", "unit")

    def test_hrandfield(self):
        client = self.client
        self.assertEqual([client("HRANDFIELD", "h"), client("HRANDFIELD", "h", 2)], [None, []])
        for size in 1, 5, 200:
            fields = {b"f%d" % i: b"%d" % i for i in range(size)}
            client("HSET", "h", *(word for pair in fields.items() for word in pair))
            self.assertIn(client("HRANDFIELD", "h"), fields)
            for count in 0, 1, 4, 190, 1000:
                drawn = client("HRANDFIELD", "h", count, "WITHVALUES")
                pairs = dict(zip(drawn[::2], drawn[1::2]))
                self.assertEqual([len(drawn), len(pairs)], [2 * min(count, size), min(count, size)])
                self.assertLessEqual(pairs.items(), fields.items())
            drawn = client("HRANDFIELD", "h", -40_000)
            self.assertEqual((len(drawn), set(drawn)), (40_000, set(fields)))
        self.assert_error("syntax", client, "HRANDFIELD", "h", 1, "values")
        self.assert_error("out of range", client, "HRANDFIELD", "h", -(2**63))
        client("HELLO", 3)
        ((name, content),) = client("HRANDFIELD", "h", 1, "WITHVALUES")
        self.assertEqual(fields[name], content)
