"""Starting, listening and stopping."""

import signal
import socket
import stat

from harness import PATIENCE, Client, ReplyError, Server, ServerTest, wait_until


class Listening(ServerTest):
    def test_unix_socket(self):
        server = self.own(Server())
        path = server.home / "socket"
        flags = ("--unixsocket", path, "--unixsocketperm", "770")
        server.start(*flags).kill()
        server.start(*flags)  # The file that the kill left is replaced.
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o770)
        self.assertIn(str(path), self.own(Server()).start_fails(*flags))
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(str(path))
        self.assertEqual(self.own(Client(sock=sock))("PING"), "PONG")
        server.stop()
        self.assertFalse(path.exists())

    def test_a_port_in_use_stops_start_up_before_the_folder_is_touched(self):
        first, second = self.start(), self.own(Server())
        self.assertIn(
            f"port {first.port}: Address already", second.start_fails("--port", first.port)
        )
        self.assertEqual(list(second.dir.iterdir()), [])

    def test_nothing_to_listen_on(self):
        self.assertIn("nothing to listen on", self.own(Server()).start_fails("--port", 0))

    def test_log_file_and_pid_file(self):
        server = self.own(Server())
        log, pid = server.home / "log", server.home / "pid"
        server.start("--logfile", log, "--pidfile", pid)
        self.assertEqual(int(pid.read_text()), server.process.pid)
        rotated = log.rename(server.home / "log.1")
        server.stop()
        self.assertIn("Ready to accept connections", rotated.read_text())
        self.assertIn("has stopped", log.read_text())
        self.assertFalse(pid.exists())


class Stopping(ServerTest):
    def shut_down(self, server, *options):
        with self.assertRaises(ConnectionError):
            self.connect(server)("SHUTDOWN", *options)
        self.assertEqual(server.process.wait(PATIENCE), 0, server.log())

    def test_shutdown_saves_unless_told_not_to(self):
        for rules, options, kept in [
            ("60 1000", (), 1),
            ("60 1000", ("nosave",), 0),
            ("", (), 0),
            ("", ("SAVE", "NOW"), 1),
        ]:
            with self.subTest(rules=rules, options=options):
                server = self.start("--appendonly", "no", "--save", rules)
                self.connect(server)("BF.ADD", "f", "a")
                self.shut_down(server, *options)
                self.assertEqual(self.connect(server.start())("BF.EXISTS", "f", "a"), kept)

    def test_systemd_hears_of_a_stop_only_once_it_is_certain(self):
        server = self.own(Server("--appendonly", "no"))
        manager = self.own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(server.home / "notify"))
        server.env = {"NOTIFY_SOCKET": manager.getsockname()}
        client = self.connect(server.start())
        self.assertEqual(manager.recv(100, socket.MSG_DONTWAIT), b"READY=1")
        obstacle = server.dir / "bloomery.snapshot.tmp"
        obstacle.mkdir()
        self.assert_error("Errors trying to SHUTDOWN", client, "SHUTDOWN", "SAVE")
        with self.assertRaises(BlockingIOError):
            manager.recv(100, socket.MSG_DONTWAIT)
        obstacle.rmdir()
        self.shut_down(server, "SAVE")
        self.assertEqual(manager.recv(100, socket.MSG_DONTWAIT), b"STOPPING=1")

    def test_bad_options_stop_nothing(self):
        client = self.connect(self.start())
        self.assert_error("syntax error", client, "SHUTDOWN", "SAVE", "NOSAVE")
        self.assert_error("No shutdown in progress", client, "SHUTDOWN", "ABORT")

    def test_a_stop_during_an_endless_script_keeps_none_of_its_writes(self):
        for by_signal in (False, True):
            with self.subTest(by_signal=by_signal):
                server = self.start("--busy-reply-threshold", 10)
                client, other = self.connect(server), self.connect(server)
                client("SET", "before", 1)
                client.send("EVAL", "redis.call('SET', 'half', 1) while true do end", 0)
                wait_until(lambda c=other: isinstance(c.pipeline([("PING",)])[0], ReplyError))
                self.assert_error("BUSY", other, "SHUTDOWN")
                if by_signal:
                    server.stop(signal.SIGTERM)
                else:
                    self.shut_down(server, "NOSAVE")
                self.assertEqual(self.connect(server.start())("KEYS", "*"), [b"before"])
