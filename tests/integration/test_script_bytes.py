"""Scripts build filter items, so they must give Redis's bytes, on every run and every server."""

import random
import struct

from harness import Client, Peer, ReplyError, Server, ServerTest, needs_peer

# Each expression with what Redis 8.8 gives for it.
RECORDED = [
    ("cjson.encode({user = 7, item = 'i', day = 3})", b'{"day":3,"item":"i","user":7}'),
    (
        "cmsgpack.pack({user = 7, item = 'i', day = {1.5, -200, true}})",
        b"\x83\xa3day\x93\xca?\xc0\x00\x00\xd1\xff8\xc3\xa4item\xa1i\xa4user\x07",
    ),
    ("cmsgpack.unpack(cmsgpack.pack(31))", 31),
    (
        "struct.pack('>I2c0s!4d', 258, 'ab', 'c', 0.5)",
        b"\x01\x02abc\x00\x00\x00?\xe0\x00\x00\x00\x00\x00\x00",
    ),
    ("{struct.unpack('<hbc0', '\\254\\255\\2abc')}", [-2, b"ab", 6]),
    (
        "(function() local s = '' for k in pairs({a=1, bb=1, c3=1, id=1, [7]=1}) do s = s .. k end "
        "return s end)()",
        b"a7bbidc3",
    ),
    ("redis.call('echo', 5979851855245701000)", b"5979851855245701000"),
    ("redis.call('echo', 2^62)", b"4611686018427387904"),
    ("redis.call('echo', 1e23)", b"99999999999999990000000"),
    ("redis.call('echo', 0.1 + 0.2)", b"0.30000000000000004"),
    ("string.format('%.2f %.0f %5.1e', 1.125, 2.5, 1250)", b"1.12 2 1.2e+03"),
    ("tostring(100000000000005)", b"1e+14"),
    (
        "math.randomseed(7) or {math.random(1e6), math.random(-5, 5), tostring(math.random())}",
        [266445, 2, b"0.26549059351231"],
    ),
    ("bit.tohex(bit.bxor(bit.ror(0x12345678, 4), -1), -8)", b"7EDCBA98"),
    ("'a\\.b'", b"a.b"),
]

CAUGHT = """
    local function shown(value)
        if type(value) == 'table' then return cmsgpack.pack(value) end
        return type(value) == 'number' and string.format('%.17g', value) or tostring(value)
    end
    local function all(ok, ...)
        local results = {}
        for i = 1, ok and select('#', ...) or 0 do results[i] = shown((select(i, ...))) end
        return {ok and 1 or 0, results}
    end
    return all(pcall(loadstring('return ' .. ARGV[1])))"""


def literal(data):
    return "'" + "".join(f"\\{byte:03}" for byte in data) + "'"


def any_number(rng):
    kind = rng.randrange(5)
    if kind == 0:
        return repr(struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0])
    if kind == 1:
        return f"{rng.randint(-9999, 9999)}e{rng.randint(-14, 22)}"
    if kind == 2:
        return f"{rng.choice('+-').strip('+')}2^{rng.randrange(66)} + {rng.randint(-1, 1)}"
    if kind == 3:
        return str(rng.getrandbits(rng.randrange(1, 68)))
    return f"{rng.randint(-(10**6), 10**6)} / {rng.choice([8, 16, 7, 1000])}"


def any_value(rng, depth=0):
    kind = rng.randrange(5 if depth < 2 else 3)
    count = rng.choice([0, 1, 2, 3, 5, 17])
    if kind == 0:
        return any_number(rng)
    if kind == 1:
        return literal(rng.randbytes(rng.choice([0, 3, 31, 32, 300 if depth == 0 else 9])))
    if kind == 2:
        return rng.choice(["true", "false", "cjson.null", "1"])
    if kind == 3:
        return "{" + ", ".join(any_value(rng, depth + 1) for _ in range(count)) + "}"
    keys = [rng.choice([literal(rng.randbytes(rng.randrange(32))), i * 3]) for i in range(count)]
    return "{" + ", ".join(f"[{key}] = {any_value(rng, depth + 1)}" for key in keys) + "}"


