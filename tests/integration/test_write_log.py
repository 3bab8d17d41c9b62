"""The write log. Servers have no save rules here, so a snapshot cannot cover for it."""

import fcntl
import os
import select
import shutil

from harness import ReplyError, wait_until
from storage_support import (
    LOCK,
    SNAPSHOT,
    VERSION_OFFSET,
    StorageTest,
    batches_of,
    flip,
    limit_file_size,
    logs_of,
    overwrite,
    wait_for_info,
)

NO_RULES = ("--save", "")


def log_size(server):
    """Up to the end of the last batch."""
    return max((end for _, end in batches_of(logs_of(server)[-1])), default=0)


class Logging(StorageTest):
    def test_defaults(self):
        _, client = self.serve()
        self.assertEqual(client("CONFIG", "GET", "appendonly")[1], b"yes")
        self.assertEqual(client("CONFIG", "GET", "appendfsync")[1], b"always")

    def test_weaker_settings_are_announced(self):
        self.assertNotIn("call those items absent", self.start().log())
        for name, value in ("appendfsync", "everysec"), ("appendfsync", "no"), ("appendonly", "no"):
            said = self.start(f"--{name}", value).log()
            self.assertRegex(said, f"`{name} {value}`: .* call those items absent")

    def test_a_change_is_in_the_file_before_its_reply_under_each_policy(self):
        server, client = self.serve(*NO_RULES)
        for count, policy in enumerate(["always", "everysec", "no"], 1):
            client("CONFIG", "SET", "appendfsync", policy)
            for _ in range(20):
                size = log_size(server)
                client("CF.ADD", "filter", "item")
                self.assertGreater(log_size(server), size)
            client = self.crash(server)
            self.assertEqual(client("CF.COUNT", "filter", "item"), 20 * count)
        self.assertFalse((server.dir / SNAPSHOT).exists())

    def test_it_holds_hashes_and_never_items(self):
        server, client = self.serve(*NO_RULES)
        for family in "BF", "CF", "CBF":
            client(f"{family}.ADD", family, "someone@example.com")
        self.assertNotIn(b"someone", logs_of(server)[0].read_bytes())

    def test_replay_needs_neither_the_clock_nor_the_settings(self):
        server, client = self.serve(*NO_RULES, "--bf-initial-size", 7)
        client("BF.MADD", "filter", *range(100))
        client("EXPIRE", "filter", 1000)
        client.pipeline([("MULTI",), ("SET", "kept", 1, "PX", 1), ("PERSIST", "kept"), ("EXEC",)])
        questions = [("BF.DEBUG", "filter"), ("PEXPIRETIME", "filter"), ("GET", "kept")]
        before = client.pipeline(questions)
        client = self.crash(server, "--bf-initial-size", 5000, "--filter-layout", "redisbloom")
        self.assertEqual(client.pipeline(questions), before)

    def test_data_past_maxmemory_still_loads(self):
        server, client = self.serve(*NO_RULES)
        client("BF.INSERT", "filter", "CAPACITY", 20_000_000, "ITEMS", "a")
        self.assertEqual(self.crash(server, "--maxmemory", "8mb")("BF.EXISTS", "filter", "a"), 1)

    def test_transactions_and_scripts_replay_whole_or_not_at_all(self):
        writes = [("SET", "a", 1), ("BF.ADD", "b", 1), ("HSET", "c", 1, 1)]
        script = " ".join(f"redis.call{write}" for write in writes)
        for group in [("MULTI",), *writes, ("EXEC",)], [("EVAL", script, 0)]:
            server, client = self.serve(*NO_RULES)
            client.pipeline(group)
            log = logs_of(server)[0]
            [(start, end)] = batches_of(log)
            whole = log.read_bytes()
            for size in end, end - 1, (start + end) // 2:
                server.kill()
                log.write_bytes(whole[:size])
                self.assertEqual(self.connect(server.start())("DBSIZE"), 3 if size == end else 0)

    def test_a_script_that_is_killed_half_way_leaves_nothing(self):
        server, client = self.serve(*NO_RULES, "--busy-reply-threshold", 10)
        other = self.connect(server)
        client.send("EVAL", "redis.call('SET', 'half', 1) while true do end", 0)
        wait_until(lambda: "BUSY" in str(other.pipeline([("DBSIZE",)])[0]))
        other.pipeline([("DBSIZE",)])
        self.assertEqual(self.crash(server)("DBSIZE"), 0)


