"""The real redis-cli, in each of its modes."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
from pathlib import Path

from harness import PATIENCE, PEER_SERVER, ServerTest, needs_peer


class Terminal:
    """A program on a pseudo-terminal."""

    def __init__(self, command, home):
        self.fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 400, 0, 0))
        env = {**os.environ, "TERM": "xterm", "HOME": str(home)}
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=env)
        os.close(theirs)

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, pattern):
        seen = ""
        while not (found := re.search(pattern, re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", seen))):
            assert select.select([self.fd], [], [], PATIENCE)[0], f"no {pattern} in {seen[-600:]!r}"
            seen += os.read(self.fd, 65536).decode()
        return found

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)


class RedisCli(ServerTest):
    program = "redis-cli"

    def setUp(self):
        self.server = self.start()
        self.client = self.connect(self.server)
        self.client("BF.RESERVE", "seen:big", 0.01, 100000)
        self.client("CF.ADD", "seen:small", "x")
        self.client("SET", "row", "12345")
        self.client("HSET", "config", "a", 1, "b", 2)

    def command(self, *args):
        return [self.program, "-p", str(self.server.port), *args]

    def output(self, *args, stdin=b""):
        done = subprocess.run(
            self.command(*args), input=stdin, capture_output=True, timeout=PATIENCE, check=True
        )
        return done.stdout.decode()

    def terminal(self, *args):
        return self.own(Terminal(self.command(*args), self.server.home))

    def test_interactive_hints(self):
        hints = {
            "bf.madd": "key item [item ...]",
            "bf.reserve": "key error_rate capacity [EXPANSION expansion] [NONSCALING]",
            "mset": "key value [key value ...]",
            "expire": "key seconds [NX|XX|GT|LT]",
            "client setinfo": "LIB-NAME libname|LIB-VER libver",
            "hello": "[protover [AUTH username password] [SETNAME clientname]]",
        }
        for protocol, answer in (([], r"\(integer\) 1"), (["-3"], r"\(true\)")):
            terminal = self.terminal(*protocol)
            terminal.expect(r"\d> ")
            for command, hint in hints.items():
                terminal.type(f"\x15{command} ")
                terminal.expect(re.escape(f"{command} {hint}"))
            terminal.type("\x15cf.exists seen:small x\r")
            terminal.expect(answer)

    def test_pipe(self):
        lines = b"".join(b"BF.ADD seen:big id-%d\r\n" % i for i in range(5000)) + b"SET last 1\n"
        self.assertIn("errors: 0, replies: 5001", self.output("--pipe", stdin=lines))
        self.assertEqual(self.client("BF.MEXISTS", "seen:big", "id-0", "id-4999"), [1, 1])

    def test_scan(self):
        found = self.output("--scan", "--pattern", "seen:*").split()
        self.assertEqual(sorted(found), ["seen:big", "seen:small"])

    def test_stat(self):
        row = r"\n4 +\d+\.\d\d[KM] +\d +0 +\d+ \(\+\d+\) +\d+ "
        self.terminal("--stat", "-i", "0.05").expect(row)

    def test_bigkeys(self):
        report = self.output("--bigkeys")
        self.assertIn("Sampled 4 keys", report)
        self.assertRegex(report, r"Biggest +string found \W+row\W+ has 5 bytes")
        self.assertRegex(report, r"Biggest +hash found \W+config\W+ has 2 fields")

    def test_memkeys(self):
        size = self.client("MEMORY", "USAGE", "seen:big")
        report = self.output("--memkeys")
        self.assertRegex(report, rf"Biggest +MBbloom-- found \W+seen:big\W+ has {size} bytes")


@needs_peer
class PeersRedisCli(RedisCli):
    program = Path(PEER_SERVER or "").parent / "redis-cli"
