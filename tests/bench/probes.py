"""The measurements that are not plain throughput: memory, snapshots, restarts and replicas."""

import contextlib
import itertools
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import java_clients
import throughput
import workloads
from harness import Client, ReplyError, wait_until
from rig import OURS, BenchError, Rig, Sample, Subject, proc_bytes, sample_of
from workloads import KEY, MILLION, RATE, Command, Dataset

Figures = dict[str, float]

MEGABYTE = 1_000_000
CONNECTIONS = 1000
BLOOM = ("BF.RESERVE", KEY, RATE)


def seconds_for(action: Callable[[], object]) -> float:
    started = time.monotonic()
    action()
    return time.monotonic() - started


def fill_sized(rig: Rig, subject: Subject, reserve: Command, add: Command, size: int) -> int:
    """Makes a filter of about that many bytes, writes to all its pages, and gives its capacity."""
    subject(*reserve, 10 * MILLION)
    capacity = 10 * MILLION * size // subject("MEMORY", "USAGE", KEY)
    subject("DEL", KEY)
    throughput.preload(rig, subject, Dataset(((*reserve, capacity),), add, size // 200))
    return capacity


def on_each(probe: Callable[[Rig, Subject], Figures], peer_can: bool, rig: Rig) -> dict:
    results = {}
    for name in rig.names(peer_can):
        with rig.serve(name) as subject:
            results[name] = probe(rig, subject)
    return results


def use_all_cores(rig: Rig, subject: Subject) -> None:
    """For work that a server hands to another thread or process."""
    subject.pin({rig.server_core, rig.load_core})


def memory(rig: Rig, subject: Subject) -> Figures:
    idle = subject.memory()
    with contextlib.ExitStack() as stack:
        for _ in range(CONNECTIONS):
            stack.enter_context(Client(subject.port))("PING")
        connected = subject.memory()
        throughput.preload(rig, subject, workloads.SMALL)
        filled = subject.memory()
    return {
        "idle": idle,
        "connection": (connected - idle) / CONNECTIONS,
        "filter": (filled - connected) / workloads.SMALL.preload,
    }


def forked_memory(subject: Subject) -> int:
    """What the server's child processes hold that it does not share with them."""
    pid = subject.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    rollups = [f"/proc/{child}/smaps_rollup" for child in children]
    return sum(proc_bytes(rollup, "Private_Dirty") for rollup in rollups)


def start_snapshot(subject: Subject) -> None:
    try:
        subject("BGSAVE")
    except ReplyError:
        if not subject.is_saving():  # The load may have set one off already, to trim the log.
            raise


def wait_for_snapshot(subject: Subject) -> int:
    """Takes one, and gives the most memory that a forked child held meanwhile."""
    start_snapshot(subject)
    saves, forked = subject.info("persistence").get("rdb_saves"), 0
    # Under this load one snapshot may follow another at once.
    while subject.is_saving() and subject.info("persistence").get("rdb_saves") == saves:
        forked = max(forked, forked_memory(subject))
        time.sleep(0.1)
    if subject.info("persistence")["rdb_last_bgsave_status"] != "ok":
        raise BenchError("the snapshot failed")
    return forked


def snapshot(reserve: Command, add: Command, rig: Rig, subject: Subject) -> Figures:
    """Each snapshot is followed by as long a time without one, to show the machine's own pauses."""
    capacity = fill_sized(rig, subject, reserve, add, 500 * MEGABYTE)
    use_all_cores(rig, subject)
    size, before = subject("MEMORY", "USAGE", KEY), subject.memory()
    Path(f"/proc/{subject.process.pid}/clear_refs").write_text("5")  # Resets VmHWM.
    span = capacity * 9 // 10 // (2 * rig.runs)
    firsts = itertools.count(throughput.NEVER_ADDED, span)
    forked, seconds, saving, calm = [0], [], [], []

    def under_load(action: Callable[[], object]) -> tuple[float, Sample]:
        shape = {"batch": 100, "pipeline": 8, "connections": 8}
        with rig.loading(subject, add, first=next(firsts), span=span, **shape) as load:
            time.sleep(0.05)
            taken = seconds_for(action)
            load.terminate()
            return taken, sample_of(load)

    for _ in range(rig.runs):
        taken, sample = under_load(lambda: forked.append(wait_for_snapshot(subject)))
        seconds.append(taken)
        saving.append(sample)
        subject.settle()
        calm.append(under_load(partial(time.sleep, taken))[1])
        subject.settle()
    return {
        "size": size,
        "seconds": median(seconds),
        "memory_ratio": (subject.memory("VmHWM") + max(forked)) / before,
        "pause_ns": median(sample["max_ns"] for sample in saving),
        "worst_pause_ns": max(sample["max_ns"] for sample in saving),
        "calm_pause_ns": median(sample["max_ns"] for sample in calm),
        "worst_calm_pause_ns": max(sample["max_ns"] for sample in calm),
        "items_per_second": median(s["items"] / s["wall_ns"] * 1e9 for s in saving),
    }


def check_holds_items(rig: Rig, subject: Subject) -> None:
    if rig.load(subject, workloads.MEXISTS, batch=100, pipeline=8, count=MILLION)["zeros"]:
        raise BenchError("items were lost")


def restart(rig: Rig, subject: Subject) -> Figures:
    fill_sized(rig, subject, BLOOM, workloads.MADD, 1000 * MEGABYTE)
    use_all_cores(rig, subject)
    figures = {"save_seconds": seconds_for(lambda: subject("SAVE"))}
    subject.kill()
    os.sched_setaffinity(0, {rig.server_core, rig.load_core})
    try:
        figures["restart_seconds"] = seconds_for(subject.start)
    finally:
        os.sched_setaffinity(0, {rig.load_core})
    check_holds_items(rig, subject)
    return figures


def follow(primary: Subject, replica: Subject) -> None:
    replica("REPLICAOF", "127.0.0.1", primary.port)
    wait_until(lambda: replica.info("replication")["master_link_status"] == "up", "a full sync")


def full_sync(rig: Rig, primary: Subject) -> Figures:
    fill_sized(rig, primary, BLOOM, workloads.MADD, 1000 * MEGABYTE)
    with rig.serve(OURS) as replica:
        use_all_cores(rig, primary)
        use_all_cores(rig, replica)
        seconds = seconds_for(lambda: follow(primary, replica))
        check_holds_items(rig, replica)
    return {"seconds": seconds}


def replica_cost(row: workloads.Row, rig: Rig) -> throughput.Runs:
    """Paired runs on servers with no, one and two in-sync replicas, which share the load's core."""
    with contextlib.ExitStack() as stack:

        def serve() -> Subject:
            return stack.enter_context(rig.serve(OURS, shared=row.dataset.shared))

        primaries = {name: serve() for name in (OURS, "one", "two")}
        for count, primary in enumerate(primaries.values()):
            throughput.preload(rig, primary, row.dataset)
            for replica in [serve() for _ in range(count)]:
                replica.pin({rig.load_core})
                follow(primary, replica)
            wait_until(partial(has_in_sync, primary, count), "the replicas to be in sync")
        runs = throughput.measure(rig, row, primaries, rig.runs)
        for count, primary in enumerate(primaries.values()):
            if not has_in_sync(primary, count) or int(primary.info("all")["sync_full"]) != count:
                raise BenchError("a replica fell behind during the runs")
    return runs


def has_in_sync(primary: Subject, count: int) -> bool:
    return primary.info("replication")["in_sync_replicas"] == str(count)


def micro(rig: Rig) -> dict[str, str]:
    done = subprocess.run([rig.build / "bloomery-microbench"], capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(done.stderr)
    return {"output": done.stdout}


CUCKOO, COUNTING = ("CF.RESERVE", KEY), ("CBF.RESERVE", KEY, RATE)
PROBES: dict[str, Callable[[Rig], dict]] = {
    "memory": partial(on_each, memory, True),
    "snapshot-bloom": partial(on_each, partial(snapshot, BLOOM, workloads.MADD), True),
    "snapshot-cuckoo": partial(on_each, partial(snapshot, CUCKOO, workloads.CF_INSERT), True),
    "snapshot-counting": partial(on_each, partial(snapshot, COUNTING, workloads.CBF_MADD), False),
    "restart": partial(on_each, restart, False),
    "full-sync": partial(on_each, full_sync, False),
    **{f"replicas-{row.name}": partial(replica_cost, row) for row in workloads.DURABLE},
    "java": java_clients.measure,
    "micro": micro,
}
