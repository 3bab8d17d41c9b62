"""Running bloomery-tool from a test."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE, TOOL, ServerTest

NEGATIVE, USAGE, CONNECTION, FAILED = 1, 2, 3, 4


def lines_of(items):
    return "".join(f"{item}\n" for item in items).encode()


class ToolTest(ServerTest):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.address = ()

    def serve(self, *args):
        """Starts the server that the tool talks to from now on."""
        self.server = self.start(*args)
        self.client = self.connect(self.server)
        self.address = ("-p", self.server.port)

    def file(self, content, name="items.txt"):
        (self.scratch / name).write_bytes(content)
        return self.scratch / name

    def spawn(self, *args, env=None, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        inherited = {name: value for name, value in os.environ.items() if name != "REDISCLI_AUTH"}
        command = [str(word) for word in (TOOL, *self.address, *args)]
        process = subprocess.Popen(command, env=inherited | (env or {}), **pipes | streams)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def tool(self, *args, status=0, stdin=b"", **options):
        """Returns standard output, and leaves standard error in `said`."""
        process = self.spawn(*args, **options)
        output, said = process.communicate(stdin, PATIENCE)
        self.said = said.decode(errors="replace")
        self.assertEqual(process.returncode, status, self.said)
        return output

    def json(self, *args, **options):
        return json.loads(self.tool(*args, "--json", **options))

    def assert_fails(self, status, text, *args, **options):
        self.tool(*args, status=status, **options)
        self.assertIn(text, self.said)
