"""What scripts cannot do, and how one that goes on too long is stopped."""

from harness import ReplyError, Server, ServerTest, wait_until

SETTINGS = ("--save", "", "--lua-memory-limit", "16mb", "--busy-reply-threshold", 1)
VERY_LONG = "{" + ", ".join(f"[{2**i}] = 1" for i in range(30)) + "}"


def is_busy(client):
    client.send("PING")
    return str(client.read()).startswith("BUSY ")


class Confinement(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = Server(*SETTINGS).start()
        cls.addClassCleanup(cls.server.close)

    def setUp(self):
        self.client = self.connect(self.server)
        self.sha = self.client("SCRIPT", "LOAD", "return redis.call('echo', ('a'):rep(2))")

    def assert_fails(self, text, *scripts):
        for script in scripts:
            with self.subTest(script):
                self.assert_error(text, self.client, "EVAL", script, 0)
                self.assertEqual(self.client("EVALSHA", self.sha, 0), b"aa")

    def test_nothing_leads_outside(self):
        names = "io dofile loadfile require package module debug ffi jit getfenv setfenv newproxy"
        scripts = [f"return {name}" for name in [*names.split(), "print"]]
        self.assert_fails("nonexistent global", *scripts, "return loadstring('return io')()")
        found = "{os.execute, os.exit, os.getenv, os.remove, string.dump, ('').dump}"
        self.assertIsNone(self.client("EVAL", f"return next({found})", 0))

    def test_bytecode_is_refused(self):
        self.assert_fails("binary chunk", b"\x1bLuaQ\x00", "assert(load('\\27LuaQ\\0'))")

    def test_wide_ranges_are_refused(self):
        self.assert_fails("too many results", "unpack({}, -2, 2^31 - 1)", "unpack({}, 0, 2^31 - 1)")
        self.assertEqual(self.client("EVAL", "return (''):rep(2^31 - 1)", 0), b"")

    def test_globals_and_libraries_cannot_change(self):
        self.assert_fails(
            "readonly table",
            "x = 1",
            "function f() end",
            "_G.KEYS = nil",
            "cjson = nil",
            "_G.redis = nil",
            "redis.call = nil",
            "string.rep = nil",
            "rawset(_G, 'x', 1)",
            "rawset(redis, 'call', 1)",
            "table.insert(math, 1)",
            "loadstring('x = 1')()",
            "coroutine.wrap(function() x = 1 end)()",
        )
        self.assert_fails("protected metatable", "setmetatable(_G, {})", "setmetatable(redis, nil)")
        self.assert_fails("index", "getmetatable('').__index.rep = 1", "getmetatable(_G).x = 1")
        self.assert_fails("invalid option", "collectgarbage('stop')")
        self.client("EVAL", "redis, KEYS, ARGV = nil", 0)
        self.assertEqual(self.client("EVALSHA", self.sha, 0), b"aa")

    def test_a_script_may_have_all_of_luas_200_locals(self):
        script = "".join(f"local v{i} = {i} " for i in range(200)) + "return v199 + #ARGV"
        self.assertEqual(self.client("EVAL", script, 0, "a"), 200)

    def test_memory_is_limited_and_pcall_does_not_help(self):
        self.client("SETRANGE", "large", 10_000_000, "x")
        self.assert_fails(
            "lua-memory-limit",
            "return ('x'):rep(1e9)",
            "local s = 'x' while true do s = s .. s end",
            "local t = {} while true do t = {t} end",
            "local t = {} while true do pcall(function() t[#t + 1] = 1 end) end",
            "coroutine.wrap(function() local t = {} for i = 1, 1e9 do t[i] = i end end)()",
            "return redis.call('mget', 'large', 'large', 'large', 'large')",
            "local t = {('x'):rep(1e6)} for i = 1, 50 do t = {t, t} end return t",
            "local t = {('x'):rep(1e6)} for i = 1, 50 do t = {t, t} end return cjson.encode(t)",
            "local t = {('x'):rep(1e6)} for i = 1, 14 do t = {t, t} end return cmsgpack.pack(t)",
        )

    def test_garbage_and_arguments_do_not_count(self):
        churn = "for i = 1, 300 do local s = ('x'):rep(200000) .. i end return 1"
        self.assertEqual(self.client("EVAL", churn, 0), 1)
        self.assertEqual(self.client("EVAL", "return #ARGV[1]", 0, b"x" * 20_000_000), 20_000_000)
        self.assertLess(int(self.client.info("memory")["used_memory_lua"]), 5_000_000)

    def test_cached_text_is_limited(self):
        self.addCleanup(self.client, "SCRIPT", "FLUSH")
        scripts = [f"return {i} --" + "x" * 1_000_000 for i in range(9)]
        for script in scripts:
            self.client("EVAL", script, 0)
        self.assertLess(int(self.client.info("memory")["used_memory_scripts"]), 3_000_000)
        for script in scripts[:8]:
            self.client("SCRIPT", "LOAD", script)
        self.assert_error("SCRIPT FLUSH", self.client, "SCRIPT", "LOAD", scripts[8])

    def test_nesting_is_limited(self):
        self.assert_fails(
            "nests too deeply",
            "local t = {} t[1] = t return t",
            "local t = {} t.map = {a = t} return t",
        )
        self.assert_fails(
            "stack overflow",
            "local function f() return 1 + f() end f()",
            "local function f() ('a'):gsub('a', f) end f()",
            "local function f() table.sort({1, 2}, f) end f()",
            "local function f() pcall(f) end f() error('stack overflow')",
            "local function f() assert(coroutine.resume(coroutine.create(f))) end f()",
            "tostring(setmetatable({}, {__tostring = function(t) tostring(t) end}))",
        )
        self.assert_fails("Too many nested", "cmsgpack.unpack(('\\145'):rep(1e5))")
        self.assert_fails("too complex", "('a'):rep(1e5):find(('a?'):rep(1e5))")
        self.assert_fails("syntax levels", "return " + "(" * 100_000)

    def test_endless_scripts_make_the_server_busy_and_can_be_killed(self):
        other = self.connect(self.server)
        for script in [
            "while true do end",
            "while true do redis.call('get', 'k') end",
            "while true do pcall(function() while true do end end) end",
            "local function spin() while true do end end while true do xpcall(spin, spin) end",
            "xpcall(error, function() while true do end end)",
            "coroutine.wrap(function() while true do end end)()",
            "while true do local s = ('x'):rep(2e6) end",
            "('a'):rep(200):find(('.-'):rep(30) .. 'b')",
            "('a'):rep(200):gsub(('a*'):rep(30) .. 'b', '')",
            "for _ in ('('):rep(2e6):gmatch('%b()') do end",
            "table.insert({}, -2^31, 1)",
            f"table.remove({VERY_LONG}, 1)",
            f"table.foreachi({VERY_LONG}, math.randomseed)",
            "coroutine.resume(coroutine.create(function() while true do end end))",
            "coroutine.wrap(coroutine.wrap(function() return function() end end)())() "
            "while true do end",
            "local s, t = ('x'):rep(2e6), {} local a, b = s .. 'a', s .. 'b' "
            "for i = 1, 1e5 do t[i] = i % 2 == 0 and a or b end table.sort(t)",
        ]:
            with self.subTest(script):
                self.client.send("EVAL", script, 0)
                wait_until(lambda: is_busy(other), "BUSY")
                self.assert_error("BUSY ", other, "EVAL", "return 1", 0)
                self.assertEqual(other("SCRIPT", "KILL"), "OK")
                self.assertIn("Script killed by user", str(self.client.read()))
                self.assertEqual(other("EVALSHA", self.sha, 0), b"aa")
        self.assert_error("NOTBUSY", other, "SCRIPT", "KILL")

    def test_a_script_can_be_killed_while_it_compiles(self):
        other = self.connect(self.server)
        slow_to_compile = "local a " + ("a = " + "a or " * 10_000 + "a ") * 40 + "not Lua"
        for command in [["SCRIPT", "LOAD"], ["EVAL", "load(ARGV[1])", 0]]:
            self.client.send(*command, slow_to_compile)
            wait_until(lambda: is_busy(other), "BUSY")
            self.assertEqual(other("SCRIPT", "KILL"), "OK")
            self.assertIn("Script killed by user", str(self.client.read()))

    def test_a_killed_script_keeps_its_place_among_replies(self):
        other = self.connect(self.server)
        for command in [["MULTI"], ["ECHO", 1], ["EVAL", "while true do end", 0], ["ECHO", 2]]:
            self.client(*command)
        self.client.send("EXEC")
        self.client.send("ECHO", 3)
        wait_until(lambda: is_busy(other), "BUSY")
        other("SCRIPT", "KILL")
        first, killed, last = self.client.read()
        self.assertEqual((first, type(killed), last), (b"1", ReplyError, b"2"))
        self.assertEqual(self.client.read(), b"3")


class ScriptThatHasWritten(ServerTest):
    def test_its_changes_cannot_fill_the_memory(self):
        server = self.start("--save", "", "--maxmemory", "16mb")
        client = self.connect(server)
        script = """for i = 1, 400 do
            pcall(redis.call, 'setrange', 'k', 0, ('%04d'):format(i):rep(250000))
        end"""
        self.assert_error("OOM the script's changes", client, "EVAL", script, 0)
        self.assertLess(int(client.info("memory")["used_memory_peak"]), 200 << 20)
        written = client("GET", "k")
        server.kill()
        self.assertEqual(self.connect(server.start())("GET", "k"), written)

    def start_script(self):
        server = self.start("--busy-reply-threshold", 1)
        client, other = self.connect(server), self.connect(server)
        client("SET", "before", 1)
        client.send("EVAL", "redis.call('set', 'half', 1) while true do end", 0)
        wait_until(lambda: is_busy(other), "BUSY")
        return server, other

    def assert_left_no_trace(self, server):
        self.assertEqual(self.connect(server.start())("KEYS", "*"), [b"before"])

    def test_it_cannot_be_killed_but_shutdown_nosave_undoes_it(self):
        server, other = self.start_script()
        self.assert_error("UNKILLABLE", other, "SCRIPT", "KILL")
        other.send("SHUTDOWN", "NOSAVE")
        self.assertEqual(server.process.wait(60), 0)
        self.assert_left_no_trace(server)

    def test_a_stop_signal_undoes_it(self):
        server, _ = self.start_script()
        server.stop()
        self.assert_left_no_trace(server)

    def test_a_crash_undoes_it(self):
        server, _ = self.start_script()
        server.kill()
        self.assert_left_no_trace(server)
