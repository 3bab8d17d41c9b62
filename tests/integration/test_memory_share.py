"""The default maxmemory under control groups, which are laid out in a private mount namespace."""

import os
import subprocess
import unittest

from harness import BINARY, Server, ServerTest

MIB = 1 << 20
V1_UNLIMITED = 9223372036854771712
UNSHARE = ["unshare", "--map-root-user", "--mount"]
MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def can_mount():
    return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


@unittest.skipUnless(can_mount(), "mount namespaces are not allowed here")
class ControlGroups(ServerTest):
    def maxmemory(self, membership, mounts, files):
        """`mounts` holds each one's top group, folder, type and options."""
        server = self.own(Server())
        home = server.home
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(f"{text}\n")
        (home / "cgroup").write_text(membership)
        (home / "mountinfo").write_text(
            "".join(
                f"30 20 0:26 {top} {home}/{folder} rw shared:4 - {kind} {kind} {options}\n"
                for top, folder, kind, options in mounts
            )
        )
        inner, server.binary = home / "inner", home / "outer"
        inner.write_text(
            f"for name in cgroup mountinfo; do mount --bind {home}/$name /proc/$$/$name; done\n"
            f'exec {BINARY} "$@"\n'
        )
        server.binary.write_text(f'#!/bin/sh\nexec {" ".join(UNSHARE)} sh -e {inner} "$@"\n')
        server.binary.chmod(0o755)
        return int(self.connect(server.start()).info()["maxmemory"])

    def test_version_2(self):
        mounts = [("/", "v2", "cgroup2", "rw,nsdelegate")]
        unit = "0::/a.slice/b.service\n"
        own, parent = "v2/a.slice/b.service/memory", "v2/a.slice/memory"
        cases = {
            "a container": ("0::/\n", {"v2/memory.max": 512 * MIB}),
            "a unit": (unit, {f"{own}.max": 512 * MIB, f"{parent}.max": 900 * MIB}),
            "its slice": (unit, {f"{own}.max": "max", f"{parent}.max": 512 * MIB}),
            "MemoryHigh": (unit, {f"{own}.max": 900 * MIB, f"{own}.high": 512 * MIB}),
        }
        for name, (membership, files) in cases.items():
            with self.subTest(name):
                self.assertEqual(self.maxmemory(membership, mounts, files), 384 * MIB)

    def test_version_1(self):
        group = r"/machine.slice/my\x2dbox"
        membership = f"5:cpu,cpuacct:/other\n4:hugetlb,memory:{group}\n0::/\n"
        limit, stat = "v1/memory.limit_in_bytes", "v1/memory.stat"
        own_top = group.replace("\\", r"\134")
        cases = {
            "a container": (own_top, {limit: 512 * MIB}),
            "a hidden parent": (
                own_top,
                {limit: V1_UNLIMITED, stat: f"cache 4096\nhierarchical_memory_limit {512 * MIB}"},
            ),
            "a visible parent": ("/", {"v1/machine.slice/memory.limit_in_bytes": 512 * MIB}),
        }
        for name, (top, files) in cases.items():
            with self.subTest(name):
                mounts = [("/", "cpu", "cgroup", "rw,cpu"), (top, "v1", "cgroup", "rw,memory")]
                self.assertEqual(self.maxmemory(membership, mounts, files), 384 * MIB)

    def test_the_limits_of_other_groups_do_not_count(self):
        mounts = [("/", "v2", "cgroup2", "rw"), ("/our", "other", "cgroup2", "rw")]
        files = {
            "v2/ours/memory.max": 2 * MACHINE,
            "v2/theirs/memory.max": 512 * MIB,
            "other/memory.max": 512 * MIB,
        }
        self.assertEqual(self.maxmemory("0::/ours\n", mounts, files), MACHINE * 75 // 100)
