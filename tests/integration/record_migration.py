"""Records tests/data/migration from the Redis that PEER_SERVER and PEER_MODULE name."""

import json
import random
import shutil
from contextlib import closing

from dumps import contents, digests
from harness import DATA, Client, Peer, encode
from redis_workloads import LOOSE_COMMANDS, UNUSUAL_DEFAULTS, any_command, filter_command

FOLDER = DATA / "migration"


def save_redisson_filter(peer, client):
    """The keys of an RBloomFilter for 10,000 items at 1%, with a few bits set."""
    config = ("size", 95850, "hashIterations", 7, "expectedInsertions", 10000)
    client("HSET", "{users}:config", *config, "falseProbability", "0.01")
    client.pipeline(("SETBIT", "users", bit, 1) for bit in range(5, 95850, 13001))
    client("SAVE")
    shutil.copy(peer.dir / "dump.rdb", FOLDER / "redisson.rdb")
    client("FLUSHALL")


def write_some(client, rng, rounds):
    """Each round's keys get names of their own, so that none of its results is overwritten."""
    for turn in rounds:
        client.pipeline(any_command(rng) for _ in range(70))
        for db in 1, 0:
            client("SELECT", db)
            client.pipeline(("RENAME", f"k{n}", f"k{n}:{turn}") for n in range(8))
        client.pipeline([["MULTI"], *(filter_command(rng) for _ in range(40)), ["EXEC"]])


def next_line(replica):
    while (line := replica.stream.readline()) == b"\n":
        pass
    return line


def record_migration(client, replica):
    rng = random.Random(0)
    client("CONFIG", "SET", *(word for pair in UNUSUAL_DEFAULTS.items() for word in pair))
    write_some(client, rng, range(3))
    replica.send("PSYNC", "?", -1)
    next_line(replica)
    (FOLDER / "snapshot.rdb").write_bytes(replica.stream.read(int(next_line(replica)[1:])))
    write_some(client, rng, range(3, 20))
    client.pipeline(line.split() for line in LOOSE_COMMANDS)
    client("PUBLISH", "the", "end")
    commands = iter(replica.read, [b"PUBLISH", b"the", b"end"])
    (FOLDER / "stream.resp").write_bytes(b"".join(encode(*command) for command in commands))
    client("CONFIG", "SET", "rdbcompression", "no")
    expected = {"settings": UNUSUAL_DEFAULTS, "keys": digests(contents(client))}
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with closing(Peer("--repl-diskless-sync", "no").start()) as peer, Client(peer.port) as client:
        save_redisson_filter(peer, client)
        with Client(peer.port) as replica:
            record_migration(client, replica)
