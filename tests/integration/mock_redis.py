"""Plays a Redis primary on loopback: a snapshot, then whatever stream a test gives it."""

import contextlib
import fnmatch
import socket
import threading

from dumps import snapshot as make_snapshot
from harness import Client, encode

REPLICATION_ID = b"5e" * 20
START_OFFSET = 1000
STOCK_SETTINGS = {
    "bf-error-rate": "0.01",
    "bf-initial-size": "100",
    "bf-expansion-factor": "2",
    "cf-initial-size": "1024",
    "cf-bucket-size": "2",
    "cf-max-iterations": "20",
    "cf-expansion-factor": "1",
    "cf-max-expansions": "32",
}


class MockRedis:
    """With `settings` None it refuses CONFIG GET. `answers` has the bytes with which it answers
    other requests, by their words in capitals, such as "MODULE LIST". It refuses the rest."""

    def __init__(self, snapshot=None, settings=STOCK_SETTINGS, answers=None):
        self.answers = answers or {}
        self.snapshot = make_snapshot() if snapshot is None else snapshot
        self.settings = settings
        self.stream = b""
        self.full_syncs = self.resumes = self.acknowledged = self.questions = 0
        self.link = None
        self.lock = threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def offset(self):
        return START_OFFSET + len(self.stream)

    def feed(self, data):
        with self.lock, contextlib.suppress(OSError):
            self.stream += data
            if self.link:
                self.link.sendall(data)

    def drop_link(self):
        with self.lock, contextlib.suppress(OSError):
            link, self.link = self.link, None
            if link:
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.drop_link()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self.listener.accept()
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        with Client(sock=sock) as replica, contextlib.suppress(OSError):
            while True:
                name, *arguments = replica.read()
                if name.upper() == b"PSYNC":
                    self._start_stream(sock, *arguments)
                elif name.upper() == b"REPLCONF" and arguments[0].upper() == b"ACK":
                    self.acknowledged = int(arguments[1])
                else:
                    sock.sendall(self._answer(name.upper(), arguments))

    def _answer(self, name, arguments):
        if name == b"REPLCONF" and arguments[0].lower() in (b"listening-port", b"capa"):
            return b"+OK\r\n"
        if name == b"CONFIG" and (settings := self.settings) is not None:
            self.questions += 1
            patterns = (pattern.decode() for pattern in arguments[1:])
            names = [name for p in patterns for name in fnmatch.filter(settings, p)]
            return encode(*(word for name in names for word in (name, settings[name])))
        if name == b"REPLCONF":
            return b"-ERR Unrecognized REPLCONF option: %s\r\n" % arguments[0]
        words = b" ".join([name, *arguments]).decode().upper()
        if words in ("INFO", "INFO REPLICATION"):
            text = b"# Replication\r\nrole:master\r\nmaster_replid:%s\r\n" % REPLICATION_ID
            text += b"master_repl_offset:%d\r\n" % self.offset
            return b"$%d\r\n%s\r\n" % (len(text), text)
        if words == "ROLE":
            return b"*3\r\n$6\r\nmaster\r\n:%d\r\n*0\r\n" % self.offset
        return self.answers.get(words, b"-ERR unknown command\r\n")

    def _start_stream(self, sock, replication_id, offset):
        with self.lock:
            if replication_id == REPLICATION_ID:
                self.resumes += 1
                start = b"+CONTINUE %s\r\n" % REPLICATION_ID
                sock.sendall(start + self.stream[int(offset) - 1 - START_OFFSET :])
            else:
                self.full_syncs += 1
                start = b"\n+FULLRESYNC %s %d\r\n\n" % (REPLICATION_ID, START_OFFSET)
                sock.sendall(start + b"$%d\r\n" % len(self.snapshot) + self.snapshot + self.stream)
            self.link = sock