class Trimming(StorageTest):
    def test_any_snapshot_trims_it(self):
        server, client = self.serve(*NO_RULES)
        for count, command in enumerate(["SAVE", "BGSAVE", "BGREWRITEAOF"], 1):
            client("BF.MADD", command, *range(1000))
            self.assertGreater(log_size(server), 7000)
            client(command)
            wait_for_info(client, rdb_saves=str(count))
            self.assertEqual(len(logs_of(server)), 1)
            self.assertLess(log_size(server), 100)
        self.assertEqual(client.info("persistence")["aof_rewrites"], "1")
        self.assertEqual(self.crash(server)("DBSIZE"), 3)

    def test_it_is_trimmed_automatically(self):
        server, client = self.serve(*NO_RULES, "--auto-aof-rewrite-min-size", "64kb")
        for rewrites in "123":
            client("SET", "key", rewrites * 80_000)
            client("DEL", "key")
            wait_for_info(client, aof_rewrites=rewrites)
            client("CF.ADD", "filter", "item")
            client("SET", "key", "small")
        client("SAVE")
        self.assertLess(sum(path.stat().st_size for path in server.dir.iterdir()), 64_000)
        self.assertEqual(self.crash(server)("CF.COUNT", "filter", "item"), 3)


class Switching(StorageTest):
    def test_turning_it_on_keeps_what_came_before(self):
        server, client = self.serve(*NO_RULES, "--appendonly", "no")
        client("BF.ADD", "filter", "before")
        client("CONFIG", "SET", "appendonly", "yes")
        client("BF.ADD", "filter", "after")
        self.assertEqual(self.crash(server)("BF.MEXISTS", "filter", "before", "after"), [1, 1])

    def test_turning_it_off_keeps_what_it_holds(self):
        server, client = self.serve(*NO_RULES)
        client.pipeline([("BF.ADD", "filter", "a"), ("CONFIG", "SET", "appendonly", "no")])
        self.assertEqual(self.crash(server, "--appendonly", "no")("BF.EXISTS", "filter", "a"), 1)

    def test_restarts_with_it_on_and_off_lose_nothing(self):
        server, client = self.serve()
        for count, (logging, clean) in enumerate([("no", 0), ("yes", 1), ("no", 0), ("yes", 1)], 1):
            client("CF.ADD", "filter", "item")
            server.stop() if clean else server.kill()
            client = self.connect(server.start("--appendonly", logging))
            self.assertEqual(client("CF.COUNT", "filter", "item"), count)


class Damage(StorageTest):
    def killed_after_three_adds(self):
        """Returns the server, and where the records of the second and third add begin."""
        server, client = self.serve(*NO_RULES)
        for item in "abc":
            client("BF.ADD", "filter", item)
        server.kill()
        _, (second, _), (third, _) = batches_of(logs_of(server)[0])
        return server, second, third

    def test_a_torn_tail_is_recovered_and_reported(self):
        server, _, third = self.killed_after_three_adds()
        log = logs_of(server)[0]
        os.truncate(log, third + 25)
        client = self.connect(server.start())
        self.assertIn(f"Dropped 25 bytes after offset {third} of {log}", server.log())
        client("BF.ADD", "filter", "d")
        self.assertEqual(self.crash(server)("BF.MEXISTS", "filter", *"abcd"), [1, 1, 0, 1])
        self.assertEqual(server.log().count("torn tail"), 1)

    def test_a_tail_of_zeros_is_a_torn_tail(self):
        server, _, third = self.killed_after_three_adds()
        overwrite(logs_of(server)[0], third + 10, bytes(4096))
        self.assertEqual(self.connect(server.start())("BF.MEXISTS", "filter", *"abc"), [1, 1, 0])
        self.crash(server)
        self.assertEqual(server.log().count("torn tail"), 1)

    def test_damage_before_the_tail_stops_start_up(self):
        server, second, _ = self.killed_after_three_adds()
        log = logs_of(server)[0]
        flip(log, second + 25)
        self.assert_refused_untouched(
            server, f"{log} is damaged at offset {second}", "bloomery-tool check"
        )

    def test_a_newer_log_stops_start_up(self):
        server, _, _ = self.killed_after_three_adds()
        overwrite(logs_of(server)[0], VERSION_OFFSET, b"\x03")
        self.assert_refused_untouched(server, f"{logs_of(server)[0]} has format version 3")


