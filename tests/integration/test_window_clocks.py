"""Sliding windows on servers whose wall clocks go wrong for a while."""

import os
import time

from harness import BUILD, ReplyError, Server, ServerTest, wait_until

YEAR = 365 * 86400


class WrongClockTest(ServerTest):
    def start_with_clock(self, *args):
        server = self.own(Server(*args))
        server.env = {
            "LD_PRELOAD": str(BUILD / "tests" / "libwrong_clock.so"),
            "WRONG_CLOCK": str(server.home / "shift"),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        return server.start()

    def shift(self, server, seconds):
        (server.home / "next").symlink_to(str(seconds))
        (server.home / "next").replace(server.home / "shift")
        reading = int(self.connect(server)("TIME")[0])
        self.assertAlmostEqual(reading - time.time(), seconds, delta=1000)

    def test_no_jump_shortens_a_stay_even_across_a_restart(self):
        server = self.start_with_clock()
        client = self.connect(server)
        client("BF.RESERVE", "w", 1e-9, 100, "WINDOW", 600)
        shifts = [0, YEAR, 0, -YEAR, 2 * YEAR]
        for count, seconds in enumerate(shifts, 1):
            self.shift(server, seconds)
            client("BF.ADD", "w", count)
            server.kill() if count % 2 else server.stop()
            client = self.connect(server.start())
            self.assertEqual(client("BF.MEXISTS", "w", *range(1, count + 1)), [1] * count)

    def test_a_window_goes_on_forgetting_after_a_jump(self):
        server = self.start_with_clock()
        client = self.connect(server)
        client("BF.RESERVE", "w", 1e-9, 100, "WINDOW", 1)
        self.shift(server, YEAR)
        client("BF.ADD", "w", "during")
        self.shift(server, 0)
        client("BF.ADD", "w", "after")
        wait_until(lambda: client("BF.MEXISTS", "w", "during", "after") == [0, 0])

    def test_a_lookup_on_a_replica_with_a_fast_clock_does_no_harm(self):
        server = self.start()
        primary = self.connect(server)
        primary("BF.RESERVE", "w", 1e-9, 100, "WINDOW", 600)
        primary("BF.ADD", "w", "before")
        follower = self.start_with_clock("--replicaof", "127.0.0.1", server.port)
        replica = self.connect(follower)

        def answer(item):
            replica.send("BF.EXISTS", "w", item)
            reply = replica.read()
            return None if isinstance(reply, ReplyError) else [reply]

        wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
        self.shift(follower, 3600)
        self.assertEqual(wait_until(lambda: answer("before")), [1])
        self.shift(follower, 0)
        primary("BF.ADD", "w", "after")
        self.assertEqual(primary("WAIT", 1, 0), 1)
        replica("REPLICAOF", "NO", "ONE")
        self.assertEqual(replica("BF.MEXISTS", "w", "before", "after"), [1, 1])
