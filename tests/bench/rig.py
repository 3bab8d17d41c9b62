"""The processes of a benchmark: the two servers and the load generator, each on its own core."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Client, ReplyError, Server, wait_until

OURS, PEER = "bloomery", "peer"
THREADS = 4  # io-threads, in the rows that have them.

Sample = dict[str, int]


class BenchError(Exception):
    """A server gave wrong answers, or the load generator failed."""


# What spoils one measurement, and need not stop the others. The harness raises AssertionError.
FAILURES = (BenchError, ReplyError, AssertionError, OSError)


def proc_bytes(path: str, field: str) -> int:
    """A 'Field: N kB' line of a file under /proc, or 0 once the process is gone."""
    try:
        found = re.search(rf"^{field}:\s+(\d+) kB", Path(path).read_text(), re.MULTILINE)
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(found[1]) * 1024 if found else 0


class Subject(Server):
    """A server under measurement."""

    def __init__(self, binary: Path, *args: object) -> None:
        super().__init__(*args)
        self.binary = binary

    def __call__(self, *command: object) -> object:
        with Client(self.port) as client:
            return client(*command)

    def info(self, section: str) -> dict[str, str]:
        with Client(self.port) as client:
            return client.info(section)

    def pin(self, cores: set[int]) -> None:
        for thread in os.listdir(f"/proc/{self.process.pid}/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    def cpu_ns(self) -> int:
        """User and system time of all threads, by the clock that clock_getcpuclockid names."""
        return time.clock_gettime_ns((~self.process.pid << 3) | 2)

    def main_thread_ns(self) -> int:
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0])

    def memory(self, field: str = "VmRSS") -> int:
        return proc_bytes(f"/proc/{self.process.pid}/status", field)

    def is_saving(self) -> bool:
        info = self.info("persistence")
        return "1" in (info.get("rdb_bgsave_in_progress"), info.get("aof_rewrite_in_progress"))

    def settle(self) -> None:
        wait_until(lambda: not self.is_saving(), "a snapshot to finish")

    def close(self) -> None:
        if self.process:
            self.kill()
        super().close()


@dataclass(frozen=True)
class Rig:
    build: Path
    peer_server: Path | None
    peer_module: Path | None
    server_core: int
    load_core: int
    cores: Sequence[int]  # All that there are.
    runs: int
    seconds: float
    settings: Sequence[str] = ()
    profile: Path | None = None
    stall_scale: float = 1

    def has_cores_to_spare(self) -> bool:
        """Whether a server with threads and several load generators can all have their own."""
        return len(self.cores) >= THREADS + 2

    def names(self, peer_can: bool = True) -> list[str]:
        return [OURS, PEER] if peer_can and self.peer_server else [OURS]

    @contextlib.contextmanager
    def serve(
        self, name: str, *settings: object, shared: Sequence[object] = ()
    ) -> Iterator[Subject]:
        """A fresh server on the server core. `settings` are for Bloomery only."""
        shared = ("--io-threads", 1, "--appendfsync", "everysec", *shared)
        if name == OURS:
            subject = Subject(self.build / "bloomery", *shared, *self.settings, *settings)
        else:
            # The peer saves and rewrites in a child process, whose time its clock would miss.
            subject = Subject(
                self.peer_server,
                *("--bind", "127.0.0.1", "--loadmodule", self.peer_module, "--appendonly", "yes"),
                *("--save", "", "--auto-aof-rewrite-percentage", 0, *shared),
            )
        with contextlib.closing(subject):
            subject.start().pin({self.server_core})
            yield subject

    @contextlib.contextmanager
    def loading(
        self, subject: Subject, command: Sequence[object], **options: object
    ) -> Iterator[subprocess.Popen[str]]:
        """Runs bloomery-load, which inherits this process's place on the load core."""
        words = [self.build / "bloomery-load", "--port", subject.port]
        words += [f"--{name}={value}" for name, value in options.items()]
        with subprocess.Popen(
            [str(word) for word in [*words, *command]],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as load:
            try:
                yield load
            finally:
                load.kill()

    def load(self, subject: Subject, command: Sequence[object], **options: object) -> Sample:
        with self.loading(subject, command, **options) as load:
            return sample_of(load)

    def load_widely(self, subject: Subject, command: Sequence[object], **options: int) -> Sample:
        """The server gets THREADS cores, and each of the others runs a generator with its share of
        the connections. Without cores to spare, everything shares them all."""
        spare = self.has_cores_to_spare()
        subject.pin(set(self.cores[:THREADS] if spare else self.cores))
        places = self.cores[THREADS:] if spare else [self.load_core]
        options["connections"] //= len(places)
        with contextlib.ExitStack() as stack:
            loads = [stack.enter_context(self.loading(subject, command, **options)) for _ in places]
            for load, core in zip(loads, places):
                os.sched_setaffinity(load.pid, {core})
            samples = [sample_of(load) for load in loads]
        counts = {name: sum(s[name] for s in samples) for name in ("items", "zeros", "present")}
        return max(samples, key=lambda sample: sample["wall_ns"]) | counts


def sample_of(load: subprocess.Popen[str]) -> Sample:
    output, errors = load.communicate()
    if load.returncode != 0:
        raise BenchError(errors.strip() or f"bloomery-load exited with {load.returncode}")
    return json.loads(output)
