"""Moving values in and out of a server, and building Redis's formats by hand."""

import hashlib
import json
import struct

from harness import DATA

SAMPLES = DATA / "compat" / "samples"
MANIFEST = json.loads((SAMPLES / "manifest.json").read_text())
THEIR_LAYOUT = ("--filter-layout", "redisbloom", "--bf-error-rate", "0.01")
PREFIXES = {"MBbloom--": "BF", "MBbloomCF": "CF", "BloomeryC": "CBF"}
FOOTER_SIZE = 10  # A payload's version and checksum, in which servers differ.
VALKEY_VERSION = 80
BLOOM_ID = bytes.fromhex("813016e5a289bef804")
CUCKOO_ID = bytes.fromhex("813016e5a289821404")


def scan_dump(client, prefix, key):
    """The pairs that LOADCHUNK takes."""
    chunks, iterator = [], 0
    while (pair := client(f"{prefix}.SCANDUMP", key, iterator))[0] != 0:
        chunks.append(tuple(pair))
        iterator = pair[0]
    return chunks


def load_chunks(client, prefix, key, chunks):
    for iterator, data in chunks:
        client(f"{prefix}.LOADCHUNK", key, iterator, data)


def read_chunks(path):
    lines = (line.split() for line in path.read_text().splitlines())
    return [(int(iterator), bytes.fromhex(data)) for iterator, data in lines]


def contents(client, databases=range(4), exact_expiry=True):
    """Every key that Bloomery has a type for, in a form that is equal only for equal servers.

    Redis 6 cannot tell when a key expires, only whether it does: see `exact_expiry`.
    """
    found = {}
    for db in databases:
        client("SELECT", db)
        for key in client("KEYS", "*"):
            kind = client("TYPE", key)
            if kind == "string":
                value = client("GET", key)
                if value.startswith(b"HYLL"):  # A migration skips HyperLogLogs.
                    continue
            elif kind == "hash":
                flat = client("HGETALL", key)
                value = sorted(zip(flat[::2], flat[1::2]))
            elif kind in PREFIXES:
                value = client("DUMP", key)[:-FOOTER_SIZE]
            else:
                continue
            expiry = client("PEXPIRETIME", key) if exact_expiry else client("PTTL", key) >= 0
            found[db, key] = (kind, expiry, value)
    client("SELECT", 0)
    return found


def digests(held):
    """The result of `contents`, short enough to keep."""

    def digest(kind, expiry, value):
        whole = (kind, expiry, payload(value) if kind in PREFIXES else value)
        return hashlib.sha256(repr(whole).encode()).hexdigest()[:16]

    return {f"{db} {key.decode()}": digest(*value) for (db, key), value in sorted(held.items())}


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def with_crc(data):
    crc = 0
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return data + struct.pack("<Q", crc)


def length(value):
    return bytes([value]) if value < 64 else b"\x81" + struct.pack(">Q", value)


def string(data):
    return length(len(data)) + data


def payload(body, version=14):
    """For RESTORE. `body` starts with its type byte."""
    return with_crc(body + struct.pack("<H", version))


def module_value(module_id, *fields):
    def tagged(field):
        if isinstance(field, float):
            return b"\x04" + struct.pack("<d", field)
        return b"\x02" + length(field) if isinstance(field, int) else b"\x05" + string(field)

    return b"\x07" + module_id + b"".join(map(tagged, fields)) + b"\0"


def record(key, body, expires_ms=None):
    expiry = b"" if expires_ms is None else b"\xfc" + struct.pack("<Q", expires_ms)
    return expiry + body[:1] + string(key) + body[1:]


def snapshot(*records, version=14):
    start = b"VALKEY%03d" % version if version >= VALKEY_VERSION else b"REDIS%04d" % version
    return with_crc(start + b"".join(records) + b"\xff")


def text_value(data):
    return b"\0" + string(data)


LIST_VALUE = b"\x12\x01\x01" + string(b"element")
PREVIEW_MODULE_VALUE = b"\x06\0"  # The one type that no reader can step over.
