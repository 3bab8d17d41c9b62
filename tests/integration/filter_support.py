"""Shared by the tests of what filters do in the real server."""

from harness import ServerTest


def fields(reply):
    return dict(zip(reply[::2], reply[1::2], strict=True))


def exclude(client, key, *items):
    ticket = client("BF.SUSPECT", key, *items)
    return client("BF.EXCLUDE", key, "LAG", 0, "TICKET", ticket, *items)


def exclusion(key, *items):
    """The same as one command."""
    script = """local ticket = redis.call('BF.SUSPECT', KEYS[1], unpack(ARGV))
        return redis.call('BF.EXCLUDE', KEYS[1], 'LAG', 0, 'TICKET', ticket, unpack(ARGV))"""
    return ("EVAL", script, 1, key, *items)


class FilterTest(ServerTest):
    """One server, spoken to in RESP3 so that maps and rates arrive as such."""

    def setUp(self):
        self.server = self.start()
        self.reconnect()

    def reconnect(self):
        self.client = self.connect(self.server)
        self.client("HELLO", 3)

    def crash(self):
        self.server.kill()
        self.server.start()
        self.reconnect()

    def stats(self, key, prefix="BF"):
        return self.client(f"{prefix}.STATS", key)

    def found(self, key, items, prefix="BF"):
        items = list(items)
        answers = self.client(f"{prefix}.MEXISTS", key, *items)
        return {item for item, answer in zip(items, answers, strict=True) if answer}

    def assert_refused(self, text, command):
        self.assert_error(text, self.client, *command.split())
