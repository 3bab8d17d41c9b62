"""The settings file, the flags and CONFIG."""

import os
import re
import subprocess
import unittest

from harness import BINARY, PATIENCE, ROOT, Server, ServerTest

CLEAN = """\
# A comment, which isn't parsed.
timeout 300
save 900 1
save 60 5000
maxmemory 64mb
appendfsync always
bf-error-rate 0.0001
masteruser replicator
"""
CLEAN_VALUES = {
    "timeout": "300",
    "save": "900 1 60 5000",
    "maxmemory": str(64 << 20),
    "appendfsync": "always",
    "bf-error-rate": "0.0001",
    "masteruser": "replicator",
}


def run(*args):
    return subprocess.run(
        [BINARY, *args], capture_output=True, text=True, timeout=PATIENCE, check=True
    ).stdout


def config(client, *patterns):
    words = [word.decode() for word in client("CONFIG", "GET", *patterns)]
    return dict(zip(words[::2], words[1::2], strict=True))


class SettingsCase(ServerTest):
    def server_with(self, text, *flags):
        server = self.own(Server(*flags))
        server.conf = server.home / "test.conf"
        server.conf.write_bytes(text if isinstance(text, bytes) else text.encode())
        return server

    def restarted(self, server):
        server.stop()
        return self.connect(server.start())


class Files(SettingsCase):
    def test_files_as_people_save_them(self):
        variants = {
            "clean": CLEAN,
            "CRLF with a BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
            "a BOM before a setting": "\ufeff" + CLEAN.split("\n", 1)[1],
            "CR": CLEAN.replace("\n", "\r"),
            "upper case": CLEAN.upper().replace("REPLICATOR", "replicator"),
            "blank lines and tabs": CLEAN.replace(" ", "\t ").replace("\n", " \n\n \n  "),
            "no last newline": CLEAN.rstrip(),
            "double quotes": re.sub(r"(?m)^([a-z-]+) (.*)", r'\1 "\2"', CLEAN),
            "single quotes": re.sub(r"(?m)^([a-z-]+) (.*)", r"\1 '\2'", CLEAN),
            "a Latin-1 comment": b"# caf\xe9\n" + CLEAN.encode(),
        }
        for name, text in variants.items():
            with self.subTest(name):
                client = self.connect(self.server_with(text).start())
                self.assertEqual(config(client, *CLEAN_VALUES), CLEAN_VALUES)

    def test_a_bad_line_stops_start_up_with_its_place_and_cause(self):
        causes = {
            "timout 5": "unknown setting 'timout'",
            "timeout": "timeout: a value is missing",
            "timeout five": "timeout: argument couldn't be parsed into an integer",
            "timeout = 5": "timeout: write the value without '='",
            "timeout 5 # seconds": "timeout: a comment needs a line of its own",
            "timeout\u00a05": "expected a setting's name and a plain space",
            "port 65536": "port: argument must be between 0 and 65535",
            "maxmemory 1.5gb": "maxmemory: argument must be a memory value",
            "maxmemory 99999999999gb": "maxmemory: argument must be a memory value",
            "bf-error-rate 0,01": "bf-error-rate: argument must be a number between 0 and 1",
            "appendonly true": "appendonly: argument must be 'yes' or 'no'",
            "appendfsync often": "appendfsync: argument(s) must be one of the following: always",
            "save 60": "save: Invalid save parameters",
            'dir "data': "unbalanced quotes",
            "import dump.rdb": "--import belongs on the command line",
            "include missing.conf": "cannot open missing.conf",
            "user app on # ours": "a comment needs a line of its own",
            "user app enabled": "user 'app', rule 1: Syntax error: unknown word",
            "user app on +nosuch": "user 'app', rule '+nosuch': Unknown command",
        }
        for line, cause in causes.items():
            with self.subTest(line):
                server = self.server_with(f"# First.\r\n\r\n{line}\r\n")
                self.assertIn(f"{server.conf}, line 3: {cause}", server.start_fails())

    def test_unreadable_files_are_named(self):
        server = self.server_with(CLEAN.encode("utf-16"))
        self.assertIn("UTF-16", server.start_fails())
        server.conf.write_text(f"include {server.conf}\n")
        self.assertIn("does a file include itself?", server.start_fails())
        server.conf.unlink()
        self.assertIn(f"cannot open {server.conf}", server.start_fails())

    def test_a_mistyped_password_stays_out_of_the_message(self):
        for line in (
            "requirepass=hunter2",
            "requirepass hunter2 hunter2",
            'masterauth "hunter2',
            "user app on hunter2",
            "user app on <hunter2",
        ):
            with self.subTest(line):
                self.assertNotIn("hunter2", self.server_with(line).start_fails())

    def test_later_lines_and_includes_win_and_flags_win_over_both(self):
        server = self.server_with("", "--maxclients", 77, "--save", 5, 6, "--filter-strict")
        (server.home / "more.inc").write_text("timeout 2000\ndatabases 3\n")
        server.conf.write_text(
            f"timeout 1000\nmaxclients 5\nsave 1 2\ninclude {server.home}/*.inc\ndatabases 4\n"
        )
        wanted = {
            "timeout": "2000",
            "databases": "4",
            "maxclients": "77",
            "save": "5 6",
            "filter-strict": "yes",
        }
        self.assertEqual(config(self.connect(server.start()), *wanted), wanted)


