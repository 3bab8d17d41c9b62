"""The Dockerfile, built and run by buildah."""

import json
import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import PATIENCE, ROOT, wait_until
from support import BASE_TAR, Cli, Network, run, words

ADDRESS = "10.0.0.2"
ISOLATION = ("--isolation", "chroot", "--network", "host")


class ImageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        store = Path(tempfile.mkdtemp())
        store.chmod(0o755)
        cls.buildah = ("buildah", "--root", store / "root", "--runroot", store / "run")
        cls.buildah += ("--storage-driver", "vfs")
        empty = run(*cls.buildah, "from", "scratch")
        run(*cls.buildah, "add", empty, BASE_TAR, "/")
        run(*cls.buildah, "commit", "--rm", empty, "localhost/base")
        # Only the Docker format keeps a health check.
        options = ("--pull-never", "--format", "docker", "--build-arg", "BASE=localhost/base")
        run(*cls.buildah, "build", *ISOLATION, *options, "--tag", "localhost/bloomery", ROOT)
        image = json.loads(run(*cls.buildah, "inspect", "localhost/bloomery"))
        cls.config = image["Docker"]["config"]
        cls.container = run(*cls.buildah, "from", "--pull-never", "localhost/bloomery")
        # buildah's own volume would hide the one that a test mounts.
        run(*cls.buildah, "config", "--volume", "/data-", cls.container)

    def setUp(self):
        network = Network()
        self.addCleanup(network.close)
        self.host, self.visitor = network.add_host(ADDRESS), network.add_host("10.0.0.3")
        self.log = Path(tempfile.mkdtemp()) / "log"
        # As Docker makes a new volume: with the owner that the image's folder has.
        self.volume = Path(tempfile.mkdtemp())
        owner = (Path(run(*self.buildah, "mount", self.container)) / "data").stat()
        os.chown(self.volume, owner.st_uid, owner.st_gid)

    def inside(self, *command):
        mount = ("--volume", f"{self.volume}:/data")
        return (*self.buildah, "run", *ISOLATION, *mount, self.container, "--", *command)

    def start(self, *args):
        self.process = self.host.spawn(
            *self.inside(*self.config["Entrypoint"], *args), log=self.log
        )
        wait_until(self.is_healthy, "the health check to pass")

    def is_healthy(self):
        form, *check = self.config["Healthcheck"]["Test"]
        self.assertEqual(form, "CMD")
        command = words([*self.host.enter, *self.inside(*check)])
        return subprocess.run(command, capture_output=True).returncode == 0

    def stop(self):
        os.kill(self.host.server_pid(), signal.Signals[self.config["StopSignal"]])
        self.assertEqual(self.process.wait(PATIENCE), 0, self.log.read_text())

    def test_declares_its_port_and_volume(self):
        self.assertEqual(list(self.config["ExposedPorts"]), ["6379/tcp"])
        self.assertEqual(list(self.config["Volumes"]), ["/data"])

    def test_serves_other_hosts_and_keeps_its_data(self):
        cli = Cli(self.visitor, ADDRESS)
        self.assertFalse(self.is_healthy())
        self.start()
        self.assertNotEqual(os.stat(f"/proc/{self.host.server_pid()}").st_uid, 0)
        self.assertIn("password", self.log.read_text())
        cli.add_ids()
        self.stop()
        self.assertTrue(any(self.volume.iterdir()))
        self.start()
        self.assertTrue(cli.has_ids())

    def test_flags_add_to_the_defaults_and_a_password_is_healthy(self):
        self.start("--requirepass", "sesame")
        self.assertIn("NOAUTH", Cli(self.visitor, ADDRESS)("PING"))
        self.assertEqual(Cli(self.visitor, ADDRESS, "-a", "sesame")("PING"), "PONG")

    def test_takes_a_settings_file(self):
        (self.volume / "my.conf").write_text("bind *\nprotected-mode no\ndatabases 3\n")
        self.start("/data/my.conf")
        self.assertEqual(Cli(self.visitor, ADDRESS)("CONFIG", "GET", "databases"), "databases\n3")

    def test_ships_the_tool(self):
        self.start()
        Cli(self.visitor, ADDRESS).add_ids()
        tool = self.inside(*self.config["Entrypoint"], "bloomery-tool", "status")
        self.assertIn("ids", run(*self.host.enter, *tool))