class Locking(StorageTest):
    def test_a_lock_on_the_file_or_on_the_folder_excludes_a_server(self):
        """Another host can be seen only through the first, and an earlier release the second."""
        server = self.start()
        server.stop()
        for path in server.dir / LOCK, server.dir:
            holder = os.open(path, os.O_RDONLY)
            fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.assert_refused_untouched(server, "in use by another process")
            fcntl.flock(holder, fcntl.LOCK_UN)
            server.start()
            self.assertRaises(BlockingIOError, fcntl.flock, holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            server.kill()
            os.close(holder)


class Removal(StorageTest):
    def test_a_log_that_is_removed_is_replaced(self):
        server, client = self.serve(*NO_RULES, "--appendfsync", "always")
        client("BF.ADD", "filter", "before")
        logs_of(server)[0].unlink()
        client("BF.ADD", "filter", "after")
        self.assertEqual(self.crash(server)("BF.MEXISTS", "filter", "before", "after"), [1, 1])

    def test_a_stop_does_not_rely_on_a_log_that_was_removed(self):
        server, client = self.serve(*NO_RULES, "--appendfsync", "no")
        client("BF.ADD", "filter", "a")
        logs_of(server)[0].unlink()
        server.stop()
        client = self.connect(server.start())
        self.assertEqual(client("BF.EXISTS", "filter", "a"), 1)
        shutil.rmtree(server.dir)
        self.assert_error("Errors trying to SHUTDOWN", client, "SHUTDOWN")
        self.assertEqual(client("BF.EXISTS", "filter", "a"), 1)
        server.kill()


class FullDisk(StorageTest):
    def fill_disk(self):
        """Returns the server, a client, and another whose applied write is still unanswered."""
        server, client = self.serve(*NO_RULES)
        client("SET", "ballast", os.urandom(100_000))  # Keeps a snapshot from fitting either.
        client("BF.ADD", "filter", "old")
        limit_file_size(server, log_size(server) + 100)
        waiter = self.connect(server)
        waiter.send("MSET", "queued", "yes", "more", os.urandom(1000))
        wait_for_info(client, aof_last_write_status="err")
        return server, client, waiter

    def test_writes_are_refused_reads_go_on_and_it_recovers(self):
        server, client, waiter = self.fill_disk()
        self.assert_error("MISCONF", client, "BF.ADD", "filter", "new")
        self.assert_error("MISCONF", client, "BF.ADD", "filter", "old")
        self.assert_error("MISCONF", client, "EVAL", "return redis.call('SET', 'new', 1)", 0)
        replies = client.pipeline([("MULTI",), ("SET", "new", 1), ("EXEC",)])
        self.assertIsInstance(replies[-1], ReplyError)
        self.assertEqual(client("BF.MEXISTS", "filter", "old", "new"), [1, 0])
        self.assertEqual(select.select([waiter.sock], [], [], 0)[0], [])

        limit_file_size(server)
        self.assertEqual(waiter.read(), "OK")
        self.assertEqual(client("BF.ADD", "filter", "new"), 1)
        self.assertEqual(client.info("persistence")["aof_last_write_status"], "ok")
        self.assertRegex(server.log(), "(?s)Cannot write the write log.*has recovered")
        client = self.crash(server)
        self.assertEqual(client("MGET", "queued", "new"), [b"yes", None])
        self.assertEqual(client("BF.EXISTS", "filter", "new"), 1)

    def test_with_the_log_off_a_failed_snapshot_can_stop_writes(self):
        server, client = self.serve("--appendonly", "no", "--stop-writes-on-bgsave-error", "yes")
        client("SET", "ballast", os.urandom(100_000))
        limit_file_size(server, 50_000)
        self.assert_error("Cannot save", client, "SAVE")
        self.assert_error("MISCONF Errors saving", client, "BF.ADD", "filter", "a")
        limit_file_size(server)
        client("SAVE")
        self.assertEqual(client("BF.ADD", "filter", "a"), 1)

    def test_a_connection_runs_later_requests_while_its_replies_wait(self):
        server, client, waiter = self.fill_disk()
        waiter.send("CLIENT", "SETNAME", "behind")
        wait_until(lambda: b"name=behind" in client("CLIENT", "LIST"))
        self.assertEqual(select.select([waiter.sock], [], [], 0)[0], [])
        limit_file_size(server)
        self.assertEqual([waiter.read(), waiter.read()], ["OK", "OK"])

    def test_a_kill_meanwhile_loses_only_what_was_never_answered(self):
        server, _, waiter = self.fill_disk()
        client = self.crash(server)
        self.assertRaises(ConnectionError, waiter.read)
        self.assertEqual(client("BF.EXISTS", "filter", "old"), 1)
        self.assertIsNone(client("GET", "queued"))
