"""Resident memory stays under 1.25 times maxmemory plus 64 MiB, whatever clients do."""

import contextlib
import unittest
from pathlib import Path

from harness import BINARY, ReplyError, ServerTest, encode, wait_until

MIB = 1 << 20
SANITIZED = b"libjemalloc" not in BINARY.read_bytes()


def peak_resident(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def count_mappings(server):
    return len(Path(f"/proc/{server.process.pid}/maps").read_text().splitlines())


class Ceiling(ServerTest):
    def start_with_limit(self, mebibytes):
        self.limit = mebibytes * MIB
        self.server = self.start("--maxmemory", self.limit, "--appendonly", "no", "--save", "")
        self.client = self.connect(self.server)

    def assert_under_ceiling(self):
        # A sanitizer's own memory is many times the server's.
        if not SANITIZED:
            self.assertLess(peak_resident(self.server), 1.25 * self.limit + 64 * MIB)

    def closed_for_memory(self):
        stats = self.client.info("stats")
        return sum(
            int(stats[f"client_{buffer}_buffer_limit_disconnections"])
            for buffer in ("query", "output")
        )

    def send_from_many(self, count, data):
        clients = [self.connect(self.server) for _ in range(count)]
        for client in clients:
            with contextlib.suppress(ConnectionError):
                client.sock.sendall(data)
        return clients

    def test_many_unfinished_requests(self):
        self.start_with_limit(20)
        patient = self.connect(self.server)
        small = encode("BF.ADD", "f", "small")
        patient.sock.sendall(small[:-3])
        self.send_from_many(400, encode("SET", "k", "x" * 450_000)[:-10])
        wait_until(lambda: self.closed_for_memory() > 200, "the largest clients to be closed")
        patient.sock.sendall(b"l\r\n")
        self.assertIsNotNone(patient.read())
        self.assertEqual(patient("PING"), "PONG")
        self.assert_under_ceiling()

    def test_many_unfinished_transactions(self):
        self.start_with_limit(20)
        self.send_from_many(400, encode("MULTI") + encode("ECHO", "x" * 45_000) * 10)
        wait_until(lambda: self.closed_for_memory() > 200, "the largest clients to be closed")
        self.assert_under_ceiling()

    def test_one_message_to_many_subscribers(self):
        self.start_with_limit(20)
        for subscriber in self.send_from_many(300, encode("SUBSCRIBE", "news")):
            subscriber.read()
        self.assertLess(self.client("PUBLISH", "news", "x" * 900_000), 100)
        self.assert_under_ceiling()

    def fill(self, prefix, size):
        """Stores strings until one is refused, and returns how many there are."""
        script = """
            local value, count = string.rep('x', ARGV[3]), 0
            for i = ARGV[2], ARGV[2] + 499 do
                if redis.pcall('SET', ARGV[1] .. i, value).err then break end
                count = count + 1
            end
            return count"""
        total = 0
        with contextlib.suppress(ReplyError):
            while (count := self.client("EVAL", script, 0, prefix, total, size)) > 0:
                total += count
        return total

    def delete_every_other(self, prefix, count):
        script = "for i = 0, ARGV[2] - 1, 2 do redis.call('DEL', ARGV[1] .. i) end"
        self.client("EVAL", script, 0, prefix, count)

    @unittest.skipIf(SANITIZED, "a sanitizer's allocator does not tell its holes")
    def test_churn_of_small_values(self):
        self.start_with_limit(400)
        for prefix, size in (("a", 1200), ("b", 3400), ("c", 9000)):
            count = self.fill(prefix, size)
            self.delete_every_other(prefix, count)
        self.assertEqual(self.fill("d", 40_000), 0)
        self.assertLess(int(self.client.info("memory")["used_memory"]), 0.8 * self.limit)
        self.assertGreater(self.fill("e", 1200), 50_000, "the holes still take their own size")
        self.assert_under_ceiling()

        self.client("FLUSHALL")
        self.assertEqual(self.client("SETBIT", "large", 350 * MIB * 8, 1), 0)

    def test_filters_of_a_megabyte_share_mappings(self):
        self.start_with_limit(8000)
        before = count_mappings(self.server)
        replies = self.client.pipeline(("BF.RESERVE", i, 0.01, 900_000) for i in range(3000))
        self.assertEqual(set(replies), {"OK"})
        self.assertLess(count_mappings(self.server) - before, 300)

    def test_a_large_filter_takes_its_pages_once_it_is_used(self):
        def resident():
            return int(self.client.info("memory")["used_memory_rss"])

        self.start_with_limit(400)
        before = resident()
        self.client("BF.RESERVE", "f", 0.001, 60_000_000)
        self.client("BF.ADD", "f", "first")
        self.assertLess(resident() - before, 2 * MIB)
        for start in range(0, 20_000, 1000):
            self.client("BF.MADD", "f", *range(start, start + 1000))
        self.assertEqual(set(self.client("BF.MEXISTS", "f", "first", *range(20_000))), {1})
        self.client("DEL", "f")
        wait_until(lambda: resident() - before < 30 * MIB, "the pages to go back")
