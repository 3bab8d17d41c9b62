"""Private networks for the deployment tests, in which servers can take their usual port."""

import contextlib
import itertools
import os
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, encode, wait_until

BASE_TAR = os.environ["BASE_TAR"]
IDS = [f"id-{number}" for number in range(10_000)]

_serial = itertools.count()


def words(command):
    return [str(word) for word in command]


def run(*command, **options):
    done = subprocess.run(words(command), capture_output=True, text=True, **options)
    if done.returncode != 0:
        raise AssertionError(
            f"{done.args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout.strip()


class Network:
    """Hosts on one bridge, each a network namespace, with no way out."""

    def __init__(self):
        self.hosts = []
        self.switch = self._namespace()
        run("ip", "-n", self.switch, "link", "add", "name", "bridge0", "up", "type", "bridge")

    def _namespace(self):
        name = f"bloomery-test-{os.getpid()}-{next(_serial)}"
        run("ip", "netns", "add", name)
        self.hosts.append(Host(name))
        return name

    def add_host(self, address=None):
        name, port = self._namespace(), f"port{len(self.hosts)}"
        veth = ("type", "veth", "peer", "name", "eth0", "netns", name)
        run("ip", "-n", self.switch, "link", "add", "name", port, "up", "master", "bridge0", *veth)
        if address:
            run("ip", "-n", name, "address", "add", f"{address}/24", "dev", "eth0")
        for link in "lo", "eth0":
            run("ip", "-n", name, "link", "set", link, "up")
        return self.hosts[-1]

    def close(self):
        for host in self.hosts:
            host.kill()
            run("ip", "netns", "delete", host.name)


class Host:
    def __init__(self, name):
        self.name = name
        self.enter = ("nsenter", f"--net=/run/netns/{name}")
        self.processes = []

    def add_address(self, address):
        """Also routes every other address to the bridge, so that hosts of any range can meet."""
        options = ["nodad"] if ":" in address else []
        run("ip", "-n", self.name, "address", "add", address, "dev", "eth0", *options)
        family = "-6" if ":" in address else "-4"
        run("ip", family, "-n", self.name, "route", "replace", "default", "dev", "eth0")

    def spawn(self, *command, log, **options):
        with open(log, "ab") as output:
            process = subprocess.Popen(
                words([*self.enter, *command]),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **options,
            )
        self.processes.append(process)
        return process

    def pids(self):
        return [int(pid) for pid in run("ip", "netns", "pids", self.name).split()]

    def server_pid(self):
        """The server itself, beneath whatever started it."""
        (pid,) = [p for p in self.pids() if Path(f"/proc/{p}/comm").read_text() == "bloomery\n"]
        return pid

    def kill(self):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.processes:
            process.wait(PATIENCE)


class Cli:
    """redis-cli, run on one host against an address."""

    def __init__(self, host, address, *options):
        self.command = words([*host.enter, "redis-cli", "-h", address, *options])

    def __call__(self, *args):
        """The reply, which is empty if nothing answers."""
        done = subprocess.run([*self.command, *words(args)], capture_output=True, text=True)
        return done.stdout.strip()

    def wait_for_pong(self):
        wait_until(lambda: self("PING") == "PONG", "the server to answer")

    def add_ids(self):
        commands = encode("BF.RESERVE", "ids", 0.001, len(IDS)) + encode("BF.MADD", "ids", *IDS)
        assert "errors: 0, replies: 2" in run(*self.command, "--pipe", input=commands.decode())

    def has_ids(self):
        return self("BF.MEXISTS", "ids", *IDS, "never added").split() == ["1"] * len(IDS) + ["0"]