class Flags(SettingsCase):
    def test_version(self):
        self.assertRegex(run("--version"), r"^bloomery \d+\.\d+\.\d+\n$")

    def test_bad_flags(self):
        server = self.own(Server())
        self.assertIn("unknown flag --prot", server.start_fails("--prot", 1))
        self.assertIn("--timeout: a value is missing", server.start_fails("--timeout"))
        self.assertIn("--databases: argument must be between", server.start_fails("--databases=0"))


class Config(SettingsCase):
    def test_get_takes_patterns_aliases_and_any_case(self):
        client = self.connect(self.start())
        self.assertEqual(
            config(client, "BF-*", "bf-error-rate", "slave-priority", "nosuch"),
            {
                "bf-error-rate": "0.001",
                "bf-initial-size": "100",
                "bf-expansion-factor": "2",
                "slave-priority": "100",
            },
        )
        client("HELLO", 3)
        self.assertEqual(client("CONFIG", "GET", "databases"), {b"databases": b"16"})

    def test_set_takes_effect_whole_or_not_at_all(self):
        client = self.connect(self.start())
        client("CONFIG", "SET", "bf-initial-size", 500, "maxmemory", "20mb")
        for pairs, error in (
            (("timeout", -1), "argument 'timeout') - argument must be between"),
            (("nosuch", 1), "Unknown option"),
            (("BF-INITIAL-SIZE", 1), "duplicate parameter"),
            (("timeout",), "syntax error"),
        ):
            self.assert_error(error, client, "CONFIG", "SET", "bf-initial-size", 9, *pairs)
        client("BF.ADD", "f", "x")
        self.assertEqual(client("BF.INFO", "f", "CAPACITY"), [500])
        self.assertEqual(client.info()["maxmemory"], str(20 << 20))

    def test_set_cannot_point_the_server_at_other_files(self):
        server = self.start()
        client = self.connect(server)
        before = config(client, "*")
        paths = [name for name in before if re.search("(file|dir|socket)$", name)]
        self.assertLessEqual({"dir", "logfile", "aclfile", "tls-key-file"}, set(paths))
        for name in [*paths, "import"]:
            self.assert_error("immutable", client, "CONFIG", "SET", name, server.home / "other")
        self.assert_error("Unknown option", client, "CONFIG", "SET", "include", server.home / "x")
        self.assertEqual(config(client, "*"), before)

    def test_a_fixed_setting_takes_the_value_that_it_has(self):
        server = self.start("--bind", "127.0.0.1")
        client = self.connect(server)
        client("CONFIG", "SET", "bind", "127.0.0.1", "dir", server.dir, "timeout", 5)
        self.assert_error("immutable", client, "CONFIG", "SET", "databases", 15, "timeout", 6)
        self.assertEqual(config(client, "timeout"), {"timeout": "5"})

    def wrapped(self, server, prefix):
        server.binary = server.home / "wrapper"
        server.binary.write_text(f'#!/bin/sh\nexec {prefix} {BINARY} "$@"\n')
        server.binary.chmod(0o755)
        return self.connect(server.start())

    def test_rewrite_keeps_a_maxclients_that_the_system_lowered(self):
        for text in "", "maxclients 5000\n":
            server = self.server_with(text)
            client = self.wrapped(server, "prlimit --nofile=100")
            self.assertEqual(config(client, "maxclients"), {"maxclients": "36"})
            client("CONFIG", "REWRITE")
            self.assertEqual(re.findall("maxclients.*", server.conf.read_text()), text.splitlines())
            client("CONFIG", "SET", "maxclients", 20)
            client("CONFIG", "REWRITE")
            self.assertIn("maxclients 20\n", server.conf.read_text())

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file any group")
    def test_rewrite_works_when_the_group_of_the_file_is_unmapped(self):
        server = self.server_with("timeout 1\n")
        os.chown(server.conf, 0, 4321)
        client = self.wrapped(server, "unshare --map-root-user")
        client("CONFIG", "SET", "timeout", 200)
        client("CONFIG", "REWRITE")
        self.assertIn("timeout 200\n", server.conf.read_text())

    def test_rewrite_keeps_comments_order_units_and_line_ends(self):
        server = self.server_with(CLEAN.replace("\n", "\r\n")).start()
        server.conf.chmod(0o640)
        client = self.connect(server)
        client("CONFIG", "SET", "timeout", 900, "save", "", "slowlog-max-len", 7)
        client("CONFIG", "REWRITE")
        first = server.conf.read_bytes()
        kept = CLEAN.replace("timeout 300", "timeout 900")
        kept = kept.replace("save 900 1\nsave 60 5000", 'save ""')
        self.assertTrue(first.startswith(kept.replace("\n", "\r\n").encode()), first)
        self.assertEqual(server.conf.stat().st_mode & 0o777, 0o640)
        client("CONFIG", "REWRITE")
        self.assertEqual(server.conf.read_bytes(), first)
        before = config(client, "*")
        self.assertEqual(config(self.restarted(server), "*"), before)

    def test_rewrite_wins_over_an_included_file(self):
        server = self.server_with("")
        (server.home / "base.inc").write_text("timeout 2000\nsave 10 10\n")
        server.conf.write_text(f"timeout 1000\ninclude {server.home}/base.inc\n")
        client = self.connect(server.start())
        client("CONFIG", "SET", "timeout", 0, "save", "20 20")
        client("CONFIG", "REWRITE")
        wanted = {"timeout": "0", "save": "20 20"}
        self.assertEqual(config(self.restarted(server), *wanted), wanted)

    def test_rewrite_leaves_alone_what_has_not_changed(self):
        server = self.server_with("")
        (server.home / "secrets.inc").write_text("masterauth hidden\nuser a on >first +ping\n")
        text = (
            f"include {server.home}/secrets.inc\n"
            "# The batch job.\nuser b on >second +get\n# The probe.\nuser c on nopass +ping\n"
            "# Often.\nsave 60 1000\n# Seldom.\nsave 900 1\n"
            "client-output-buffer-limit normal 0 0 0\n"
            "client-output-buffer-limit pubsub 64mb 8mb 60\n"
            f"port {server.port}\ndir {server.dir}\n"
        )
        server.conf.write_text(text + "timeout 100\n")
        client = self.connect(server.start())
        client("CONFIG", "SET", "timeout", 200)
        client("CONFIG", "REWRITE")
        self.assertEqual(server.conf.read_text(), text + "timeout 200\n")

    def test_rewrite_never_declares_an_included_user_again(self):
        server = self.server_with("")
        included = server.home / "users.inc"
        included.write_text("user a on >first +ping\n")
        server.conf.write_text(f"include {included}\n")
        client = self.connect(server.start())
        client("ACL", "SETUSER", "b")
        self.assert_error("an included file declares some", client, "CONFIG", "REWRITE")
        self.assertEqual(server.conf.read_text(), f"include {included}\n")
        included.write_text("")
        client("CONFIG", "REWRITE")
        self.assertEqual(self.restarted(server)("ACL", "USERS"), [b"default", b"a", b"b"])

    def test_text_stays_text_in_a_rewritten_file(self):
        server = self.server_with("").start()
        values = {
            "masteruser": 'x"\ntimeout 5\r\n# \\x41 %s \u00e9',
            "masterauth": "#it's",
            "replica-announce-ip": " ",
            "timeout": "0",
        }
        client = self.connect(server)
        client("CONFIG", "SET", *(word for pair in values.items() for word in pair))
        client("CONFIG", "REWRITE")
        self.assertEqual(config(self.restarted(server), *values), values)

    def test_rewrite_needs_its_file(self):
        self.assert_error("without a config file", self.connect(self.start()), "CONFIG", "REWRITE")
        server = self.server_with(CLEAN).start()
        server.conf.write_text("timeout soon\n")
        self.assert_error("line 1: timeout", self.connect(server), "CONFIG", "REWRITE")
        server.conf.unlink()
        self.assert_error("cannot open", self.connect(server), "CONFIG", "REWRITE")


