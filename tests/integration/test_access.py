"""Passwords, ACL users and protected mode."""

import fcntl
import hashlib
import socket
import struct

from harness import PATIENCE, Client, Server, ServerTest, wait_until

SECRET = "correct-horse"


def as_map(pairs):
    return {name.decode(): value for name, value in zip(pairs[::2], pairs[1::2], strict=True)}


def own_outside_address():
    """An IPv4 address of this machine that is not on loopback, or None."""
    get_interface_address = 0x8915
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            try:
                found = fcntl.ioctl(probe, get_interface_address, struct.pack("40s", name.encode()))
            except OSError:
                continue
            if found[20] != 127:
                return socket.inet_ntoa(found[20:24])
    return None


class AccessCase(ServerTest):
    def login(self, server, *credentials):
        client = self.connect(server)
        client("AUTH", *credentials)
        return client


class Password(AccessCase):
    def setUp(self):
        self.server = self.start("--requirepass", SECRET, "--loglevel", "debug")

    def test_only_the_password_opens_the_server(self):
        client = self.connect(self.server)
        for command in ("PING", "INFO", "MULTI", "COMMAND", "HELLO 3", "SUBSCRIBE c", "BF.ADD f x"):
            self.assert_error("NOAUTH", client, *command.split())
        for wrong in ("", SECRET[:-1], SECRET + "\0", SECRET.upper()):
            self.assert_error("WRONGPASS", client, "AUTH", wrong)
        self.assert_error("WRONGPASS", client, "AUTH", "nobody", SECRET)
        self.assertEqual(client("HELLO", 3, "AUTH", "default", SECRET)[b"proto"], 3)
        self.assert_error("WRONGPASS", client, "AUTH", "wrong")
        self.assertEqual(client("DBSIZE"), 0)
        client("RESET")
        self.assert_error("NOAUTH", client, "DBSIZE")

    def test_only_small_requests_before_auth(self):
        for start in (b"*11\r\n", b"*2\r\n$4\r\nAUTH\r\n$16385\r\n"):
            client = self.connect(self.server)
            client.sock.sendall(start)
            self.assertIn("unauthenticated", str(client.read()))
            self.assertRaises(ConnectionError, client.read)
        replies = self.connect(self.server).pipeline(
            [("AUTH", SECRET), ("BF.MADD", "f", "x" * 20000, *range(20))]
        )
        self.assertEqual(replies, ["OK", [1] * 21])

    def test_changing_it(self):
        operator, waiting = self.login(self.server, SECRET), self.connect(self.server)
        operator("CONFIG", "SET", "requirepass", "new")
        self.assert_error("WRONGPASS", waiting, "AUTH", SECRET)
        self.login(self.server, "new")
        operator("CONFIG", "SET", "requirepass", "")
        self.assertEqual(waiting("PING"), "PONG")
        self.assert_error("without any password configured", waiting, "AUTH", "new")

    def test_passwords_are_never_recorded(self):
        client = self.login(self.server, SECRET)
        client("CONFIG", "SET", "slowlog-log-slower-than", 0)
        commands = [
            ("AUTH", SECRET),
            ("AUTH", "default", SECRET + "!"),
            ("HELLO", 2, "AUTH", "default", SECRET),
            ("CONFIG", "SET", "masterauth", SECRET),
            ("ACL", "SETUSER", "app", f">{SECRET}"),
            ("ACL", "SETUSER", "app", SECRET),
        ]
        client.pipeline([*commands, ("MULTI",), *commands, ("EXEC",), ("AUHT", SECRET)])
        records = client.pipeline(
            [("SLOWLOG", "GET", -1), ("ACL", "LOG"), ("ACL", "LIST"), ("INFO", "all")]
        )
        self.assertIn([b"AUTH", b"(redacted)"], [entry[3] for entry in records[0]])
        self.assertNotIn(SECRET, repr(records) + self.server.log())

    def test_a_bad_rule_that_may_be_a_password_is_not_repeated(self):
        client = self.login(self.server, SECRET)
        for rule in (SECRET, f"<{SECRET}", f"#{SECRET}", f"(>{SECRET})"):
            client.send("ACL", "SETUSER", "app", "on", rule)
            error = str(client.read())
            self.assertIn("modifier 2:", error)
            self.assertNotIn(SECRET, error)
        self.assert_error("modifier '+nosuch':", client, "ACL", "SETUSER", "app", "+nosuch")


