"""libbloomery as installed: programs built outside the checkout, trading filters with a server."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from filter_support import exclude
from harness import BUILD, ROOT
from tool_support import ToolTest, lines_of

SANITIZERS = re.search(r"BLOOMERY_SANITIZE:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
COMPILER = re.search(r"CMAKE_C_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"] + [f"-fsanitize={SANITIZERS}"] * bool(
    SANITIZERS
)


def run(*command, stdin=b"", **env):
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin, env=os.environ | env, capture_output=True, check=False
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


class LibraryTest(ToolTest):
    @classmethod
    def setUpClass(cls):
        cls.home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cmake", "--install", BUILD, "--component", "library", "--prefix", cls.home / "first")
        cls.prefix = (cls.home / "first").rename(cls.home / "moved")
        cls.lib = next(cls.prefix.rglob("libbloomery.a")).parent
        cls.source = shutil.copytree(ROOT / "tests" / "library", cls.home / "source")
        cls.example = cls.home / "example"
        pkg_config = ("pkg-config", "--cflags", "--libs", "bloomery")
        cls.flags = run(*pkg_config, PKG_CONFIG_PATH=str(cls.lib / "pkgconfig")).split()
        cls.flags += [*FLAGS, f"-Wl,-rpath,{cls.lib}"]
        run(COMPILER, "-std=c99", cls.source / "example.c", "-o", cls.example, *cls.flags)

    def assert_works(self, program):
        run(program, "build", self.scratch / "f", stdin=b"a\nb\n")
        answers = run(program, "query", self.scratch / "f", "a", "c", "b")
        self.assertEqual(answers.split(), ["present", "absent", "present"])

    def test_pkg_config_builds_c_and_cxx(self):
        self.assert_works(self.example)
        run(
            "c++",
            "-x",
            "c++",
            "-",
            "-o",
            self.scratch / "a",
            *self.flags,
            stdin=b"#include <bloomery.h>\nint main() { return !bloomery_version(); }\n",
        )

    def test_the_cmake_package_has_both_libraries(self):
        build = self.scratch / "build"
        options = (f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DCMAKE_C_FLAGS={' '.join(FLAGS)}")
        run("cmake", "-S", self.source, "-B", build, *options, CC=COMPILER)
        run("cmake", "--build", build)
        for kind in "shared", "static":
            self.assert_works(build / f"example-{kind}")
            needs = run("readelf", "--dynamic", build / f"example-{kind}")
            self.assertEqual("libbloomery.so.1" in needs, kind == "shared")

    def test_both_export_the_header_and_nothing_else(self):
        header = (self.prefix / "include" / "bloomery.h").read_text()
        declared = set(re.findall(r"^(?!typedef)\w.*\b(bloomery_\w+)\(", header, re.M))
        for library, table in ("libbloomery.so", "--dynamic"), ("libbloomery.a", "--extern-only"):
            symbols = run("nm", "--defined-only", table, self.lib / library)
            self.assertEqual(set(re.findall(r"^\w+ \w (\S+)", symbols, re.M)), declared)
        manual = (ROOT / "docs" / "library.md").read_text()
        self.assertEqual([name for name in declared if name not in manual], [])

    def test_a_filter_built_offline_is_the_one_the_server_would_build(self):
        self.serve()
        run(self.example, "build", self.scratch / "f", stdin=lines_of(range(5000)))
        self.tool("import", "offline", self.scratch / "f")
        self.client("BF.RESERVE", "online", 0.001, 1000000)
        self.client("BF.MADD", "online", *range(5000))
        self.assertEqual(self.client("DUMP", "offline"), self.client("DUMP", "online"))

    def test_a_downloaded_filter_answers_as_the_server_does(self):
        self.serve("--filter-seed", 7, "--bf-error-rate", 0.05, "--cf-error-rate", 0.05)
        self.client("BF.RESERVE", "window", 0.05, 1000, "WINDOW", 3600)
        self.client("BF.MADD", "window", *range(1000))
        self.client("BF.MADD", "excluding", *range(1000))
        exclude(self.client, "excluding", *range(1000, 2000))
        self.client("CBF.MADD", "counting", *range(1000))
        self.client("CF.INSERT", "cuckoo", "ITEMS", *range(2000))
        self.client("CONFIG", "SET", "filter-layout", "redisbloom")
        self.client("BF.MADD", "their-bloom", *range(1000))
        self.client("CF.INSERT", "their-cuckoo", "ITEMS", *range(1000))
        rows = self.json("status")
        self.assertEqual(len(rows), 6)
        for row in rows:
            self.tool("export", row["key"], self.scratch / "f")
            local = run(self.example, "query", self.scratch / "f", *range(4000)).split()
            ask = {"bloom": "BF", "counting": "CBF", "cuckoo": "CF"}[row["kind"]] + ".MEXISTS"
            remote = self.client(ask, row["key"], *range(4000))
            self.assertEqual([int(answer == "present") for answer in local], remote, row["key"])

    @unittest.skipIf(SANITIZERS, "Python cannot load a sanitized library")
    def test_chunks_go_both_ways_without_the_tool(self):
        self.serve()
        self.client("CF.INSERT", "there", "ITEMS", "a", "a")
        library = ctypes.CDLL(str(self.lib / "libbloomery.so"))
        loader, local = ctypes.c_void_p(), ctypes.c_void_p()
        self.assertEqual(library.bloomery_load_begin(2, ctypes.byref(loader)), 0)
        iterator = 0
        while (reply := self.client("CF.SCANDUMP", "there", iterator))[0]:
            iterator, data = reply
            chunk = ctypes.c_int64(iterator), data, ctypes.c_size_t(len(data))
            self.assertEqual(library.bloomery_load_chunk(loader, *chunk), 0)
        self.assertEqual(library.bloomery_load_end(loader, ctypes.byref(local)), 0)
        self.addCleanup(library.bloomery_destroy, local)
        self.assertEqual(library.bloomery_add(local, b"a", ctypes.c_size_t(1)), 0)

        @ctypes.CFUNCTYPE(
            ctypes.c_bool, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_size_t
        )
        def upload(_, iterator, data, size):
            return (
                self.client("CF.LOADCHUNK", "back", iterator, ctypes.string_at(data, size)) == "OK"
            )

        self.assertEqual(library.bloomery_dump(local, upload, None), 0)
        self.assertEqual(self.client("CF.COUNT", "back", "a"), 3)