class SamplesAndDocs(SettingsCase):
    def setUp(self):
        rows = re.findall(r"(?m)^  --(\S+) .*?(?:  \(default: (.*)\))?\n +(.*)$", run("--help"))
        self.rows = {name: (default, meaning) for name, default, meaning in rows}

    def test_the_manual_has_every_setting_as_the_server_has_it(self):
        text = (ROOT / "docs" / "settings.md").read_text().replace("\\*", "*")
        rows = re.findall(r"(?m)^\| `(\S+)` \| .* \| (?:`(.*)`|none) \| (yes|no) \| (.*) \|$", text)
        self.assertEqual([row[0] for row in rows], list(self.rows))
        client = self.connect(self.start())
        for name, default, live, meaning in rows:
            with self.subTest(name):
                self.assertEqual(default, self.rows[name][0])
                self.assertIn(self.rows[name][1], meaning)
                client.send("CONFIG", "SET", name, "\0")
                self.assertEqual("immutable" in str(client.read()), live == "no")

    def test_the_sample_shows_every_default(self):
        sample = (ROOT / "conf" / "bloomery.conf").read_text()
        lines = dict(re.findall(r"(?m)^\n(?:#.*\n)+# ([a-z-]+) (.*)$", sample))
        for name in self.rows.keys() - {"import", "import-replace", "user"}:
            self.assertEqual(lines.get(name), self.rows[name][0] or '""', name)
        text = "".join(f"{name} {value}\n" for name, value in lines.items() if name in self.rows)
        plain, spelled_out = (
            config(self.connect(self.server_with(conf).start()), "*") for conf in (sample, text)
        )
        own = {"port": "", "dir": ""}
        self.assertEqual(plain | own, spelled_out | own)

    def test_the_redisbloom_sample(self):
        client = self.connect(self.start(conf=ROOT / "conf" / "redisbloom.conf"))
        wanted = {"filter-layout": "redisbloom", "bf-error-rate": "0.01"}
        self.assertEqual(config(client, *wanted), wanted)
