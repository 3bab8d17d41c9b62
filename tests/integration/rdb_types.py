"""A small value of every RDB type, made by hand from the formats' descriptions."""

import struct

from dumps import length, string

ONE, TWO, TIME, STREAM_ID = string(b"x"), length(2), struct.pack("<Q", 4102444800000), bytes(16)
FIELDS = [(b"field", b"value")]


def stream(kind):
    def numbers(count):
        return length(70000) * count

    consumer = ONE + TIME * (2 if kind >= 21 else 1) + TWO + STREAM_ID * 2
    group = ONE + numbers(3 if kind >= 19 else 2) + TWO + (STREAM_ID + TIME + numbers(1)) * 2
    group += TWO + consumer * 2 + (TWO + STREAM_ID * 2 if kind == 27 else b"")
    body = TWO + ONE * 4 + numbers(8 if kind >= 19 else 3) + TWO + group * 2
    producer = ONE + TWO + (ONE + numbers(2)) * 2
    return body + (numbers(2) + TWO + producer * 2 + numbers(2) if kind >= 26 else b"")


def listpack(*elements):
    """Of short strings, and of integers as eight bytes."""
    coded = [
        b"\xf4" + struct.pack("<q", e) if isinstance(e, int) else bytes([0x80 + len(e)]) + e
        for e in elements
    ]
    body = b"".join(element + bytes([len(element)]) for element in coded) + b"\xff"
    return string(struct.pack("<IH", 6 + len(body), len(elements)) + body)


def hashes_with_room_for_expiry(expires):
    """By type. Valkey's type 22 is under the key "valkey"."""
    pair, when = string(b"field") + string(b"value"), 4102444800000 if expires else 0
    return {
        22: length(1) + length(when) + pair,
        23: listpack(b"field", b"value", when),
        24: TIME + length(1) + length(int(expires)) + pair,
        25: TIME + listpack(b"field", b"value", when),
        "valkey": length(1) + pair + struct.pack("<q", when or -1),
    }


ZIPLIST = b"\0\x05field\x07\x05value\xff"
# Each holds FIELDS.
HASHES = {
    4: length(1) + string(b"field") + string(b"value"),
    9: string(b"\x01\x05field\xfe\x05\0\0\0\x02value??\xff"),
    13: string(struct.pack("<IIH", 10 + len(ZIPLIST), 17, 2) + ZIPLIST),
    16: listpack(b"field", b"value"),
}
# The types that Bloomery lacks: each one's name, and a body.
OTHERS = {
    1: ("list", TWO + ONE * 2),
    2: ("set", TWO + ONE * 2),
    3: ("zset", length(4) + ONE + b"\x031.5" + b"".join(ONE + bytes([b]) for b in (253, 254, 255))),
    5: ("zset", TWO + (ONE + bytes(8)) * 2),
    10: ("list", ONE),
    11: ("set", ONE),
    12: ("zset", ONE),
    14: ("list", TWO + ONE * 2),
    17: ("zset", ONE),
    18: ("list", TWO + (length(1) + ONE) * 2),
    20: ("set", ONE),
    **{kind: ("stream", stream(kind)) for kind in (15, 19, 21, 26, 27)},
    28: (
        "array",
        b"\x04\x01\x09" + b"\0\0" + ONE + b"\1\1" + TIME + b"\2\2" + TIME + b"\3\3" + ONE,
    ),
}
