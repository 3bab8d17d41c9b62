"""Sockets on I/O threads. TEST_IO_THREADS runs all the other tests that way too."""

import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import IO_THREADS, ServerTest, encode, wait_until

# It calls the C library, because TSan holds back the signal of the scripts' timer until then.
ENDLESS = "while true do redis.call('time') end"


def count_io_threads(server):
    names = Path(f"/proc/{server.process.pid}/task").glob("*/comm")
    return sum(name.read_text() == "bloomery-io\n" for name in names)


class Counts(ServerTest):
    def test_the_main_thread_counts_as_one(self):
        server = self.start("--io-threads", 4)
        wait_until(lambda: count_io_threads(server) == 3, "three I/O threads")

    def test_there_are_none_by_default_on_two_cores(self):
        if IO_THREADS:
            self.skipTest("the default has been overridden")
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(cores)[:2])
        self.addCleanup(os.sched_setaffinity, 0, cores)
        self.assertNotIn("I/O threads", self.start().log())


class Threads(ServerTest):
    def setUp(self):
        self.server = self.start("--io-threads", 4)
        self.client = self.connect(self.server)

    def test_replies_keep_their_order_however_requests_are_cut_up(self):
        def converse(seed):
            dice, client = random.Random(seed), self.connect(self.server)
            for _ in range(15):
                texts = [dice.randbytes(dice.choice([1, 9, 700, 70_000])) for _ in range(12)]
                data = b"".join(encode("ECHO", t) + b"INCR n%d\r\n" % seed for t in texts)
                cuts = sorted(dice.sample(range(len(data)), 5))
                for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
                    client.sock.sendall(data[start:end])
                replies = [client.read() for _ in range(24)]
                self.assertEqual(replies[::2], texts)
            return replies[-1]

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(converse, range(8))), [180] * 8)

    def test_a_client_that_reads_late_gets_everything_before_the_close(self):
        value = random.Random(1).randbytes(3 << 20)
        self.client("SET", "large", value)
        self.client.sock.sendall(encode("GET", "large") * 8 + encode("QUIT"))
        other = self.connect(self.server)
        wait_until(lambda: "cmdstat_quit" in other.info("commandstats"))
        self.assertEqual([self.client.read() for _ in range(9)], [value] * 8 + ["OK"])
        self.assertRaises(ConnectionError, self.client.read)

    def test_a_half_closed_client_gets_its_replies(self):
        self.client.sock.sendall(b"".join(encode("BF.ADD", "f", i) for i in range(5000)))
        self.client.sock.shutdown(socket.SHUT_WR)
        self.assertLessEqual({self.client.read() for _ in range(5000)}, {0, 1})
        self.assertRaises(ConnectionError, self.client.read)

    def test_more_input_at_once_than_the_threads_can_hold(self):
        clients = [self.connect(self.server) for _ in range(60)]
        for client in clients:
            client("PING")
        spin = "local t = redis.call('time') for i = 1, 3e7 do end return ARGV[1]"
        self.client.send("EVAL", spin, 0, "kept")
        for number, client in enumerate(clients):
            client.send("ECHO", b"%d" % number * 30_000)
        self.assertEqual(self.client.read(), b"kept")
        for number, client in enumerate(clients):
            self.assertEqual(client.read(), b"%d" % number * 30_000)

    def test_others_are_answered_from_inside_a_busy_script(self):
        self.client("CONFIG", "SET", "busy-reply-threshold", 5)
        self.client.send("EVAL", ENDLESS, 0)
        others = [self.connect(self.server) for _ in range(6)]
        wait_until(lambda: "BUSY" in str(others[0].pipeline([("GET", "k")])))
        for other in others * 3:
            self.assert_error("BUSY", other, "ECHO", "x" * 100_000)
        self.assertEqual(others[0]("SCRIPT", "KILL"), "OK")
        self.assertIn("killed", str(self.client.read()))

    def test_input_that_comes_during_a_clients_own_busy_script_waits_for_it(self):
        other = self.connect(self.server)
        other("CONFIG", "SET", "busy-reply-threshold", 5)
        # WAIT leaves a read under way while the script is still stored.
        self.client.sock.sendall(encode("WAIT", 1, 20) + encode("EVAL", ENDLESS, 0))
        wait_until(lambda: "BUSY" in str(other.pipeline([("GET", "k")])))
        self.client.send("ECHO", "x" * 30_000)
        for _ in range(20):
            self.assert_error("BUSY", other, "GET", "k")
        self.assertEqual(other("SCRIPT", "KILL"), "OK")
        self.assertEqual(self.client.read(), 0)
        self.assertIn("killed", str(self.client.read()))
        self.assertEqual(self.client.read(), b"x" * 30_000)

    def test_closed_sockets_are_given_back(self):
        def descriptors():
            return len(os.listdir(f"/proc/{self.server.process.pid}/fd"))

        self.client("PING")
        before = descriptors()
        for number in range(100):
            with self.connect(self.server) as client:
                client.sock.sendall(encode("PING") * (number % 3) + b"*2\r\n$4")
        self.connect(self.server)("PING")
        wait_until(lambda: descriptors() <= before + 1, "the sockets to close")
