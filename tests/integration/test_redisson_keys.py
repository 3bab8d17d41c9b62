"""What the server knows of a Redisson filter's two keys. tests/clients has the real client."""

from harness import ServerTest

FIXED = "Bloom filter config has been changed"


class ConfigHash(ServerTest):
    def test_size_and_hash_count_are_fixed_while_the_bitmap_exists(self):
        client = self.connect(self.start("--save", ""))
        for name, config in [("a", "{a}:config"), ("{b}", "{b}:config"), ("{c}d", "{c}d:config")]:
            client("HSET", config, "size", 50, "hashIterations", 7, "expectedInsertions", 10)
            client("HSET", config, "size", 100)
            client("SETBIT", name, 3, 1)
            before = client("HGETALL", config)
            for command, *words in [
                ["HMSET", "expectedInsertions", 20, "size", 200],
                ["HSET", "hashIterations", 8],
                ["HINCRBY", "size", 1],
                ["HINCRBYFLOAT", "size", 1],
                ["HDEL", "expectedInsertions", "size"],
            ]:
                self.assert_error(FIXED, client, command, config, *words)
            self.assertEqual(client("HGETALL", config), before)
            self.assertEqual(client("HSET", config, "size", 100, "note", "x"), 1)
            client("DEL", name)
            self.assertEqual(client("HSET", config, "size", 200), 0)

    def test_other_hashes_change_freely(self):
        client = self.connect(self.start("--save", ""))
        client("SET", "a", "text")
        client("HSET", "{a}:config", "size", 1)
        self.assertEqual(client("HINCRBY", "{a}:config", "size", 1), 2)
