"""Records tests/data/migration from the server that PEER_SERVER and PEER_MODULE name.

Without arguments it records the main stream, which needs Redis 8.8. With a name, and then any
arguments for the module, it records a folder of that name from an older server. Leave PEER_MODULE
out for one that has no module.
"""

import json
import random
import shutil
import sys
from contextlib import closing

from dumps import contents, digests
from harness import DATA, PEER_MODULE, PEER_SERVER, Client, Peer, Server, encode
from redis_workloads import LOOSE_COMMANDS, UNUSUAL_DEFAULTS, any_command, filter_command

FOLDER = DATA / "migration"
# Types and encodings that differ from version to version.
UNUSUAL_KEYS = [
    *(f"XADD events {n}-1 field {n}" for n in range(1, 4)),
    "XGROUP CREATE events group 0",
    "XREADGROUP GROUP group consumer COUNT 2 STREAMS events >",
    "HSET fleeting a 1 b 2",
    "HEXPIRE fleeting 100000000 FIELDS 1 a",
]
OLDER_COMMANDS = [
    "BF.RESERVE uncapped 0.6 50",
    "BF.MADD uncapped " + " ".join(map(str, range(200))),
    "BF.RESERVE steep 0.01 1 EXPANSION 40000",
    "SETEX relative 100000000 value",
    "HSET fleeting c 3",
    "HSET partial a 1 b 2",
    "HGETDEL partial FIELDS 1 a",
]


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


def record_stream(folder, client, replica, write):
    replica.send("PSYNC", "?", -1)
    next_line(replica)
    (folder / "snapshot.rdb").write_bytes(replica.stream.read(int(next_line(replica)[1:])))
    write()
    client("PUBLISH", "the", "end")
    commands = iter(replica.read, [b"PUBLISH", b"the", b"end"])
    (folder / "stream.resp").write_bytes(b"".join(encode(*command) for command in commands))
    client("CONFIG", "SET", "rdbcompression", "no")


def record_main(peer, client, replica):
    save_redisson_filter(peer, client)
    rng = random.Random(0)
    client("CONFIG", "SET", *(word for pair in UNUSUAL_DEFAULTS.items() for word in pair))
    write_some(client, rng, range(3))

    def write():
        write_some(client, rng, range(3, 20))
        client.pipeline(line.split() for line in LOOSE_COMMANDS)

    record_stream(FOLDER, client, replica, write)
    expected = {"settings": UNUSUAL_DEFAULTS, "keys": digests(contents(client))}
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def raw_answer(client, request):
    client.sock.sendall(encode(*request.split()) + encode("ECHO", "END"))
    answer = b""
    while not answer.endswith(END := b"$3\r\nEND\r\n"):
        answer += client.stream.readline()
    return answer[: -len(END)].decode("latin-1")


def record_older(folder, client, replica):
    folder.mkdir(exist_ok=True)
    rng = random.Random(0)
    client.pipeline(line.split() for line in UNUSUAL_KEYS)
    write_some(client, rng, range(2))

    def write():
        write_some(client, rng, range(2, 7))
        client.pipeline(line.split() for line in LOOSE_COMMANDS + OLDER_COMMANDS)

    record_stream(folder, client, replica, write)
    (field_expiry,) = client.pipeline([("HTTL", "fleeting", "FIELDS", 1, "a")])
    if isinstance(field_expiry, list):
        client("DEL", "fleeting")  # A migration skips it.
    answers = {request: raw_answer(client, request) for request in ("MODULE LIST", "INFO MODULES")}
    expected = {"answers": answers, "keys": digests(contents(client, exact_expiry=False))}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def start_older(module_arguments):
    module = ("--loadmodule", "./redisbloom.so", *module_arguments) if PEER_MODULE else ()
    peer = Server("--bind", "127.0.0.1", "--save", "", "--repl-diskless-sync", "no", *module)
    peer.binary = PEER_SERVER
    if PEER_MODULE:  # MODULE LIST shows the path as it was given.
        shutil.copy(PEER_MODULE, peer.dir / "redisbloom.so")
    return peer.start()


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [None]
    started = start_older(arguments) if name else Peer("--repl-diskless-sync", "no").start()
    with closing(started) as peer, Client(peer.port) as client, Client(peer.port) as replica:
        if name:
            record_older(FOLDER / name, client, replica)
        else:
            record_main(peer, client, replica)
