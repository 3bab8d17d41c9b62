"""MONITOR, CLIENT PAUSE and CLIENT TRACKING."""

import re

from faulty_link import FaultyLink
from harness import ServerTest, wait_until


class OneServer(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.client, self.other = self.connect(self.server), self.connect(self.server)


class Monitor(OneServer):
    def shown(self, count):
        lines = [self.other.read() for _ in range(count)]
        for line in lines:
            self.assertRegex(line, r"^\d+\.\d{6} \[\d+ (lua|127\.0\.0\.1:\d+)\] ")
        return [re.sub(r"^\S+ |127\.0\.0\.1:\d+", "", line) for line in lines]

    def test_commands_appear_in_the_order_that_they_run(self):
        self.assertEqual(self.other("MONITOR"), "OK")
        self.client.pipeline([("BF.ADD", "f", 1), ("BF.ADD", "f", b'a\n"\xff\0')])
        self.client.pipeline([("MULTI",), ("SELECT", 2), ("EXEC",), ("NOPE",)])
        self.client("EVAL", "return redis.call('get','k')", 0)
        expected = [
            '[0 ] "BF.ADD" "f" "1"',
            r'[0 ] "BF.ADD" "f" "a\n\"\xff\x00"',
            '[0 ] "MULTI"',
            '[2 ] "SELECT" "2"',
            '[2 ] "EXEC"',
            '[2 ] "EVAL" "return redis.call(\'get\',\'k\')" "0"',
            '[2 lua] "get" "k"',
        ]
        self.assertEqual(self.shown(7), expected)

    def test_no_password_is_shown(self):
        self.other("MONITOR")
        self.client.pipeline(
            [
                ("ACL", "SETUSER", "app", "on", ">secret", "+@all"),
                ("CONFIG", "SET", "masterauth", "secret"),
                ("AUTH", "app", "secret"),
                ("HELLO", 2, "AUTH", "app", "secret"),
                ("PING",),
            ]
        )
        lines = self.shown(3)
        self.assertEqual(lines[0], '[0 ] "AUTH" "(redacted)" "(redacted)"')
        self.assertNotIn("secret", lines[1])
        self.assertEqual(lines[2], '[0 ] "PING"')

    def test_reset_ends_it(self):
        self.other("MONITOR")
        self.assertIn(b"flags=O", self.client("CLIENT", "LIST"))
        self.assertEqual(self.other("RESET"), "RESET")
        self.client("PING")
        self.assertEqual(self.other("ECHO", "next"), b"next")


class Pause(OneServer):
    def wait_for_blocked(self, count):
        wait_until(lambda: self.client.info()["blocked_clients"] == str(count))

    def test_writes_wait_in_order_while_reads_go_on(self):
        self.client("SET", "brief", 1, "PX", 300)
        self.client("CLIENT", "PAUSE", 600_000, "WRITE")
        script, transaction = self.connect(self.server), self.connect(self.server)
        self.other.send("BF.ADD", "f", "a")
        self.other.send("BF.EXISTS", "f", "a")
        script.send("EVAL", "return redis.call('incr', 'n')", 0)
        self.assertEqual(transaction.pipeline([("MULTI",), ("SET", "k", 1)]), ["OK", "QUEUED"])
        transaction.send("EXEC")
        self.wait_for_blocked(3)
        self.assertEqual(self.client("EXISTS", "f", "n", "k"), 0)
        self.assertEqual(self.client("EVAL_RO", "return 7", 0), 7)
        self.client("CLIENT", "UNPAUSE")
        self.assertEqual([self.other.read(), self.other.read()], [1, 1])
        self.assertEqual([script.read(), transaction.read()], [1, ["OK"]])
        self.assertIn("calls=1,", self.client.info("commandstats")["cmdstat_bf.add"])

    def test_nothing_expires_meanwhile(self):
        self.client.pipeline(
            [("MULTI",), ("SET", "k", 1, "PX", 1), ("CLIENT", "PAUSE", 600_000, "WRITE"), ("EXEC",)]
        )
        began = int(self.client.info()["server_time_usec"])
        wait_until(lambda: int(self.client.info()["server_time_usec"]) > began + 300_000)
        self.assertEqual(self.client.info()["expired_keys"], "0")
        self.client("CLIENT", "UNPAUSE")
        wait_until(lambda: self.client.info()["expired_keys"] == "1")

    def test_a_pause_of_everything_ends_by_itself(self):
        def now():
            seconds, micros = self.client("TIME")
            return int(seconds) + int(micros) / 1e6

        began = now()
        self.client("CLIENT", "PAUSE", 200)
        self.assertGreaterEqual(now() - began, 0.2)

    def test_bad_arguments(self):
        self.assert_error("not an integer", self.client, "CLIENT", "PAUSE", "soon")
        self.assert_error("negative", self.client, "CLIENT", "PAUSE", -1)
        self.assert_error("WRITE or ALL", self.client, "CLIENT", "PAUSE", 1, "READ")


class Tracking(OneServer):
    def track(self, *options):
        self.client("HELLO", 3)
        self.assertEqual(self.client("CLIENT", "TRACKING", "ON", *options), "OK")

    def invalidated(self):
        """The keys of all the pushes so far; None stands for every key."""
        self.client.send("PING")
        keys = []
        while (push := self.client.read()) != "PONG":
            self.assertEqual(push[0], b"invalidate")
            keys += push[1] or [None]
        return keys

    def test_every_kind_of_change_invalidates_once(self):
        self.track()
        changes = [
            ("BF.ADD", "k", "a"),
            ("BF.MADD", "k", "b", "c"),
            ("EVAL", "return redis.call('BF.ADD', 'k', 'd')", 0),
            ("EXPIRE", "k", 1000),
            ("RENAME", "k", "elsewhere"),
            ("COPY", "elsewhere", "k"),
            ("DEL", "k"),
        ]
        for change in changes:
            self.client.pipeline([("BF.EXISTS", "k", 1), ("BF.EXISTS", "k", 2)])
            self.other(*change)
            self.assertEqual(self.invalidated(), [b"k"], change)
        self.other("SET", "k", "not read since")
        self.assertEqual(self.invalidated(), [])
        self.other("FLUSHALL")
        self.assertEqual(set(self.invalidated()), {None})

    def test_expiry_invalidates(self):
        self.track()
        self.client.pipeline([("MULTI",), ("SET", "k", 1, "PX", 20), ("GET", "k"), ("EXEC",)])
        self.assertEqual(self.client.read(), [b"invalidate", [b"k"]])

    def test_a_replica_invalidates_what_its_primary_changes(self):
        replica = self.start("--replicaof", "127.0.0.1", self.server.port)
        self.client = self.connect(replica)
        wait_until(lambda: self.client.info()["master_link_status"] == "up")
        self.track()
        wait_until(lambda: self.client.pipeline([("BF.EXISTS", "f", "a")]) == [False])
        self.other("BF.ADD", "f", "a")
        self.assertEqual(self.client.read(), [b"invalidate", [b"f"]])

    def test_a_replica_that_is_cut_off_invalidates_everything(self):
        link = FaultyLink(self.server.port)
        self.addCleanup(link.close)
        clients = []
        for distant in "no", "yes":
            replica = self.start(
                "--replicaof", "127.0.0.1", link.port, "--replica-distant", distant
            )
            self.client = self.connect(replica)
            wait_until(lambda: self.client.pipeline([("BF.EXISTS", "f", "a")]) == [0])
            clients.append(self.client)

        def has_cached_absent():
            self.client.send("BF.EXISTS", "f", "a")
            while isinstance(reply := self.client.read(), list):
                pass
            return reply is False

        for self.client in clients:
            self.track()
            wait_until(has_cached_absent)
        link.partition()
        for client in clients:
            self.assertEqual(client.read(), [b"invalidate", None])

    def test_its_own_change_follows_the_whole_reply(self):
        self.track()
        self.client("GET", "k")
        replies = self.client.pipeline([("MULTI",), ("SET", "k", 1), ("PING",), ("EXEC",)])
        self.assertEqual(replies[-1], ["OK", "PONG"])
        self.assertEqual(self.invalidated(), [b"k"])
        self.track("NOLOOP")
        self.client.pipeline([("GET", "k"), ("SET", "k", 2)])
        self.assertEqual(self.invalidated(), [])

    def test_opting_in_and_out(self):
        for mode, word, expected in (("OPTIN", "YES", [b"a", b"b"]), ("OPTOUT", "NO", [b"c"])):
            self.track(mode)
            self.client("CLIENT", "CACHING", word)
            self.client.pipeline([("MULTI",), ("GET", "a"), ("GET", "b"), ("EXEC",), ("GET", "c")])
            self.other("MSET", "a", 1, "b", 1, "c", 1)
            self.assertEqual(self.invalidated(), expected)
            self.client("CLIENT", "TRACKING", "OFF")

    def test_broadcasts_name_only_keys_that_the_user_may_read(self):
        self.other("ACL", "SETUSER", "app", "on", "nopass", "+@all", "~u:1*", "~x*")
        self.client("AUTH", "app", "")
        self.track("BCAST", "PREFIX", "u:")
        self.other("MSET", "u:1", 1, "u:2", 1, "x", 1)
        self.assertEqual(self.invalidated(), [b"u:1"])
        info = {b"flags": [b"on", b"bcast"], b"redirect": 0, b"prefixes": [b"u:"]}
        self.assertEqual(self.client("CLIENT", "TRACKINGINFO"), info)
        self.assert_error(
            "overlaps", self.client, "CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "u"
        )
        self.assert_error("can't switch BCAST", self.client, "CLIENT", "TRACKING", "ON")

    def test_redirecting_to_a_subscriber(self):
        listener = self.connect(self.server)
        number = listener("CLIENT", "ID")
        listener("SUBSCRIBE", "__redis__:invalidate")
        self.track("REDIRECT", number)
        self.client("GET", "k")
        self.other("SET", "k", 1)
        self.assertEqual(listener.read(), [b"message", b"__redis__:invalidate", [b"k"]])
        listener.close()
        self.assertEqual(self.client.read(), [b"tracking-redir-broken", number])

    def test_keys_that_cannot_be_remembered_are_invalidated(self):
        self.other("CONFIG", "SET", "maxmemory", "16mb")
        self.track()
        keys = [b"%05d" % i + b"k" * 1000 for i in range(2000)]
        self.client("EXISTS", *keys)
        forgotten = self.invalidated()
        self.assertEqual(forgotten, keys[: 2000 - int(self.other.info()["tracking_total_keys"])])
        self.assertGreater(len(forgotten), 900)
        self.client.close()
        wait_until(lambda: self.other.info()["tracking_total_keys"] == "0")