class Users(AccessCase):
    def setUp(self):
        self.server = self.start()
        self.operator = self.connect(self.server)

    def user(self, *rules):
        self.operator("ACL", "SETUSER", "app", "reset", "on", f">{SECRET}", *rules)
        return self.login(self.server, "app", SECRET)

    def assert_verdicts(self, client, allowed, refused):
        for command in allowed + refused:
            client.send(*command.split())
            reply = str(client.read())
            self.assertEqual("NOPERM" in reply, command in refused, f"{command}: {reply}")

    def test_later_rules_win_over_earlier_ones(self):
        app = self.user("~*", "+@bloom", "-@write", "+bf.add", "+client", "-client|kill")
        self.assert_verdicts(
            app,
            ["BF.ADD f x", "BF.EXISTS f x", "CLIENT ID", "HELLO"],
            ["BF.MADD f x", "CF.EXISTS f x", "CLIENT KILL ID 99", "PING", "FLUSHALL"],
        )
        self.assert_verdicts(
            self.user("~*", "+@all", "-@dangerous"),
            ["SET a 1", "ACL WHOAMI", "PING"],
            ["FLUSHALL", "KEYS *", "CONFIG GET dir", "ACL SETUSER app +@all", "SAVE", "INFO"],
        )

    def test_reading_does_not_allow_scripts_and_connection_allows_wait(self):
        self.assert_verdicts(
            self.user("~*", "+@read", "+@connection"),
            ["GET k", "WAIT 0 0"],
            ["EVAL_RO return 0", "EVALSHA_RO abc 0"],
        )

    def test_every_key_of_a_command_is_checked(self):
        self.assert_verdicts(
            self.user("+@all", "~own:*"),
            ["MSET own:a other own:b other", "BITOP OR own:c own:a", "EVAL return 1 own:a other"],
            [
                "MSET own:a 1 other 2",
                "DEL own:a other",
                "RENAME own:a other",
                "COPY other own:a",
                "BITOP OR own:c other",
                "BF.MERGE own:f other",
                "MEMORY USAGE other",
                "DUMP other",
                "WATCH other",
                "EVAL return 2 own:a other",
            ],
        )

    def test_read_only_and_write_only_keys(self):
        self.assert_verdicts(
            self.user("+@all", "~own", "%R~r", "%W~w"),
            ["GET r", "SET w 1", "DEL w", "BF.ADD w x", "COPY r w", "BF.MERGE own r"],
            [
                *("SET r 1", "BF.ADD r x", "COPY own r", "RENAME r own", "BF.MERGE r own"),
                *("GET w", "SET w 1 GET", "GETDEL w", "INCR w", "COPY w own", "RENAME w own"),
                *("BITOP OR own w", "BF.MERGE own w", "BF.SCANDUMP w 0"),
                *("SET w 1 IFEQ guess", "SET w 1 IFDNE 0123456789abcdef"),
            ],
        )

    def test_a_pipeline_is_checked_key_by_key(self):
        adds = [("BF.ADD", key, i) for i, key in enumerate(["own", "own", "other", "other", "own"])]
        replies = self.user("+@all", "~own").pipeline(adds)
        self.assertEqual([str(reply)[:6] for reply in replies], ["1", "1", "NOPERM", "NOPERM", "1"])

    def test_inside_scripts(self):
        app = self.user("+@all", "-del", "~own")
        for call in ("'set', 'other', 1", "'del', 'own'", "'publish', 'news', 1"):
            self.assert_error("ACL failure in script", app, "EVAL", f"redis.call({call})", 0)
        self.assert_error("not allowed", app, "EVAL", "redis.call('auth', 'default', '')", 0)
        self.assertEqual(app("EVAL", "return redis.call('incr', 'own')", 0), 1)
        self.assertEqual(self.operator("KEYS", "*"), [b"own"])

    def test_inside_transactions(self):
        app = self.user("+@all", "~own")
        replies = app.pipeline([("MULTI",), ("SET", "own", 1), ("SET", "other", 1), ("EXEC",)])
        self.assertEqual([str(reply)[:6] for reply in replies[2:]], ["NOPERM", "EXECAB"])
        app.pipeline([("MULTI",), ("SET", "own", 1)])
        self.operator("ACL", "SETUSER", "app", "resetkeys")
        self.assertIn("NOPERM", str(app("EXEC")[0]))
        self.assertEqual(self.operator("DBSIZE"), 0)

    def test_channels(self):
        app = self.user("+@all", "&news.*")
        self.assert_verdicts(
            app,
            ["PUBLISH news.a other", "PSUBSCRIBE news.*"],
            ["PUBLISH other x", "SUBSCRIBE news.a other", "PSUBSCRIBE news.?"],
        )
        self.operator("ACL", "SETUSER", "app", "resetchannels")
        self.assertRaises(ConnectionError, app.read)

    def test_passwords_and_switching_off(self):
        app = self.user("+ping", ">second", f"#{hashlib.sha256(b'third').hexdigest()}")
        self.operator("ACL", "SETUSER", "app", f"<{SECRET}")
        self.assert_error("WRONGPASS", app, "AUTH", "app", SECRET)
        self.assertEqual([app("AUTH", "app", word) for word in ("second", "third")], ["OK", "OK"])
        self.operator("ACL", "SETUSER", "app", "off")
        self.assert_error("WRONGPASS", app, "AUTH", "app", "second")
        self.operator("ACL", "SETUSER", "default", "off")
        self.assert_error("NOAUTH", self.connect(self.server), "PING")

    def test_deleting_a_user_closes_its_connections(self):
        idle, app = self.user("+@all", "~*"), self.login(self.server, "app", SECRET)
        self.assert_error("cannot be removed", app, "ACL", "DELUSER", "app", "default")
        commands = [("MULTI",), ("ACL", "DELUSER", "app", "nobody"), ("SET", "a", 1), ("EXEC",)]
        deleted, refusal = app.pipeline(commands)[-1]
        self.assertEqual((deleted, str(refusal)[:6]), (1, "NOAUTH"))
        self.assertRaises(ConnectionError, app.read)
        self.assertRaises(ConnectionError, idle.read)
        self.assertEqual(self.operator("ACL", "USERS"), [b"default"])

    def test_a_bad_rule_changes_nothing(self):
        self.user("+get", "~a")
        before = self.operator("ACL", "LIST")
        for rules in (
            *(["yes"], ["+nosuch"], ["-@nosuch"], ["%X~a"], ["%~a"], ["%R"], ["~a\nb"], ["#abc"]),
            *(["<unknown"], ["(+set ~b)"], ["~*", "~b"], ["~" + "x" * 1025]),
            [f">{i}" for i in range(17)],
            [f"~{i}" for i in range(1025)],
        ):
            for name in ("app", "new"):
                self.assert_error("modifier", self.operator, "ACL", "SETUSER", name, "+set", *rules)
        self.assert_error("Usernames", self.operator, "ACL", "SETUSER", "a\nuser b")
        self.assertEqual(self.operator("ACL", "LIST"), before)

    def test_rules_may_name_the_categories_of_redis_8s_other_types(self):
        rules = [f"-@{name}" for name in ["list", "stream", "json", "search", "timeseries"]]
        self.assert_verdicts(self.user("+@bloom", "~*", *rules), ["BF.ADD f x"], ["GET k"])

    def test_describing_users(self):
        app = self.user("~a*", "%R~b*", "&c", "+@READ", "-get", "+acl|whoami")
        self.assertEqual(app("ACL", "WHOAMI"), b"app")
        self.assertEqual(
            as_map(self.operator("ACL", "GETUSER", "app")),
            {
                "flags": [b"on"],
                "passwords": [hashlib.sha256(SECRET.encode()).hexdigest().encode()],
                "commands": b"-@all +@read -get +acl|whoami",
                "keys": b"~a* %R~b*",
                "channels": b"&c",
                "selectors": [],
            },
        )
        self.assertEqual(self.operator("ACL", "DRYRUN", "app", "MGET", "a", "b"), "OK")
        self.assertIn(b"access the 'z' key", self.operator("ACL", "DRYRUN", "app", "MGET", "z"))
        self.assertIn(b"cf.del", self.operator("ACL", "CAT", "cuckoo"))
        self.assertIn(b"eval", self.operator("ACL", "CAT", "scripting"))
        self.assertRegex(self.operator("ACL", "GENPASS", 33), rb"^[0-9a-f]{9}$")

    def test_the_log_of_refusals(self):
        app = self.user("+get")
        app.pipeline([("GET", "k"), ("PING",), ("PING",), ("AUTH", "app", "wrong")])
        entries = [as_map(entry) for entry in self.operator("ACL", "LOG")]
        self.assertEqual(
            [(entry["reason"], entry["object"], entry["count"]) for entry in entries],
            [(b"auth", b"AUTH", 1), (b"command", b"ping", 2), (b"key", b"k", 1)],
        )
        app.pipeline([("GET", i) for i in range(200)])
        self.assertEqual(len(self.operator("ACL", "LOG", 1000)), 128)
        self.assertEqual(self.operator.info()["acl_access_denied_key"], "201")
        self.operator("ACL", "LOG", "RESET")
        self.assertEqual(self.operator("ACL", "LOG"), [])


