"""A model of one database, and a seeded writer that knows which of its steps were acknowledged.

Steps are numbered, and each stores its number under `step`: inside its transaction or script, or
else right after its one command. So after a crash the server itself says how far it got.
"""

import pickle
from collections import Counter

from harness import Client, ReplyError, encode

BITMAP_SIZE = 1 << 20
BLOOMS = ["bloom", "window", "rb-bloom"]
MULTISETS = {"cuckoo": "CF", "rb-cuckoo": "CF", "counting": "CBF"}
PLAIN_KEYS = ["text0", "text1", "text2"]
FAR_FUTURE_MS = 5_000_000_000_000

SET_UP = [
    ("BF.RESERVE", "bloom", 1e-9, 50),
    ("BF.RESERVE", "window", 1e-6, 500, "WINDOW", 86400),
    ("CF.RESERVE", "cuckoo", 50),
    ("CBF.RESERVE", "counting", 0.001, 50),
    ("CONFIG", "SET", "filter-layout", "redisbloom"),
    ("BF.RESERVE", "rb-bloom", 1e-6, 500),
    ("CF.RESERVE", "rb-cuckoo", 100_000),
    ("CONFIG", "SET", "filter-layout", "native"),
    ("SET", "bitmap", b"\x55" * BITMAP_SIZE),
    ("SET", "step", 0),
]

# Runs the commands that its arguments hold, each after its length.
SCRIPT = """
local at = 1
while at <= #ARGV do
    local length = tonumber(ARGV[at])
    redis.call(unpack(ARGV, at + 1, at + length))
    at = at + length + 1
end
"""


