"""Bytes on the wire: framing, pipelines, and what a bad request costs."""

import contextlib
import random
import resource
import socket

from harness import PATIENCE, Client, ReplyError, ServerTest, encode, wait_until


def rest_of(client):
    try:
        return client.stream.read()
    except ConnectionResetError:
        return b""


class Framing(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.client = self.connect(self.server)

    def test_requests_split_at_every_byte(self):
        requests = encode("BF.MADD", "f", "a", "", "\r\n") + b"ECHO 'x y'\r\n" + encode("DEL", "f")
        other = self.connect(self.server)
        self.client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in range(1, len(requests)):
            self.client.sock.sendall(requests[:cut])
            other("PING")  # By its answer, the server has read the first part.
            self.client.sock.sendall(requests[cut:])
            self.assertEqual([self.client.read() for _ in range(3)], [[1, 1, 1], b"x y", 1], cut)

    def test_inline_commands(self):
        self.client.sock.sendall(b'\r\n\nping\nset "a b" "\\x00\\n"\r\n  GET  \'a b\' \r\n*0\r\n')
        self.assertEqual([self.client.read() for _ in range(3)], ["PONG", "OK", b"\0\n"])
        self.assertEqual(self.client("PING"), "PONG")

    def test_keys_and_items_are_binary(self):
        names = [bytes([byte]) + b"\0\r\n" for byte in range(256)] + [b""]
        for name in names:
            self.assertEqual(self.client("BF.ADD", name, name), 1)
        self.assertEqual(sorted(self.client("KEYS", "*")), sorted(names))
        self.assertEqual(self.client("BF.MEXISTS", b"a\0\r\n", b"a\0\r\n", b"a"), [1, 0])

    def test_a_malformed_request_loses_only_its_connection(self):
        for bad in [
            b"*x\r\n",
            b"*1\r\n:1\r\n",
            b"*1\r\n$-1\r\n",
            b"*1\r\n$4\r\nPINGxx",
            b"*99999999999999999999\r\n",
            b"*1\r\n$536870913\r\n",
            b"*16777217\r\n",
            b'ECHO "open\r\n',
            b"a" * 65536,
        ]:
            with self.subTest(bad[:30]), Client(self.server.port) as client:
                client.sock.sendall(encode("PING") + bad)
                self.assertEqual(client.read(), "PONG")
                self.assertRegex(str(client.read()), "^ERR Protocol error: ")
                self.assertEqual(rest_of(client), b"")
                self.assertEqual(self.client("PING"), "PONG")

    def test_http_runs_nothing(self):
        with Client(self.server.port) as client:
            client.sock.sendall(b"POST / HTTP/1.1\r\nHost: x\r\n\r\nSET planted 1\r\n")
            rest_of(client)
        self.assertEqual(self.client("EXISTS", "planted"), 0)

    def test_a_client_that_closes_its_half_gets_every_reply(self):
        self.client.sock.sendall(b"".join(encode("BF.ADD", "f", i) for i in range(20000)))
        self.client.sock.shutdown(socket.SHUT_WR)
        self.assertEqual(len(rest_of(self.client)), 4 * 20000)

    def test_a_pipeline_may_be_written_whole_before_any_reply_is_read(self):
        text = b"x" * 1000
        self.assertEqual(self.client.pipeline([("ECHO", text)] * 30000), [text] * 30000)

    def test_a_pipeline_answers_as_single_commands_do(self):
        dice = random.Random(1)
        names = ["BF.ADD", "BF.EXISTS", "CF.ADD", "CF.ADDNX", "CF.EXISTS", "CF.DEL", "CBF.ADD"]
        commands = [("BF.RESERVE", "full", 0.01, 10, "NONSCALING"), ("SET", "text", 1)]
        commands += [("CF.RESERVE", "tight", 8, "EXPANSION", 0)]
        for _ in range(400):
            name = dice.choice(names)
            key = dice.choice(["full", "tight", "text", name.split(".")[0]])
            commands += [(name, key, dice.randrange(400)) for _ in range(dice.choice([1, 3, 20]))]
        together = self.client.pipeline(commands)
        self.client("FLUSHALL")
        apart = [self.client.pipeline([command])[0] for command in commands]
        self.assertEqual(list(map(str, together)), list(map(str, apart)))
        self.assertTrue(any(isinstance(reply, ReplyError) for reply in apart))

    def test_a_million_arguments(self):
        items = range(1_000_000)
        self.client("BF.RESERVE", "f", 0.001, len(items))
        self.assertEqual(len(self.client("BF.MADD", "f", *items)), len(items))
        self.assertEqual(self.client("BF.MEXISTS", "f", *items[::997]), [1] * len(items[::997]))


class Limits(ServerTest):
    def test_memory_follows_the_bytes_and_not_the_declared_lengths(self):
        server = self.start()
        watcher = self.connect(server)
        before = int(watcher.info()["used_memory"])
        for _ in range(100):
            self.connect(server).sock.sendall(b"*16000000\r\n$536870000\r\nabc")
        wait_until(lambda: watcher.info()["connected_clients"] == "101")
        watcher("PING")
        self.assertLess(int(watcher.info()["used_memory"]) - before, 500_000)

    def test_query_buffer_limit(self):
        server = self.start("--client-query-buffer-limit", "1mb")
        client = self.connect(server)
        self.assertEqual(client("SET", "fits", b"x" * 900_000), "OK")
        with contextlib.suppress(ConnectionError):
            client.send("SET", "large", b"x" * 3_000_000)
        rest_of(client)
        self.assertIn("client-query-buffer-limit", server.log())
        self.assertEqual(self.connect(server)("KEYS", "*"), [b"fits"])

    def test_queued_transactions_are_bounded(self):
        client = self.connect(self.start("--client-query-buffer-limit", "1mb"))
        replies = client.pipeline([("MULTI",), *[("SET", "k", "x" * 100_000)] * 12, ("EXEC",)])
        self.assertIn("transaction is larger", str(replies[11]))
        self.assertIn("EXECABORT", str(replies[-1]))
        self.assertEqual(client("DBSIZE"), 0)

    def test_a_refused_exec_ends_its_transaction(self):
        client = self.connect(self.start())
        aborted = "EXECABORT Transaction discarded because of: "
        replies = client.pipeline([("MULTI",), ("SET", "k", "v"), ("EXEC", "x"), ("DBSIZE",)])
        self.assertIn(aborted + "wrong number of arguments for 'exec' command", str(replies[2]))
        self.assertEqual(replies[3], 0)
        client("ACL", "SETUSER", "default", "-exec")
        replies = client.pipeline([("MULTI",), ("SET", "k", "v"), ("EXEC",), ("DBSIZE",)])
        self.assertIn(aborted + "NOPERM", str(replies[2]))
        self.assertEqual(replies[3], 0)

    def test_a_slow_reader_starves_nobody_and_is_closed_at_its_limit(self):
        for limit in ("normal 20mb 0 0", "normal 0 1mb 1"):
            with self.subTest(limit):
                server = self.start("--client-output-buffer-limit", limit)
                client, slow = self.connect(server), self.connect(server)
                client("SET", "large", b"x" * 1_000_000)
                slow.sock.sendall(encode("GET", "large") * 60)
                wait_until(lambda c=client: c.info()["connected_clients"] == "1")
                self.assertLess(len(rest_of(slow)), 60_000_000)
                self.assertIn("client-output-buffer-limit", server.log())

    def test_one_reply_cannot_grow_without_bound(self):
        for limit, peak in [
            (("--client-output-buffer-limit", "normal 8mb 0 0"), 50_000_000),
            (("--maxmemory", "10mb"), 150_000_000),
        ]:
            with self.subTest(limit):
                server = self.start(*limit)
                client = self.connect(server)
                client("SET", "k", b"x" * 1_000_000)
                with self.assertRaises(ConnectionError):
                    client("MGET", *["k"] * 100_000)
                self.assertLess(int(self.connect(server).info()["used_memory_peak"]), peak)

    def test_a_long_pipeline_lets_others_in(self):
        server = self.start()
        hog, other = self.connect(server), self.connect(server)
        script = hog("SCRIPT", "LOAD", "for i = 1, 1e6 do end return redis.call('INCR', 'n')")
        hog.sock.sendall(encode("EVALSHA", script, 0) * 400)
        seen = set()
        wait_until(lambda: seen.add(other("GET", "n")) or b"400" in seen)
        self.assertTrue(seen - {None, b"400"})

    def test_patterns_are_bounded(self):
        client = self.connect(self.start())
        client("SET", "a" * 100_000, 1)
        self.assert_error("pattern is longer", client, "KEYS", "a" * 1025)
        self.assert_error("too many steps", client, "KEYS", "*" + "a" * 1000 + "b")
        self.assertEqual(client("KEYS", "a*" * 30 + "b"), [])

    def test_maxclients(self):
        server = self.start()
        first = self.connect(server)
        wait_until(lambda: first.info()["connected_clients"] == "1")
        first("CONFIG", "SET", "maxclients", 1)
        self.assertEqual(str(self.connect(server).read()), "ERR max number of clients reached")
        self.assertEqual(first.info()["rejected_connections"], "1")

    def test_ten_thousand_connections(self):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if most < 10_200:
            self.skipTest("the limit on open files is too low")
        server = self.start("--tcp-backlog", 4096)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        sockets = [
            self.own(socket.create_connection(("127.0.0.1", server.port), PATIENCE))
            for _ in range(10_000)
        ]
        for number, sock in enumerate(sockets):
            sock.sendall(encode("CF.ADD", "f", number))
        self.assertEqual({sock.recv(16) for sock in sockets}, {b":1\r\n"})
        self.assertEqual(self.connect(server).info()["connected_clients"], "10001")

    def test_timeout_closes_idle_clients_but_not_subscribers(self):
        server = self.start("--timeout", 1)
        subscriber = self.connect(server)
        subscriber("SUBSCRIBE", "news")
        self.assertEqual(rest_of(self.connect(server)), b"")
        self.assertEqual(self.connect(server)("PUBLISH", "news", "hello"), 1)
