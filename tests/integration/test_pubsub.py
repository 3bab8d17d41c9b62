"""Publishing and subscribing."""

from harness import ServerTest, wait_until


class PubSub(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.sender, self.listener = self.connect(self.server), self.connect(self.server)

    def test_channels_and_patterns(self):
        self.assertEqual(self.listener("SUBSCRIBE", "a\0", "b"), [b"subscribe", b"a\0", 1])
        self.assertEqual(self.listener.read(), [b"subscribe", b"b", 2])
        self.assertEqual(self.listener("SUBSCRIBE", "b"), [b"subscribe", b"b", 2])
        self.assertEqual(self.listener("PSUBSCRIBE", "a*"), [b"psubscribe", b"a*", 3])
        self.assertEqual(self.sender("PUBLISH", "c", "lost"), 0)
        self.assertEqual(self.sender("PUBLISH", "a\0", "x\r\n"), 2)
        self.assertEqual(self.listener.read(), [b"message", b"a\0", b"x\r\n"])
        self.assertEqual(self.listener.read(), [b"pmessage", b"a*", b"a\0", b"x\r\n"])
        self.assertEqual(self.sender("PUBSUB", "CHANNELS", "b*"), [b"b"])
        self.assertEqual(self.sender("PUBSUB", "NUMSUB", "b", "c"), [b"b", 1, b"c", 0])
        self.assertEqual(self.sender("PUBSUB", "NUMPAT"), 1)

        self.assertEqual(self.listener("PING"), [b"pong", b""])
        self.assert_error("Can't execute 'get'", self.listener, "GET", "k")
        self.assertEqual(self.listener("UNSUBSCRIBE"), [b"unsubscribe", b"a\0", 2])
        self.assertEqual(self.listener.read(), [b"unsubscribe", b"b", 1])
        self.assertEqual(self.listener("UNSUBSCRIBE"), [b"unsubscribe", None, 1])
        self.assertEqual(self.listener("PUNSUBSCRIBE", "a*"), [b"punsubscribe", b"a*", 0])
        self.assertEqual(self.listener("PING"), "PONG")

    def test_a_closed_listener_is_forgotten(self):
        self.listener.pipeline([("SUBSCRIBE", "a"), ("PSUBSCRIBE", "*")])
        self.listener.close()
        wait_until(lambda: self.sender("PUBLISH", "a", "x") == 0)
        self.assertEqual(self.sender("PUBSUB", "CHANNELS"), [])

    def test_a_message_to_oneself_never_lands_inside_a_reply(self):
        self.listener.pipeline([("HELLO", 3), ("SUBSCRIBE", "a")])
        script = ("EVAL", "return redis.call('publish', 'a', 'second')", 0)
        commands = [("MULTI",), ("PUBLISH", "a", "first"), script, ("PING",), ("EXEC",)]
        self.assertEqual(self.listener.pipeline(commands)[-1], [1, 1, "PONG"])
        self.sender("PUBLISH", "a", "third")
        self.assertEqual(self.listener.stream.peek(1)[:1], b">")
        heard = [self.listener.read()[2] for _ in range(3)]
        self.assertEqual(heard, [b"first", b"second", b"third"])

    def test_a_listener_that_does_not_read_is_closed(self):
        self.sender("CONFIG", "SET", "client-output-buffer-limit", "pubsub 1mb 0 0")
        self.listener("SUBSCRIBE", "a")
        script = "local n = 0 for i = 1, 100 do n = n + redis.call('publish', 'a', ARGV[1]) end"
        self.assertEqual(self.sender("EVAL", script + " return n", 0, "x" * 100000), 10)
        wait_until(lambda: self.sender.info()["pubsub_clients"] == "0")

    def test_limits(self):
        self.assert_error("longer than 1024", self.listener, "SUBSCRIBE", "a", "x" * 1025)
        self.assert_error("longer than 1024", self.sender, "PUBLISH", "x" * 1025, "x")
        replies = self.listener.pipeline([("PSUBSCRIBE", f"{i}*") for i in range(1025)])
        self.assertEqual(replies[-2][2], 1024)
        self.assertIn("at most 1024 patterns", str(replies[-1]))

    def test_a_replica_carries_sentinels_messages(self):
        replica = self.start("--replicaof", "127.0.0.1", self.server.port)
        listener = self.connect(replica)
        listener("SUBSCRIBE", "__sentinel__:hello")
        self.assertEqual(self.connect(replica)("PUBLISH", "__sentinel__:hello", "a,b"), 1)
        self.assertEqual(listener.read()[2], b"a,b")
