"""INFO, COMMAND, SLOWLOG and LATENCY."""

import re

from harness import Server, ServerTest, wait_until

SPIN = """
local function now() local t = redis.call('time') return t[1] * 1000 + t[2] / 1000 end
local start = now()
while now() < start + ARGV[1] do end
"""


def counters(text):
    return {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", text)}


def spelled(argument):
    """An argument of COMMAND DOCS, as a manual would write it."""
    parts = [spelled(part) for part in argument.get(b"arguments", [])]
    flags = argument.get(b"flags", [])
    text = {
        b"pure-token": "",
        b"block": " ".join(parts),
        b"oneof": f"<{' | '.join(parts)}>",
    }.get(argument[b"type"], argument[b"name"].decode())
    text += f" [{text} ...]" if "multiple" in flags else ""
    text = f"{argument.get(b'token', b'').decode()} {text}".strip()
    return f"[{text}]" if "optional" in flags else text


class Introspection(ServerTest):
    def setUp(self):
        self.server = self.start()
        self.client = self.connect(self.server)

    def titles(self, *sections):
        return re.findall(r"# (\w+)\r\n", self.client("INFO", *sections).decode())

    def test_info_sections(self):
        usual = "Server Clients Memory Persistence Stats Replication CPU Modules".split()
        self.assertEqual(self.titles()[:11], [*usual, "Errorstats", "Cluster", "Keyspace"])
        self.assertEqual(self.titles("DEFAULT"), self.titles())
        self.assertEqual(set(self.titles("ALL")), {*self.titles(), "Commandstats"})
        self.assertEqual(self.titles("cpu", "SERVER", "server"), ["Server", "CPU"])
        self.assertEqual(self.client("INFO", "nosuch"), b"")

    def test_info_identifies_the_process(self):
        info = self.client.info()
        self.assertEqual(info["process_id"], str(self.server.process.pid))
        self.assertEqual(info["tcp_port"], str(self.server.port))
        self.assertRegex(info["run_id"], "^[0-9a-f]{40}$")
        self.assertRegex(info["module"], r"^name=bf,ver=\d+")
        self.assertEqual((info["cluster_enabled"], info["arch_bits"]), ("0", "64"))
        self.server.stop()
        self.assertNotEqual(self.connect(self.server.start()).info()["run_id"], info["run_id"])

    def test_users_text_cannot_break_a_line_of_info(self):
        server = self.own(Server())
        server.conf = server.home / "a\\b:c\r\nrole:slave.conf"
        server.conf.write_text("")
        client = self.connect(server.start())
        client.pipeline([("EVAL", "return {err = 'A:B=1,\\\\ text'}", 0)])
        for line in client("INFO", "all").decode().split("\r\n"):
            self.assertRegex(line, r"^(|# \w+|[\w.|-]+:[^:\\\n]*)$")
        self.assertEqual(client.info()["role"], "master")

    def test_info_counts_and_resetstat(self):
        before = int(self.client.info()["used_memory"])
        self.client("CONFIG", "RESETSTAT")
        self.client.pipeline(
            [
                ("BF.RESERVE", "f", 0.01, 1000000),
                *[("BF.ADD", "f", i) for i in range(5)],
                *[("BF.ADD", "f"), ("GET", "f"), ("GET", "missing"), ("CF.DEL", "missing", 1)],
                *[("SELECT", 3), ("SET", "k", 1, "EX", 1000)],
            ]
        )
        info = self.client.info("all")
        self.assertEqual(info["total_commands_processed"], "12")
        adds, gets = counters(info["cmdstat_bf.add"]), counters(info["cmdstat_get"])
        self.assertEqual((adds["calls"], adds["rejected_calls"], adds["failed_calls"]), (5, 1, 0))
        self.assertEqual((gets["calls"], gets["rejected_calls"], gets["failed_calls"]), (2, 0, 1))
        self.assertEqual(
            {name: value for name, value in info.items() if name.startswith("errorstat")},
            {"errorstat_ERR": "count=2", "errorstat_WRONGTYPE": "count=1"},
        )
        self.assertEqual(info["db0"], "keys=1,expires=0,avg_ttl=0")
        self.assertTrue(900000 < counters(info["db3"])["avg_ttl"] <= 1000000)
        self.assertGreater(int(info["used_memory"]), before + 1000000)
        wait_until(lambda: int(self.client.info()["instantaneous_ops_per_sec"]) > 0)
        self.client("CONFIG", "RESETSTAT")
        self.assertEqual(
            list(self.client.info("commandstats", "errorstats")), ["cmdstat_config|resetstat"]
        )

    def test_a_run_on_one_key_is_counted_as_if_it_was_sent_singly(self):
        def accounts(send):
            self.client("DEL", "f")
            self.client("BF.RESERVE", "f", 0.000001, 10, "NONSCALING")
            self.client("SLOWLOG", "RESET")
            self.client("CONFIG", "RESETSTAT")
            send(requests)
            info = self.client.info("all")
            adds = counters(info["cmdstat_bf.add"])
            slow = [entry[3] for entry in self.client("SLOWLOG", "GET", -1)]
            return (
                [adds["calls"], adds["failed_calls"], info["errorstat_ERR"]],
                [info["keyspace_hits"], info["keyspace_misses"]],
                [words for words in slow if words[0].startswith(b"BF.")],
            )

        requests = [("BF.ADD", "f", i) for i in range(100)]
        requests += [("BF.EXISTS", key, i) for key in ("f", "missing") for i in range(30)]
        self.client("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 1000)
        together = accounts(self.client.pipeline)
        self.assertEqual(together[:2], ([100, 90, "count=90"], ["30", "30"]))
        self.assertEqual(len(together[2]), len(requests))
        singly = accounts(lambda each: [self.client.pipeline([request]) for request in each])
        self.assertEqual(together, singly)

    def test_invented_error_codes_are_bounded(self):
        codes = ["X" + "".join(chr(65 + int(digit)) for digit in str(i)) for i in range(200)]
        self.client.pipeline([("EVAL", "return {err = ARGV[1]}", 0, f"{c} text") for c in codes])
        self.assertEqual(len(self.client.info("errorstats")), 128)

    def test_lists_of_arguments_have_their_stated_limits(self):
        for command, word, most in (
            ("INFO", "cpu", 256),
            ("CONFIG GET", "port", 256),
            ("COMMAND INFO", "ping", 1024),
            ("COMMAND DOCS", "ping", 1024),
            ("CLIENT LIST ID", 1, 1024),
            ("ACL SETUSER app", "off", 4096),
        ):
            self.client(*command.split(), *[word] * most)
            self.assert_error(str(most), self.client, *command.split(), *[word] * (most + 1))

    def test_slowlog(self):
        self.client("CLIENT", "SETNAME", "me")
        self.client("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 3)
        self.client.pipeline([("PING",)] * 5 + [("BF.MADD", "f", "x" * 200, *range(50))])
        newest, *older = self.client("SLOWLOG", "GET")
        self.assertEqual([entry[0] for entry in older], [newest[0] - 1, newest[0] - 2])
        self.assertEqual(newest[3][:3], [b"BF.MADD", b"f", b"x" * 128 + b"... (72 more bytes)"])
        self.assertEqual(newest[3][31:], [b"... (22 more arguments)"])
        self.assertEqual(newest[4:], [b"127.0.0.1:%d" % self.client.sock.getsockname()[1], b"me"])
        self.client("CONFIG", "SET", "slowlog-log-slower-than", -1)
        self.assertEqual(self.client("SLOWLOG", "LEN"), 3)
        self.client("SLOWLOG", "RESET")
        self.assertEqual(self.client("SLOWLOG", "GET", -1), [])

    def test_a_slow_command_shows_in_slowlog_and_latency(self):
        self.assertEqual(self.client("LATENCY", "LATEST"), [])
        self.client("CONFIG", "SET", "latency-monitor-threshold", 20)
        self.client("EVAL", SPIN, 0, 30)
        slow = [entry for entry in self.client("SLOWLOG", "GET") if entry[3][0] == b"EVAL"]
        self.assertGreater(slow[0][2], 29000)
        _, time, latest, worst = self.client("LATENCY", "LATEST")[0]
        self.assertGreaterEqual(worst, max(latest, 29))
        self.assertIn(time, [sample[0] for sample in self.client("LATENCY", "HISTORY", "command")])
        self.client("CONFIG", "SET", "latency-monitor-threshold", 0)
        self.assertEqual(self.client("LATENCY", "RESET", "command", "nosuch"), 1)
        self.assertEqual(self.client("LATENCY", "HISTORY", "command"), [])

    def test_command_info_list_and_getkeys(self):
        self.assertEqual(len(self.client("COMMAND")), self.client("COMMAND", "COUNT"))
        get, mset, missing = self.client("COMMAND", "INFO", "GET", "mset", "nosuch")
        self.assertEqual(
            get[:7], [b"get", 2, ["readonly", "fast"], 1, 1, 1, ["@read", "@string", "@fast"]]
        )
        self.assertEqual((mset[1], mset[3:6], missing), (-3, [1, -1, 2], None))
        names = self.client("COMMAND", "LIST")
        self.assertEqual(len(names), len(set(names)))
        self.assertEqual(self.client("COMMAND", "LIST", "FILTERBY", "PATTERN", "ECH?"), [b"echo"])
        self.assertIn(b"cbf.del", self.client("COMMAND", "LIST", "FILTERBY", "ACLCAT", "counting"))
        self.assertEqual(self.client("COMMAND", "GETKEYS", "MSET", "a", 1, "b", 2), [b"a", b"b"])
        self.assertEqual(self.client("COMMAND", "GETKEYS", "EVAL", "x", 1, "a", "b"), [b"a"])
        self.assert_error("no key arguments", self.client, "COMMAND", "GETKEYS", "PING")
        self.assert_error("Invalid number", self.client, "COMMAND", "GETKEYS", "GET")

    def test_every_command_has_docs(self):
        self.client("HELLO", 3)
        names = self.client("COMMAND", "LIST")
        docs = self.client("COMMAND", "DOCS", *names)
        self.assertEqual(list(docs), names)
        for name, info in zip(names, self.client("COMMAND", "INFO", *names), strict=True):
            with self.subTest(name):
                self.assertTrue(docs[name][b"summary"].endswith(b"."))
                if abs(info[1]) > 1 + name.count(b"|") and not info[9]:
                    self.assertTrue(docs[name][b"arguments"])
        for name, syntax in {
            b"hset": "key field value [field value ...]",
            b"unsubscribe": "[channel [channel ...]]",
            b"bitcount": "key [start end [<BYTE | BIT>]]",
            b"bf.rebuild": "key [TOKEN token] <START [error_rate capacity] [WITHTOKEN]"
            " | ADD item [item ...] | COMMIT [FORCE] | ABORT | SETTLE>",
        }.items():
            self.assertEqual(" ".join(map(spelled, docs[name][b"arguments"])), syntax)
