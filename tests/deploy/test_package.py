"""The .deb in a clean root, and its unit, as far as that can be tested without booting systemd."""

import configparser
import ctypes
import functools
import os
import re
import signal
import socket
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, PATIENCE, ROOT
from support import BASE_TAR, Cli, Network, run

UNIT = "usr/lib/systemd/system/bloomery.service"
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1


def deny_write_execute():
    """MemoryDenyWriteExecute. Kernels before 6.3 lack it, and then the server runs without."""
    ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0)


@functools.cache
def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^\s+([@\w-]+)$", run("systemd-analyze", "syscall-filter", name), re.M)
    return set().union(*map(system_calls, members))


def allowed_system_calls(unit):
    allowed = set()
    for deny, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.M):
        calls = set().union(*map(system_calls, names.split()))
        allowed = allowed - calls if deny else allowed | calls
    return allowed


class PackageTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(tempfile.mkdtemp())
        self.root = self.scratch / "root"
        self.root.mkdir(0o755)
        run("tar", "--extract", "--file", BASE_TAR, "--directory", self.root)
        run("chroot", self.root, "apt-get", "update")
        network = Network()
        self.addCleanup(network.close)
        self.host = network.add_host("10.0.0.2")
        self.cli = Cli(self.host, "127.0.0.1")

    def apt_get(self, *args):
        env = {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}
        run("chroot", self.root, "apt-get", "--yes", "--no-install-recommends", *args, env=env)

    def install(self, revision):
        folder = self.root / "tmp" / str(revision)
        release = f"CPACK_DEBIAN_PACKAGE_RELEASE={revision}"
        run(ROOT / "scripts/package", folder, "-D", release, env={**os.environ, "BUILD_DIR": BUILD})
        (package,) = folder.glob("*.deb")
        self.apt_get("install", "/" / package.relative_to(self.root))
        self.assertRegex(run("chroot", self.root, "dpkg-query", "-W", "bloomery"), f"-{revision}$")

    def start_service(self):
        """Runs ExecStart as the unit's user, tracing its system calls, and waits for READY."""
        unit = configparser.ConfigParser(strict=False)
        unit.read(self.root / UNIT)
        service = unit["Service"]
        self.assertEqual(service["Type"], "notify")
        notify = self.root / "run/notify"
        notify.unlink(missing_ok=True)
        self.manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(self.manager.close)
        self.manager.settimeout(PATIENCE)
        self.manager.bind(str(notify))
        notify.chmod(0o777)
        self.process = self.host.spawn(
            *("strace", "--follow-forks", "--output", self.scratch / "trace"),
            *("chroot", f"--userspec={service['User']}:{service['Group']}", self.root),
            *service["ExecStart"].split(),
            log=self.scratch / "log",
            env={"PATH": "/usr/sbin:/usr/bin", "NOTIFY_SOCKET": "/run/notify"},
            preexec_fn=deny_write_execute,
        )
        self.expect_notice("READY=1")

    def expect_notice(self, notice):
        try:
            while notice not in self.manager.recv(4096).decode().split("\n"):
                pass
        except TimeoutError:
            self.fail(f"no {notice}:\n{(self.scratch / 'log').read_text()}")

    def stop_service(self):
        os.kill(self.host.server_pid(), signal.SIGTERM)
        self.expect_notice("STOPPING=1")
        self.assertEqual(self.process.wait(PATIENCE), 0)
        trace = (self.scratch / "trace").read_text().partition('execve("/usr/bin/bloomery"')[2]
        made = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
        self.assertIn("listen", made)
        self.assertEqual(made - allowed_system_calls((self.root / UNIT).read_text()), set())

    def check_unit(self):
        analyze = ("systemd-analyze", f"--root={self.root}")
        run(*analyze, "verify", "--recursive-errors=no", "--man=no", "bloomery.service")
        run("systemd-analyze", "security", "--offline=true", "--threshold=20", self.root / UNIT)
        wanted = self.root / "etc/systemd/system/multi-user.target.wants/bloomery.service"
        self.assertTrue(wanted.is_symlink())

    def check_manuals(self):
        """Each page renders, and has every option and subcommand that --help lists."""
        for program, listed in ("bloomery", r"--help|--version"), ("bloomery-tool", r"--[a-z-]+"):
            page = run("man", "--local-file", self.root / f"usr/share/man/man1/{program}.1")
            names = re.findall(listed, run("chroot", self.root, program, "--help"))
            self.assertTrue(names)
            self.assertEqual([name for name in names if name not in page], [])

    def test_install_upgrade_and_purge(self):
        self.install(revision=1)
        self.check_unit()
        self.check_manuals()
        self.start_service()
        self.cli.add_ids()
        hot_loop = "local n = 0 for i = 1, 100000 do n = n + 1 end return n"
        self.assertEqual(self.cli("EVAL", hot_loop, 0), "100000")
        self.assertEqual(self.cli("SAVE"), "OK")
        self.assertEqual(self.cli("CONFIG", "SET", "timeout", 1234), "OK")
        self.assertEqual(self.cli("CONFIG", "REWRITE"), "OK")

        self.install(revision=2)
        self.stop_service()
        self.start_service()
        self.assertTrue(self.cli.has_ids())
        self.assertEqual(self.cli("CONFIG", "GET", "timeout"), "timeout\n1234")
        self.stop_service()

        self.apt_get("purge", "bloomery")
        self.assertFalse((self.root / "etc/bloomery/bloomery.conf").exists())
        self.assertTrue(any((self.root / "var/lib/bloomery").iterdir()))


class InstallTest(unittest.TestCase):
    def test_an_installed_server_runs_outside_the_checkout(self):
        prefix = Path(tempfile.mkdtemp())
        run("cmake", "--install", BUILD, "--prefix", prefix, "--component", "Unspecified")
        network = Network()
        self.addCleanup(network.close)
        host = network.add_host("10.0.0.2")
        settings = prefix / "share/bloomery/bloomery.conf"
        host.spawn(prefix / "bin/bloomery", settings, log=prefix / "log", cwd=prefix)
        cli = Cli(host, "127.0.0.1")
        cli.wait_for_pong()
        cli.add_ids()
        self.assertTrue(cli.has_ids())
