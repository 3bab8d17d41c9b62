"""The Dockerfile, built and run by buildah."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import DATA, PATIENCE, ROOT, wait_until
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
        self.network = Network()
        self.addCleanup(self.network.close)
        self.host = self.network.add_host(ADDRESS)
        self.visitor = self.network.add_host("10.0.0.3")
        self.scratch = Path(tempfile.mkdtemp())
        self.log = self.scratch / "log"
        # As Docker makes a new volume: with the owner that the image's folder has.
        self.volume = Path(tempfile.mkdtemp())
        self.volume.chmod(0o755)
        owner = (Path(run(*self.buildah, "mount", self.container)) / "data").stat()
        os.chown(self.volume, owner.st_uid, owner.st_gid)
        # The commands of one container share this folder, which each `buildah run` would make anew.
        shared = self.scratch / "shm"
        shared.mkdir()
        shared.chmod(0o1777)
        self.options = ["--volume", f"{self.volume}:/data", "--volume", f"{shared}:/dev/shm"]

    def inside(self, *command, env=None):
        variables = [f"--env={name}={value}" for name, value in (env or {}).items()]
        options = (*ISOLATION, *self.options, *variables)
        return (*self.buildah, "run", *options, self.container, "--", *command)

    def mount_file(self, path, content, mode=0o644):
        file = self.scratch / Path(path).name
        file.write_bytes(content.encode())
        file.chmod(mode)
        self.options += ["--volume", f"{file}:{path}"]

    def start(self, *args, env=None, entry_point=None):
        entry_point = self.config["Entrypoint"] if entry_point is None else entry_point
        self.process = self.host.spawn(*self.inside(*entry_point, *args, env=env), log=self.log)
        wait_until(lambda: self.process.poll() is not None or self.is_healthy(), "the health check")
        self.assertIsNone(self.process.poll(), self.log.read_text())
        status = Path(f"/proc/{self.host.server_pid()}/status").read_text()
        self.assertRegex(status, r"Uid:(\s999){4}\nGid:(\s999){4}\n")
        self.assertNotRegex(status, r"Groups:.*\b0\b")

    def start_fails(self, *args, env=None):
        command = self.inside(*self.config["Entrypoint"], *args, env=env)
        self.assertNotEqual(self.host.spawn(*command, log=self.log).wait(PATIENCE), 0)
        return self.log.read_text()

    def settings(self, *names, options=()):
        cli = Cli(self.visitor, ADDRESS, *options)
        return [cli("CONFIG", "GET", name).partition("\n")[2] for name in names]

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

    def test_ships_the_tool_and_redis_cli(self):
        self.start()
        Cli(self.visitor, ADDRESS).add_ids()
        tool = self.inside(*self.config["Entrypoint"], "bloomery-tool", "status")
        self.assertIn("ids", run(*self.host.enter, *tool))
        self.assertEqual(run(*self.host.enter, *self.inside("redis-cli", "ping")), "PONG")
        probe = self.inside("redis-cli", "--raw", "incr", "ping")
        self.assertEqual(run(*self.host.enter, *probe), "1")

    def test_without_a_password_only_private_addresses_are_served(self):
        private = ["172.17.0.1", "172.31.255.254", "192.168.65.1", "100.64.0.9", "fd00::9"]
        public = ["203.0.113.9", "172.32.0.1", "100.128.0.1", "2001:db8::9"]
        for address in "10.1.0.2", "fd01::2":
            self.host.add_address(address)
        clients = {}
        for address in private + public:
            host = self.network.add_host()
            host.add_address(address)
            clients[address] = Cli(host, "fd01::2" if ":" in address else ADDRESS)
        self.start()
        for address in private:
            self.assertEqual(clients[address]("PING"), "PONG", address)
        for address in public:
            self.assertRegex(clients[address]("PING"), "^DENIED.*REDIS_PASSWORD", address)
        clients[private[0]]("CONFIG", "SET", "requirepass", "sesame")
        for address in public:
            self.assertEqual(clients[address]("-a", "sesame", "PING"), "PONG", address)

    def test_takes_the_variables_and_the_file_of_redis_stack(self):
        self.mount_file("/redis-stack.conf", "hz 10\ndaemonize yes\ndir /nowhere\ntimeout 70\n")
        env = {
            "REDIS_ARGS": '--requirepass sesame --port 6380 --bind * --save ""',
            "REDISBLOOM_ARGS": "INITIAL_SIZE 400",
            "BLOOMERY_PORT": "tcp://10.96.0.7:6379",
        }
        self.start(env=env)
        self.assertIn("NOAUTH", Cli(self.visitor, ADDRESS, "-p", 6380)("PING"))
        names = "timeout", "bf-initial-size", "dir", "save"
        found = self.settings(*names, options=("-p", 6380, "-a", "sesame"))
        self.assertEqual(found, ["70", "400", "/data", ""])

    def test_takes_the_commands_of_redis(self):
        (self.volume / "redis.conf").write_text("hz 10\ndaemonize yes\ndatabases 3\n")
        for entry_point, command in (
            (None, ["redis-server", "/data/redis.conf"]),
            (None, ["redis-stack-server", "--databases 3"]),
            (None, ["sh", "-c", "exec redis-server --databases 3"]),
            ([], ["redis-server", "--databases", 3]),
            ([], ["/entrypoint.sh", "--databases", 3]),
            ([], ["bloomery", "--bind", "*", "--protected-mode", "no", "--databases", 3]),
        ):
            with self.subTest(command):
                self.start(*command, entry_point=entry_point)
                self.assertEqual(self.settings("databases"), ["3"])
                self.stop()

    def test_takes_a_password_from_a_variable_or_a_secret(self):
        password = '-- it\'s "a\\x41" $HOME #é'
        self.mount_file("/secret", f"\ufeff{password}\r\n", 0o400)
        variable, secret = {"REDIS_PASSWORD": password}, {"REDIS_PASSWORD_FILE": "/secret"}
        for env, command in (variable, []), (secret, []), (secret, ["bloomery", "--bind", "*"]):
            with self.subTest(env, command=command):
                self.start(*command, env=env)
                self.assertIn("NOAUTH", Cli(self.visitor, ADDRESS)("PING"))
                self.assertEqual(Cli(self.visitor, ADDRESS, "-a", password)("PING"), "PONG")
                arguments = Path(f"/proc/{self.host.server_pid()}/cmdline").read_text()
                self.assertNotIn("it's", arguments)
                self.stop()

    def test_a_secret_without_a_password_stops_start_up(self):
        self.mount_file("/secret", "\n")
        self.assertIn("must hold one", self.start_fails(env={"REDIS_PASSWORD_FILE": "/secret"}))
        self.assertIn("cannot read", self.start_fails(env={"REDIS_PASSWORD_FILE": "/missing"}))

    def test_takes_over_a_volume_that_root_owns(self):
        os.chown(self.volume, 0, 0)
        (self.volume / "notes").touch(0o600)
        shutil.copy(DATA / "compat" / "samples" / "dump.rdb", self.volume)
        (self.volume / "dump.rdb").chmod(0o600)
        self.start("--import-skip-unsupported", "yes")
        cli = Cli(self.visitor, ADDRESS)
        self.assertGreater(int(cli("DBSIZE")), 0)
        cli.add_ids()
        self.assertEqual((self.volume / "notes").stat().st_uid, 0)

    def test_names_the_remedy_when_it_cannot_take_the_volume_over(self):
        os.chown(self.volume, 0, 0)
        as_root = list(self.options)
        self.options += ["--user", "999:999"]
        remedy = "--entrypoint chown -v VOLUME:/data IMAGE -R 999:999 /data"
        self.assertIn(remedy, self.start_fails())
        as_user, self.options = self.options, as_root
        run(*self.inside("chown", "-R", "999:999", "/data"))
        self.options = as_user
        self.start()
