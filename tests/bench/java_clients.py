"""The real Jedis and Redisson, from 50 threads, with every add synced on both servers."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from rig import BenchError, Rig, Sample, Subject
from workloads import ALWAYS

PROJECT = Path(__file__).with_name("java")
LIBRARIES = ("jedis", "redisson")
OPERATIONS = ("add", "lookup")
CALLS_A_SECOND = 20_000  # Sets the fixed amount of work in a run.
WARM_UP_RUNS = 3  # For Java's compiler.


def build() -> str:
    """Returns the class path."""
    path = PROJECT / "target" / "classpath"
    command = ["mvn", "--quiet", "--batch-mode", "compile", "dependency:build-classpath"]
    done = subprocess.run(
        [*command, f"-Dmdep.outputFile={path}"], cwd=PROJECT, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise BenchError(done.stdout)
    return f"{PROJECT / 'target' / 'classes'}:{path.read_text()}"


@contextlib.contextmanager
def client(class_path: str, library: str, subject: Subject) -> Iterator[subprocess.Popen[str]]:
    command = ["java", "-cp", class_path, "Load", library, str(subject.port)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run(
    process: subprocess.Popen[str], subject: Subject, operation: str, first: int, count: int
) -> Sample:
    before = subject.cpu_ns()
    print(operation, first, count, file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise BenchError("the Java client failed")
    sample = json.loads(line) | {"server_cpu_ns": subject.cpu_ns() - before}
    if operation == "lookup" and sample["zeros"]:
        raise BenchError(f"{sample['zeros']} added items were called absent")
    return sample


def measure_library(rig: Rig, class_path: str, library: str) -> dict[str, dict]:
    count = max(1, int(CALLS_A_SECOND * rig.seconds))
    rows: dict[str, dict] = {f"{library}-{operation}": {} for operation in OPERATIONS}
    with contextlib.ExitStack() as stack:
        subjects = {
            name: stack.enter_context(rig.serve(name, shared=ALWAYS)) for name in rig.names()
        }
        clients = {
            name: stack.enter_context(client(class_path, library, subject))
            for name, subject in subjects.items()
        }
        for number in range(WARM_UP_RUNS + rig.runs):
            for name in sorted(subjects, reverse=number % 2 == 1):
                for operation in OPERATIONS:
                    sample = run(clients[name], subjects[name], operation, number * count, count)
                    if number >= WARM_UP_RUNS:
                        rows[f"{library}-{operation}"].setdefault(name, []).append(sample)
    return rows


def measure(rig: Rig) -> dict[str, dict]:
    """Java gets every core but the server's."""
    class_path, rows = build(), {}
    os.sched_setaffinity(0, set(rig.cores) - {rig.server_core} or {rig.load_core})
    try:
        for library in LIBRARIES:
            rows |= measure_library(rig, class_path, library)
    finally:
        os.sched_setaffinity(0, {rig.load_core})
    return rows
