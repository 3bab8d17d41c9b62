"""The Compose file's services, each run with its own command, address and folder."""

import json
import os
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, ROOT, wait_until
from support import Cli, Network, run


class Service:
    def __init__(self, network, definition):
        self.definition = definition
        self.address = definition["networks"]["filters"]["ipv4_address"]
        self.host = network.add_host(self.address)
        self.volume = Path(tempfile.mkdtemp())

    def start(self):
        command = [word.replace("$$", "$") for word in self.definition["command"]]
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", **self.definition.get("environment", {})}
        self.host.spawn(*command, log=self.volume / "log", cwd=self.volume, env=env)


class ComposeTest(unittest.TestCase):
    def setUp(self):
        network = Network()
        self.addCleanup(network.close)
        definitions = json.loads(run("yq", ".services", ROOT / "conf/compose.yaml"))
        self.services = {name: Service(network, body) for name, body in definitions.items()}
        self.client = network.add_host("172.28.0.200")

    def cli(self, service):
        return Cli(self.client, service.address)

    def ask_sentinel(self, *args, name="sentinel1"):
        sentinel = Cli(self.client, self.services[name].address, "-p", 26379)
        return sentinel("SENTINEL", *args, "bloomery")

    def primary(self):
        address = self.ask_sentinel("GET-MASTER-ADDR-BY-NAME").split()[0]
        return next(service for service in self.services.values() if service.address == address)

    def role(self, service):
        return self.cli(service)("ROLE").partition("\n")[0]

    def test_a_failover_keeps_the_filter_and_outlasts_a_restart(self):
        nodes = [service for name, service in self.services.items() if name.startswith("node")]
        sentinels = [name for name in self.services if name.startswith("sentinel")]
        for node in nodes:
            node.start()
            self.cli(node).wait_for_pong()
        self.cli(nodes[0]).add_ids()
        wait_until(lambda: all(self.cli(node).has_ids() for node in nodes), "the replicas")
        for name in sentinels:
            self.services[name].start()
        for name in sentinels:
            wait_until(
                lambda name=name: (
                    "num-slaves\n2\nnum-other-sentinels\n2"
                    in self.ask_sentinel("MASTER", name=name)
                ),
                "the Sentinels to find everyone",
            )

        nodes[0].host.kill()
        wait_until(lambda: self.primary() is not nodes[0], "a failover")
        promoted = self.primary()
        promoted.host.kill()
        promoted.start()
        self.cli(promoted).wait_for_pong()
        self.assertEqual(self.role(promoted), "master")
        self.assertTrue(self.cli(promoted).has_ids())