class ScriptBytes(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = Server("--save", "").start()
        cls.addClassCleanup(cls.server.close)

    def setUp(self):
        self.client = self.connect(self.server)
        self.rng = random.Random(1)

    def test_results_are_those_recorded_from_redis(self):
        for expression, expected in RECORDED:
            self.assertEqual(self.client("EVAL", "return " + expression, 0), expected, expression)

    def test_results_depend_neither_on_the_server_nor_on_earlier_scripts(self):
        script = """
            local t, shown = {}, {tostring({}), tostring(type), tostring(type)}
            for i = 1, 300 do t[('key'):rep(i % 20) .. i] = i end
            for i = 1, 300, 2 do t[('key'):rep(i % 20) .. i] = nil end
            for i = 1, 3000 do local garbage = {i} end
            for i = 1, 300, 4 do t[('key'):rep(i % 20) .. i] = i end
            return {cjson.encode(t), cmsgpack.pack(t), next(t), shown}"""
        expected = self.connect(self.start("--save", ""))("EVAL", script, 0)
        for size in range(0, 3000, 100):
            self.client("EVAL", "for i = 1, ARGV[1] do tostring({}) end", 0, size)
            self.assertEqual(self.client("EVAL", script, 0), expected)
        table, function, again = expected[-1]
        self.assertEqual(function, again)
        self.assertNotEqual(table.split()[1], function.split()[1])

    def assert_as_on_the_peer(self, expressions):
        peer = self.own(Client(self.own(Peer()).start().port))
        for start in range(0, len(expressions), 50):
            batch = expressions[start : start + 50]
            calls = [["EVAL", CAUGHT, 0, expression] for expression in batch]
            replies = zip(batch, self.client.pipeline(calls), peer.pipeline(calls), strict=True)
            for expression, ours, theirs in replies:
                self.assertNotIsInstance(theirs, ReplyError)
                self.assertEqual(ours, theirs, expression)

    @needs_peer
    def test_numbers_become_text_as_on_the_peer(self):
        forms = "redis.call('echo', X), tostring(X), (X) .. '', ('%.2f %g %.3e'):format(X, X, X)"
        numbers = [any_number(self.rng) for _ in range(5000)] + ["1/0", "-1/0", "5e-324", "-0"]
        self.assert_as_on_the_peer([forms.replace("X", number) for number in numbers])

    @needs_peer
    def test_tables_are_encoded_as_on_the_peer(self):
        forms = ["cjson.encode(X)", "cjson.encode(cjson.decode(cjson.encode(X)))"]
        forms += ["cmsgpack.pack(X)", "cmsgpack.unpack(cmsgpack.pack(X, 1))"]
        values = [any_value(self.rng) for _ in range(300)]
        self.assert_as_on_the_peer([form.replace("X", value) for value in values for form in forms])

    @needs_peer
    def test_any_bytes_are_unpacked_as_on_the_peer(self):
        rng, expressions = self.rng, []
        for _ in range(1000):
            data = literal(rng.randbytes(rng.randrange(12)))
            offset, limit = rng.randint(-1, 4), rng.randint(0, 3)
            expressions += [f"cmsgpack.unpack({data})", f"cmsgpack.unpack_one({data}, {offset})"]
            expressions.append(f"cmsgpack.unpack_limit({data}, {limit}, {offset})")
        self.assert_as_on_the_peer(expressions)

    @needs_peer
    def test_structs_are_as_on_the_peer(self):
        rng, expressions = self.rng, []
        codes = "< > ! !2 !3 x b B h H l L T i I i1 I3 i7 i8 I9 c c0 c3 s f d ?".split() + [" "]
        for _ in range(1500):
            form = "".join(rng.choices(codes, k=rng.randrange(5)))
            values = ", ".join(str(rng.randint(-(2**40), 2**40) / 4) for _ in range(3))
            data = literal(rng.choices([0, 1, 2, 127, 200], k=rng.randrange(30)))
            expressions += [f"struct.pack('{form}', {values})", f"struct.size('{form}')"]
            expressions.append(f"struct.unpack('{form}', {data}, {rng.randrange(4)})")
        self.assert_as_on_the_peer(expressions)

    @needs_peer
    def test_random_numbers_and_bits_are_as_on_the_peer(self):
        rng, expressions = self.rng, []
        names = "tobit bnot bswap band bor bxor lshift rshift arshift rol ror tohex".split()
        for _ in range(1000):
            low, high = sorted(rng.randint(-(2**30), 2**30) >> rng.randrange(30) for _ in range(2))
            draws = f"math.random(), math.random({high}), math.random({low}, {high})"
            expressions.append(f"math.randomseed({rng.randint(-(2**31), 2**31)}), {draws}")
            expressions.append(f"bit.{rng.choice(names)}({any_number(rng)}, {low}, {high})")
        self.assert_as_on_the_peer(expressions)
