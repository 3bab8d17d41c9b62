"""What client libraries send when they connect, and the commands on connections."""

import time

from harness import ServerTest, encode, wait_until


def fields(line):
    return dict(field.split("=", 1) for field in line.decode().split())


class Handshakes(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.client = self.connect(self.server)

    def test_resp3_clients(self):
        """Lettuce 7, redis-py 8, node-redis 6 and go-redis send these in some order."""
        hello, notifications, *rest = self.client.pipeline(
            [
                ("HELLO", 3, "AUTH", "default", "unused", "SETNAME", "app"),
                ("CLIENT", "MAINT_NOTIFICATIONS", "ON", "moving-endpoint-type", "internal-ip"),
                ("CLIENT", "SETINFO", "LIB-NAME", "go-redis(,go1.22)"),
                ("client", "setinfo", "lib-ver", "9.22.0"),
                ("CLIENT", "CAPA", "redirect"),
                ("SELECT", 2),
            ]
        )
        self.assertRegex(hello.pop(b"version"), rb"^\d+\.\d+\.\d+$")
        self.assertEqual(hello.pop(b"modules")[0][b"name"], b"bf")
        self.assertEqual(hello.pop(b"id"), self.client("CLIENT", "ID"))
        self.assertEqual(
            hello, {b"server": b"redis", b"proto": 3, b"mode": b"standalone", b"role": b"master"}
        )
        self.assertEqual(
            str(notifications), "ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."
        )
        self.assertEqual(rest, ["OK"] * 4)
        me = fields(self.client("CLIENT", "INFO"))
        self.assertEqual(
            [me[name] for name in ("name", "lib-name", "lib-ver", "db", "resp", "cmd", "user")],
            ["app", "go-redis(,go1.22)", "9.22.0", "2", "3", "client|info", "default"],
        )

    def test_resp2_clients(self):
        self.client.sock.sendall(encode("PING") + encode("CLIENT", "GETNAME") + encode("QUIT") * 2)
        self.assertEqual(self.client.stream.read(), b"+PONG\r\n$-1\r\n+OK\r\n")

    def test_a_refused_hello_changes_nothing(self):
        self.assert_error("NOPROTO", self.client, "HELLO", 4)
        self.assert_error("not an integer", self.client, "HELLO", "x")
        self.assert_error("option 'AUTH'", self.client, "HELLO", 3, "AUTH", "default")
        self.assert_error("WRONGPASS", self.client, "HELLO", 3, "SETNAME", "n", "AUTH", "a", "b")
        self.assert_error("cannot contain", self.client, "HELLO", 3, "SETNAME", "a b")
        self.assertEqual(self.client("HELLO")[4:6], [b"proto", 2])
        self.assertIsNone(self.client("CLIENT", "GETNAME"))

    def test_hello_gives_a_replicas_role(self):
        replica = self.connect(self.start("--replicaof", "127.0.0.1", self.server.port))
        self.assertEqual(replica("HELLO", 3)[b"role"], b"replica")
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(replica("HELLO")[b"role"], b"master")

    def test_labels_cannot_forge_a_line_of_the_list(self):
        for command in (("SETNAME",), ("SETINFO", "LIB-NAME"), ("SETINFO", "LIB-VER")):
            for label in ("a b", "a\nid=9", "a\0", "\u00e9", "x" * 1025):
                self.assert_error("cannot", self.client, "CLIENT", *command, label)

    def test_reset(self):
        self.client.pipeline(
            [("HELLO", 3, "SETNAME", "n"), ("SELECT", 3), ("SUBSCRIBE", "c"), ("MULTI",)]
        )
        self.assertEqual(self.client("RESET"), "RESET")
        me = fields(self.client("CLIENT", "INFO"))
        self.assertEqual(
            [me[name] for name in ("name", "db", "sub", "multi", "resp", "flags")],
            ["", "0", "0", "-1", "2", "N"],
        )

    def test_replies_can_be_skipped_or_turned_off(self):
        self.client.sock.sendall(
            b"CLIENT REPLY SKIP\nSET a 1\nECHO one\n"
            b"CLIENT REPLY OFF\nINCR a\nNOSUCH\nCLIENT REPLY ON\nGET a\n"
        )
        self.assertEqual([self.client.read() for _ in range(3)], [b"one", "OK", b"2"])

    def test_time(self):
        before = time.time()
        seconds, micros = map(int, self.client("TIME"))
        self.assertTrue(before - 0.001 <= seconds + micros / 1e6 <= time.time())

    def listed(self, *options):
        lines = self.client("CLIENT", "LIST", *options).splitlines()
        return [fields(line)["name"] for line in lines]

    def test_list_and_kill(self):
        self.client("CLIENT", "SETNAME", "me")
        others = {name: self.connect(self.server) for name in ("a", "b", "c", "listener")}
        for name, other in others.items():
            other("CLIENT", "SETNAME", name)
        others["listener"]("SUBSCRIBE", "news")
        wait_until(lambda: self.listed() == ["me", *others], "the start-up probe to leave")
        a, b = (fields(others[name]("CLIENT", "INFO")) for name in "ab")
        self.assertEqual(a["addr"], "{}:{}".format(*others["a"].sock.getsockname()))
        self.assertEqual(self.listed("TYPE", "pubsub"), ["listener"])
        self.assertEqual(self.listed("ID", b["id"], a["id"]), ["a", "b"])

        for options in (("ID", a["id"], "TYPE", "pubsub"), ("MAXAGE", 9999), ("TYPE", "master")):
            self.assertEqual(self.client("CLIENT", "KILL", *options), 0)
        self.assert_error("Unknown client type", self.client, "CLIENT", "KILL", "TYPE", "x")
        self.assert_error("greater than 0", self.client, "CLIENT", "KILL", "ID", 0)
        self.assert_error("No such client", self.client, "CLIENT", "KILL", "")
        self.assertEqual(self.client("CLIENT", "KILL", a["addr"]), "OK")
        self.assertEqual(self.client("CLIENT", "KILL", "ID", b["id"], "USER", "default"), 1)

        # As Sentinel does in a failover.
        kills = [("CLIENT", "KILL", "TYPE", kind) for kind in ("normal", "pubsub")]
        self.assertEqual(self.client.pipeline([("MULTI",), *kills, ("EXEC",)])[-1], [1, 1])
        for other in others.values():
            self.assertRaises(ConnectionError, other.read)
        self.assertEqual(self.client("CLIENT", "KILL", "LADDR", a["laddr"], "SKIPME", "no"), 1)
        self.assertRaises(ConnectionError, self.client.read)
