"""Short exchanges that were recorded from Redis 8.8 with RedisBloom, each on an empty server."""

import json

from harness import DATA, ROOT, ReplyError, ServerTest

CASES = DATA / "compat" / "corner_cases.jsonl"


def plain(reply):
    if isinstance(reply, ReplyError):
        return {"error": str(reply)}
    if isinstance(reply, dict):
        return "(hello map)"
    if isinstance(reply, list):
        return [plain(element) for element in reply]
    return reply.decode() if isinstance(reply, bytes) else reply


class CornerCases(ServerTest):
    def play(self, case):
        conf = None if case["settings"] == "default" else ROOT / "conf" / case["settings"]
        client = self.connect(self.start("--bind", "127.0.0.1", conf=conf))
        for command, expected in zip(case["commands"], case["replies"], strict=True):
            if command[0] == "(raw bytes)":
                client.sock.sendall(command[1].encode())
            else:
                client.send(*command)
            if expected == "(no reply)":
                continue
            reply = plain(client.read())
            if command[0] == "INFO":
                reply = [line for line in reply.split("\r\n") if ":" in line]
            self.assertEqual(reply, expected, command)

    def test_every_case(self):
        for line in CASES.read_text().splitlines():
            case = json.loads(line)
            with self.subTest(case["commands"]):
                self.play(case)
