"""What scripts can do: arguments, conversions, errors, libraries and the cache."""

import hashlib
import json
import random
import socket

from harness import Client, Peer, ReplyError, Server, ServerTest, needs_peer


def sha(script):
    return hashlib.sha1(script.encode()).hexdigest()


class Scripts(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = Server("--save", "").start()
        cls.addClassCleanup(cls.server.close)

    def setUp(self):
        self.client = self.connect(self.server)
        self.client("FLUSHALL")
        self.client("SCRIPT", "FLUSH")

    def run_script(self, script, *args):
        return self.client("EVAL", script, 0, *args)

    def assert_fails(self, text, script, *args):
        self.assert_error(text, self.client, "EVAL", script, 0, *args)

    def test_a_call_carries_a_million_arguments(self):
        script = """
            for i = 1, #ARGV do redis.call('setbit', KEYS[1], ARGV[i], 1) end
            return #ARGV"""
        self.assertEqual(self.client("EVAL", script, 1, "bits", *range(1_000_000)), 1_000_000)
        self.assertEqual(self.client("BITCOUNT", "bits"), 1_000_000)

    def test_numbers_reach_commands_with_all_their_digits(self):
        for number, text in [
            ("2^53", b"9007199254740992"),
            ("1e17", b"100000000000000000"),
            ("1e20", b"1e+20"),
            ("1/3", b"0.3333333333333333"),
            ("1e-7", b"1e-7"),
            ("1e-5", b"0.00001"),
            ("-1/0", b"-inf"),
            ("-4", b"-4"),
        ]:
            self.assertEqual(self.run_script(f"return redis.call('echo', {number})"), text)

    def test_a_read_only_script_cannot_publish(self):
        script = "return redis.call('publish', 'channel', 'news')"
        self.assertEqual(self.run_script(script), 0)
        self.assert_error("read-only scripts", self.client, "EVAL_RO", script, 0)

    def test_resp3_forms_go_in_and_out(self):
        self.client("HSET", "h", "a", "1")
        self.client("HELLO", 3)
        self.assertEqual(self.run_script("return redis.call('hgetall', 'h')"), [b"a", b"1"])
        in_resp3 = "redis.setresp(3) return "
        self.assertEqual(self.run_script(in_resp3 + "redis.call('hgetall', 'h')"), {b"a": b"1"})
        self.assertEqual(self.run_script(in_resp3 + "type(redis.call('get', 'none'))"), b"nil")
        self.assertIn(b"db0:", self.run_script(in_resp3 + "redis.call('info', 'keyspace')"))
        self.assertEqual(self.run_script("return type(redis.call('get', 'none'))"), b"boolean")
        self.assertEqual(self.run_script("return {set = {a = true}}"), [b"a"])

    def test_a_script_cannot_forge_a_second_reply(self):
        self.assertEqual(self.run_script("return {ok = 'a\\r\\n+b'}"), "a  +b")
        self.assert_fails("a  +b", "error('a\\r\\n+b')")
        self.assertEqual(self.client("PING"), "PONG")

    def test_select_ends_with_the_script(self):
        self.run_script("redis.call('select', 3) redis.call('set', 'k', 'v')")
        self.assertIsNone(self.client("GET", "k"))
        self.client("SELECT", 3)
        self.assertEqual(self.client("GET", "k"), b"v")

    def test_no_key_expires_during_a_script(self):
        script = """
            redis.call('set', 'k', 'v', 'px', 1)
            local start = os.clock()
            while os.clock() - start < 0.02 do end
            return redis.call('get', 'k')"""
        self.assertEqual(self.run_script(script), b"v")

    def test_scripts_run_inside_transactions(self):
        script = "return redis.call('incr', KEYS[1])"
        commands = [["MULTI"], ["EVAL", script, 1, "n"], ["EVALSHA", sha(script), 1, "n"], ["EXEC"]]
        self.assertEqual(self.client.pipeline(commands)[-1], [1, 2])

    def test_errors_name_their_cause_and_line(self):
        for script, message, line in [
            ("\nassert(false, 'config changed')", "ERR user_script:2: config changed", 2),
            ("\n\nredis.call('nope')", "ERR Unknown Redis command called from script", 3),
            ("\nreturn redis.call('nope')", "ERR Unknown Redis command called from script", 2),
            ("error({err = 'MINE own'})", "MINE own", 1),
            ("error({})", "ERR unknown error", 1),
            ("error()", "ERR nil", 1),
            ("redis.call('eval', '', 0)", "ERR This Redis command is not allowed from script", 1),
        ]:
            self.client.send("EVAL", script, 0)
            expected = f"{message} script: {sha(script)}, on @user_script:{line}."
            self.assertEqual(str(self.client.read()), expected)

    def test_pcall_catches_a_commands_error_as_text(self):
        caught = self.run_script("return {pcall(redis.call, 'nope')}")
        self.assertEqual(caught, [None, b"ERR Unknown Redis command called from script"])

    def test_shebang(self):
        self.assertEqual(self.run_script("#!lua flags=allow-oom\r\nreturn 1"), 1)
        self.assert_fails("read-only", "#!lua flags=no-writes\nredis.call('set', 'a', 1)")
        self.assert_fails("Unexpected flag in script shebang: x", "#!lua flags=x\nreturn 1")
        self.assert_fails("Unexpected engine", "#!js\nreturn 1")
        self.assert_error("write flag", self.client, "EVAL_RO", "#!lua\nreturn 1", 0)

    def test_declared_flags_on_a_replica_that_has_no_data(self):
        silent = self.own(socket.create_server(("127.0.0.1", 0)))
        replica = self.connect(self.start("--replicaof", "127.0.0.1", silent.getsockname()[1]))
        stale = "#!lua flags=no-writes,allow-stale\nreturn "
        self.assertEqual(replica("EVAL", stale + "7", 0), 7)
        for script in [stale + "redis.call('get', 'k')", "#!lua flags=no-writes\nreturn 7"]:
            self.assertRaises(ReplyError, replica, "EVAL", script, 0)

    def test_function_flush(self):
        self.assertEqual(self.client("FUNCTION", "FLUSH", "ASYNC"), "OK")
        self.assert_error("SYNC|ASYNC", self.client, "FUNCTION", "FLUSH", "later")

    def test_eval_keeps_the_500_most_recent_scripts_and_load_keeps_all(self):
        loaded = self.client("SCRIPT", "LOAD", "return 'loaded'")
        self.run_script("return 'hot'")
        for start in range(0, 1200, 300):
            self.client.pipeline(["EVAL", f"return {i}", 0] for i in range(start, start + 300))
            self.assertEqual(self.client("EVALSHA", sha("return 'hot'").upper(), 0), b"hot")
        known = self.client("SCRIPT", "EXISTS", loaded, sha("return 0"), sha("return 1199"))
        self.assertEqual(known, [1, 0, 1])
        self.assertEqual(self.client.info("memory")["number_of_cached_scripts"], "501")

    def test_a_script_that_does_not_compile_is_not_cached(self):
        self.assert_error("Error compiling script", self.client, "SCRIPT", "LOAD", "(")
        self.assertEqual(self.client("SCRIPT", "EXISTS", sha("(")), [0])

    def test_libraries(self):
        for expression, expected in [
            ("redis.sha1hex('abc')", sha("abc").encode()),
            ("bit.bxor(bit.lshift(1, 4), 1)", 17),
            ("math.min(3, '2')", 2),
            ("loadstring('return ARGV')() == ARGV", 1),
            ("coroutine.wrap(function(a) coroutine.yield(a + 1) end)(1)", 2),
            ("{('k=v'):match('^(%w+)=(%w+)$')}", [b"k", b"v"]),
            ("{('a.b'):find('.', 1, true)}", [2, 2]),
            ("{('f(a(b)) x'):find('()%b()')}", [2, 7, 2]),
            ("{('one two'):gsub('%f[%w](%w)', string.upper)}", [b"One Two", 2]),
            ("{('abc'):gsub('', '-')}", [b"-a-b-c-", 4]),
            ("{('$a $b'):gsub('%$(%a)', {a = 1})}", [b"1 $b", 2]),
            ("{('aab'):gsub('(a)%1', '%0%%%1')}", [b"aa%ab", 1]),
        ]:
            self.assertEqual(self.run_script("return " + expression), expected, expression)
        script = """
            local words = {}
            for word in ARGV[1]:gmatch('[^,]+') do table.insert(words, word) end
            table.sort(words)
            table.insert(words, 1, table.remove(words))
            local rotated = table.concat(words)
            table.sort(words, function(a, b) return a > b end)
            return {rotated, table.concat(words)}"""
        self.assertEqual(self.run_script(script, "b,c,,a"), [b"cab", b"cba"])

    def test_log_stays_on_one_line(self):
        self.run_script("redis.log(redis.LOG_WARNING, 'from', 1, 'script\\nforged')")
        self.assertRegex(self.server.log(), r"Script: from 1 script\S*forged")

    def test_json_round_trips(self):
        value = {"id": 7, "tags": ["é😀", 'q"\\/\n\x01', None, True, False, -1.5e-3], "empty": {}}
        again = self.run_script("return cjson.encode(cjson.decode(ARGV[1]))", json.dumps(value))
        self.assertEqual(json.loads(again), value)
        for text in ["", "[1,]", "[1 2]", '{"a"}', '"a', '"\\', '"\\u12"', '"\\ud800"', "1 x"]:
            self.assert_fails("Expected", "return cjson.decode(ARGV[1])", text)
        self.assert_fails("too many nested", "return cjson.decode(('['):rep(5000))")
        self.assert_fails("excessive nesting", "local t = {} t[1] = t return cjson.encode(t)")
        self.assert_fails("sparse", "return cjson.encode({[2^30] = 1})")

    @needs_peer
    def test_patterns_match_as_the_peers_do(self):
        script = """
            local text, pattern, start, all = ARGV[1], ARGV[2], ARGV[3], {}
            for a, b in text:gmatch(pattern) do all[#all + 1] = {a, b} end
            return {{text:find(pattern, start)}, {text:match(pattern, start)}, all,
                    {text:gsub(pattern, '<%1>')}, {text:gsub(pattern, string.upper, 2)}}"""
        pieces = "a b . %a %d %W [ab] [^a] []a] [a-c%d] [a-] * + - ? ( ) () (a) (.-) ^ $ %1".split()
        pieces += ["%b()", "%f[%a]", "%(", "[", "%"]
        rng = random.Random(1)
        calls = []
        for _ in range(4000):
            text = "".join(rng.choices("aabbc1()]- ", k=rng.randrange(10)))
            pattern = "".join(rng.choices(pieces, k=rng.randrange(5)))
            calls.append(["EVAL", script, 0, text, pattern, rng.randint(-12, 12)])
        peer = self.own(Client(self.own(Peer()).start().port))
        for call, ours, theirs in zip(calls, self.client.pipeline(calls), peer.pipeline(calls)):
            if isinstance(theirs, ReplyError):
                ours, theirs = str(ours), str(theirs)
            self.assertEqual(ours, theirs, call[3:])