class StoredUsers(AccessCase):
    def server_with_file(self, text):
        server = self.own(Server("--requirepass", "operator"))
        path = server.home / "users.acl"
        path.write_bytes(text.encode())
        server.args += ["--aclfile", path]
        return server, path

    def test_rewrite_keeps_users_and_their_odd_text(self):
        server = self.own(Server())
        server.conf = server.home / "test.conf"
        server.conf.write_text(f"user app on >{SECRET} ~a* +@read\nrequirepass old\n")
        operator = self.login(server.start(), "old")
        operator("ACL", "SETUSER", "o'neill\u00e9", "on", "nopass", '~"\\*', "&#", "+@all", "-get")
        users = operator("ACL", "LIST")
        operator("CONFIG", "REWRITE")
        self.assertNotIn(SECRET, server.conf.read_text())
        server.stop()
        self.assertEqual(self.login(server.start(), "old")("ACL", "LIST"), users)
        server.stop()
        self.login(server.start("--requirepass", "new"), "new")

    def test_a_default_user_that_overrides_requirepass_is_reported(self):
        server, _ = self.server_with_file("user default on nopass ~* +@all\n")
        self.assertIn("requirepass is ignored", server.start().log())

    def test_load_and_save(self):
        server, path = self.server_with_file(
            "\ufeff# Users.\r\nUSER stays ON >a +ping\r\n\r\nuser goes on >b +ping"
        )
        server.start()
        self.assert_error("NOAUTH", self.connect(server), "PING")
        operator = self.login(server, "operator")
        stays, goes = self.login(server, "stays", "a"), self.login(server, "goes", "b")

        path.write_text("user stays on >a +echo\nuser stays off\n")
        self.assert_error("line 2: user 'stays' is declared twice", operator, "ACL", "LOAD")
        self.assertEqual([stays("PING"), goes("PING")], ["PONG", "PONG"])

        path.write_text("user stays on >a +echo\nuser comes on >c\n")
        operator("ACL", "LOAD")
        self.assert_error("NOPERM", stays, "PING")
        self.assertRaises(ConnectionError, goes.read)
        self.login(server, "comes", "c")

        operator("ACL", "SETUSER", "saved", "on", ">d", "%W~w*")
        operator("ACL", "SAVE")
        users = operator("ACL", "LIST")
        server.stop()
        self.assertEqual(self.login(server.start(), "operator")("ACL", "LIST"), users)

    def test_a_bad_file_stops_start_up(self):
        server, path = self.server_with_file("\nport 1\n")
        self.assertIn(f"{path}, line 2: a line must start with 'user'", server.start_fails())
        self.assertIn("not in both", server.start_fails("--user", "app", "on"))


class ProtectedMode(AccessCase):
    def test_outsiders_are_refused_until_there_is_a_password(self):
        address = own_outside_address()
        if not address:
            self.skipTest("this machine has only loopback addresses")
        server = self.start()
        local = self.connect(server)

        def outsider():
            """The server listens on loopback only; it is the source address that counts."""
            sock = socket.create_connection(("127.0.0.1", server.port), PATIENCE, (address, 0))
            return self.own(Client(sock=sock))

        refused = outsider()
        self.assertRegex(str(refused.read()), "^DENIED .*protected mode")
        self.assertRaises(ConnectionError, refused.read)
        wait_until(lambda: local.info()["rejected_connections"] == "1")
        local("CONFIG", "SET", "requirepass", SECRET)
        self.assertEqual(outsider()("AUTH", SECRET), "OK")
        local("CONFIG", "SET", "requirepass", "", "protected-mode", "no")
        self.assertEqual(outsider()("PING"), "PONG")
