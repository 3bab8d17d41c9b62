"""Seeded random commands for RedisBloom, to compare a real one with Bloomery."""

FAR_FUTURE_MS = 4102444800000


def _some(rng, *options):
    chosen = [option for option in options if rng.random() < 0.4]
    rng.shuffle(chosen)
    return [word for option in chosen for word in option]


def _item(rng):
    number = rng.randrange(600)
    return b"\xff\0" * (number % 11) + b"%d" % number if number else b""


def _items(rng):
    return [_item(rng) for _ in range(rng.randrange(1, 25))]


def bloom_command(rng, key):
    rate = rng.choice([0.5, 0.25, 0.1, 0.01, 1e-3, 1e-7, rng.random() / 5])
    capacity, expansion = rng.choice([1, 7, 30, 200]), rng.randrange(5)
    fixed = [("NONSCALING",)] if rng.random() < 0.3 else []
    inserting = _some(
        rng,
        ("ERROR", rate),
        ("CAPACITY", capacity),
        ("EXPANSION", expansion),
        ("NOCREATE",),
        *fixed,
    )
    return rng.choice(
        [
            ("BF.RESERVE", key, rate, capacity, *_some(rng, ("EXPANSION", expansion), *fixed)),
            ("BF.INSERT", key, *inserting, "ITEMS", *_items(rng)),
            ("BF.ADD", key, _item(rng)),
            ("BF.MADD", key, *_items(rng)),
            ("BF.EXISTS", key, _item(rng)),
            ("BF.MEXISTS", key, *_items(rng)),
            (rng.choice(["BF.INFO", "BF.CARD", "BF.DEBUG"]), key),
        ]
    )


def cuckoo_command(rng, key):
    capacity = rng.choice([8, 20, 64, 300])
    options = _some(
        rng,
        ("BUCKETSIZE", rng.randrange(1, 6)),
        ("MAXITERATIONS", rng.randrange(1, 40)),
        ("EXPANSION", rng.randrange(4)),
    )
    inserting = (*_some(rng, ("CAPACITY", capacity), ("NOCREATE",)), "ITEMS", *_items(rng))
    return rng.choice(
        [
            ("CF.RESERVE", key, capacity, *options),
            (rng.choice(["CF.INSERT", "CF.INSERTNX"]), key, *inserting),
            (rng.choice(["CF.ADD", "CF.ADDNX"]), key, _item(rng)),
            *[("CF.DEL", key, _item(rng)) for _ in range(4)],
            ("CF.MEXISTS", key, *_items(rng)),
            (rng.choice(["CF.INFO", "CF.INFO", "CF.DEBUG", "CF.COMPACT"]), key),
        ]
    )


def filter_command(rng):
    number = rng.randrange(4)
    if rng.random() < 0.005:
        return ("DEL", rng.choice([f"bloom{number}", f"cuckoo{number}"]))
    if rng.random() < 0.35:
        return bloom_command(rng, f"bloom{number}")
    return cuckoo_command(rng, f"cuckoo{number}")


def any_command(rng):
    """A write of any type, on so few keys that types keep taking each other's place."""
    key, other = f"k{rng.randrange(8)}", f"k{rng.randrange(8)}"
    value, when = rng.randrange(20), FAR_FUTURE_MS + rng.randrange(1000)
    condition = rng.choice([(), ("NX",), ("XX",), ("IFNE", value), ("GET",)])
    lifetime = rng.choice([(), ("PXAT", when)])
    return rng.choice(
        [
            ("SET", key, value, *condition, *lifetime),
            ("MSETEX", 2, key, value, other, 1, *rng.choice([(), ("NX",), ("XX",)]), *lifetime),
            (rng.choice(["MSET", "MSETNX"]), key, value, other, 2),
            (rng.choice(["INCRBY", "DECRBY", "APPEND", "GETSET", "SETNX"]), key, value),
            ("INCRBYFLOAT", f"float{value % 2}", 0.1),
            ("SETRANGE", key, value, "x"),
            ("SETBIT", key, value * 7, 1),
            ("BITFIELD", key, "INCRBY", "u5", value, 3),
            ("BITOP", "XOR", key, other, "k0"),
            (rng.choice(["HSET", "HSETNX", "HINCRBY", "HINCRBYFLOAT"]), key, value % 3, value),
            ("HSETEX", key, rng.choice(["FNX", "FXX"]), "FIELDS", 1, value % 3, value),
            ("HGETDEL", key, "FIELDS", 1, value % 3),
            (rng.choice(["DEL", "UNLINK", "DELEX", "GETDEL", "PERSIST"]), key),
            ("PEXPIREAT", key, rng.choice([when, when, 1]), *rng.choice([(), ("GT",), ("NX",)])),
            (rng.choice(["RENAME", "RENAMENX"]), key, other),
            ("COPY", key, other, *_some(rng, ("REPLACE",), ("DB", value % 2))),
            ("MOVE", key, value % 2),
            ("SELECT", value % 2),
            (rng.choice(["RPUSH", "SADD", "PUBLISH"]), key, value),
            (rng.choice(["LPOP", "SPOP"]), key),
            ("ZADD", key, 1, value),
            ("LMOVE", key, other, "LEFT", "LEFT"),
            (rng.choice(["SUNIONSTORE", "SINTERSTORE"]), key, other),
            ("SORT", other, "STORE", key),
            ("CMS.INITBYDIM", key, 4, 2),
            ("PFADD", f"visitors{value % 2}", value),
            ("EVAL", "for _, k in ipairs(KEYS) do redis.pcall('bf.add', k, 1) end", 2, key, other),
            bloom_command(rng, key),
            cuckoo_command(rng, key),
        ]
    )


# RedisBloom takes all of these, though Bloomery would refuse them from a client.
LOOSE_COMMANDS = [
    "BF.RESERVE loose1 0.1 10 unknown",
    "BF.RESERVE loose2 0.1 10 WINDOW 10",
    "BF.RESERVE loose3 0.1 10 x EXPANSION 3",
    "BF.RESERVE loose4 0.1 10 NONSCALING NONSCALING",
    "BF.RESERVE nonscaling 0.1 10",
    "CF.RESERVE loose5 100 ERROR 0.1",
    "CF.RESERVE loose6 100 BUCKETSIZE 4 BUCKETSIZE 8",
    "CF.RESERVE loose7 100 x MAXITERATIONS 8 y",
    "CF.RESERVE expansion 100",
    "BF.INSERT loose8 Cheese 5 Ink x",
    "BF.INSERT loose9 NOPE ITEMS x",
    "BF.INSERT loose9 noc ITEMS items capacity",
    "BF.INSERT loose10 ER 0.1 E 4 ITEMS x",
    "BF.INSERT loose11 EXPANSION 3 ITEMS x",
    "CF.INSERT loose12 c 50 i x",
    "CF.INSERTNX loose12 NONSCALING ITEMS y",
]

# Small, so that filters grow and reach the table limit.
UNUSUAL_DEFAULTS = {
    "bf-error-rate": "0.03",
    "bf-initial-size": "20",
    "bf-expansion-factor": "3",
    "cf-initial-size": "16",
    "cf-bucket-size": "3",
    "cf-max-iterations": "7",
    "cf-expansion-factor": "1",
    "cf-max-expansions": "6",
}