class Model:
    def __init__(self):
        self.blooms = {key: set() for key in BLOOMS}
        self.replacement = None
        self.multisets = {key: Counter() for key in MULTISETS}
        self.bitmap = bytearray(b"\x55" * BITMAP_SIZE)
        self.texts, self.expiries, self.hash = {}, {}, {}

    def apply(self, name, key, *rest):
        family, _, verb = name.rpartition(".")
        if family == "BF":
            self._apply_to_bloom(verb, key, rest)
        elif verb == "CLEAR":
            self.multisets[key].clear()
        elif family and verb == "DEL":
            self.multisets[key] -= Counter(rest)
        elif family:
            self.multisets[key].update(rest[1:] if verb == "INSERT" else rest)
        elif verb == "SETBIT":
            mask = 0x80 >> rest[0] % 8
            self.bitmap[rest[0] // 8] = self.bitmap[rest[0] // 8] & ~mask | mask * rest[1]
        elif verb == "HSET":
            self.hash[rest[0]] = rest[1]
        elif verb == "HDEL":
            self.hash.pop(rest[0], None)
        else:
            self._apply_to_text(verb, key, rest)

    def _apply_to_bloom(self, verb, key, rest):
        if verb == "CLEAR":
            self.blooms[key].clear()
        elif verb != "REBUILD":
            self.blooms[key].update(rest)
            if key == "bloom" and self.replacement is not None:
                self.replacement.update(rest)
        elif rest[0] == "START":
            self.replacement = set()
        elif rest[0] == "ADD":
            self.replacement.update(rest[1:])
        else:
            self.blooms[key], self.replacement = self.replacement, None

    def _apply_to_text(self, verb, key, rest):
        if verb == "APPEND":
            self.texts[key] = self.texts.get(key, b"") + rest[0]
        elif verb == "PEXPIREAT":
            self.expiries[key] = rest[0]
        elif verb == "RENAME":
            self.texts[rest[0]] = self.texts.pop(key)
            self.expiries[rest[0]] = self.expiries.pop(key, -1)
        else:
            self.texts.pop(key, None)
            self.expiries.pop(key, None)

    def difference(self, client):
        """The first thing in which the server differs, or None."""
        for key, items in self.blooms.items():
            if items and not all(client("BF.MEXISTS", key, *items)):
                return f"{key} lacks an item"
            if client("BF.CARD", key) > len(items):
                return f"{key} counts too many items"
        for key, items in self.multisets.items():
            if items and not all(client(f"{MULTISETS[key]}.MEXISTS", key, *items)):
                return f"{key} lacks an item"
            info = client(f"{MULTISETS[key]}.INFO", key)
            if info[info.index("Number of items inserted") + 1] != items.total():
                return f"{key} has the wrong number of copies"
        for key in PLAIN_KEYS:
            expiry = self.expiries.get(key, -1) if key in self.texts else -2
            if [client("GET", key), client("PEXPIRETIME", key)] != [self.texts.get(key), expiry]:
                return f"{key} differs"
        fields = client("HGETALL", "hash")
        if dict(zip(fields[::2], fields[1::2])) != self.hash:
            return "the hash differs"
        return None if client("GET", "bitmap") == self.bitmap else "the bitmap differs"


class Writer:
    """One connection, with a database of its own."""

    def __init__(self, db, dice):
        self.db, self.dice = db, dice
        self.model = Model()  # As of step `settled`.
        self.settled = self.acknowledged = 0
        self.client = None

    def connect(self, port):
        self.client = Client(port)
        self.client("SELECT", self.db)

    def set_up(self):
        for command in SET_UP:
            self.client(*command)
        self._begin()

    def _begin(self):
        self.plan = pickle.loads(pickle.dumps(self.model))
        self.steps, self.replies_due = [], []

    def _item(self):
        return self.dice.randbytes(6)

    def _items(self):
        return [self._item() for _ in range(self.dice.randint(1, 8))]

    def _bloom_command(self):
        key = self.dice.choice(BLOOMS)
        if len(self.plan.blooms[key]) > 1500 and key != "bloom":
            return ("BF.CLEAR", key)
        if self.dice.random() < 0.5:
            return ("BF.ADD", key, self._item())
        return ("BF.MADD", key, *self._items())

    def _multiset_command(self):
        key, family = self.dice.choice(list(MULTISETS.items()))
        held, roll = self.plan.multisets[key], self.dice.random()
        if len(held) > 1000:
            return (f"{family}.CLEAR", key)
        if held and roll < 0.3:
            return (f"{family}.DEL", key, next(iter(held)))
        if held and roll < 0.4:
            return (f"{family}.ADD", key, next(reversed(held)))
        if family == "CF":
            return ("CF.INSERT", key, "ITEMS", *self._items())
        return ("CBF.MADD", key, *self._items())

    def _plain_command(self):
        dice = self.dice
        key, other = dice.sample(PLAIN_KEYS, 2)
        field = b"%d" % dice.randrange(20)
        choices = [
            ("SETBIT", "bitmap", dice.randrange(8 * BITMAP_SIZE), dice.randrange(2)),
            ("HSET", "hash", field, self._item()),
            ("HDEL", "hash", field),
            ("APPEND", key, self._item()),
            ("DEL", key),
        ]
        if key in self.plan.texts:
            choices += [("RENAME", key, other), ("PEXPIREAT", key, FAR_FUTURE_MS + int(field))]
        return dice.choice(choices)

    def _rebuild_command(self):
        if self.plan.replacement is None:
            return ("BF.REBUILD", "bloom", "START")
        if self.dice.random() < 0.1:
            return ("BF.REBUILD", "bloom", "COMMIT", "FORCE")
        return ("BF.REBUILD", "bloom", "ADD", *self._items())

    def _next_step(self):
        """Plans a step, and returns its requests."""
        form = self.dice.choice(["bare", "bare", "bare", "transaction", "script"])
        makers = [self._bloom_command, self._multiset_command, self._plain_command]
        if form == "transaction":
            makers.append(self._rebuild_command)
        commands = []
        for _ in range(1 if form == "bare" else 3):
            commands.append(self.dice.choice(makers)())
            self.plan.apply(*commands[-1])
        self.steps.append((form, commands))
        numbered = [*commands, ("INCR", "step")]
        if form == "script":
            return [("EVAL", SCRIPT, 0, *[word for c in numbered for word in (len(c), *c)])]
        return numbered if form == "bare" else [("MULTI",), *numbered, ("EXEC",)]

    def send(self, steps):
        batch = [self._next_step() for _ in range(steps)]
        self.replies_due += [len(requests) for requests in batch]
        self.client.sock.sendall(b"".join(encode(*r) for requests in batch for r in requests))

    def receive(self):
        while self.replies_due:
            for _ in range(self.replies_due.pop(0)):
                reply = self.client.read()
                for part in reply if isinstance(reply, list) else [reply]:
                    assert not isinstance(part, ReplyError), part
            self.acknowledged += 1

    def receive_what_came(self):
        try:
            self.receive()
        except ConnectionError:
            pass
        self.client.close()

    def check(self):
        """After a restart: every acknowledged step is there, and no step is there in part."""
        done = int(self.client("GET", "step"))
        assert self.acknowledged <= done, f"step {self.acknowledged} was acknowledged; has {done}"
        assert done <= self.settled + len(self.steps), f"step {done} was never sent"
        for _, commands in self.steps[: done - self.settled]:
            for command in commands:
                self.model.apply(*command)
        difference = self.model.difference(self.client)
        for form, commands in self.steps[done - self.settled :][:1]:
            if difference and form == "bare":  # It may have run without its INCR.
                self.model.apply(*commands[0])
                difference = self.model.difference(self.client) and difference
        assert not difference, f"database {self.db} at step {done}: {difference}"
        self.settled = self.acknowledged = done
        self._begin()
