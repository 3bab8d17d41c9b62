"""kill -9 under mixed load, checked against a model. BLOOMERY_CRASHES sets how many times, and
BLOOMERY_SEED the seed."""

import os
import random
import time
from collections import Counter

from crash_model import Writer
from harness import PATIENCE, Client, Server, ServerTest

CRASHES = int(os.environ.get("BLOOMERY_CRASHES", 36))
SEED = int(os.environ.get("BLOOMERY_SEED", 1))


def spin_until(condition):
    """Some of these moments last microseconds, so a sleep would miss them."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the moment never came"


class Crashes(ServerTest):
    def setUp(self):
        self.dice = random.Random(SEED)
        self.server = self.own(Server("--auto-aof-rewrite-min-size", "100kb"))
        self.writers = [Writer(db, random.Random(SEED * 100 + db)) for db in range(3)]
        self.seen = Counter()

    def logs(self):
        return sorted(name for name in os.listdir(self.server.dir) if name.endswith(".wal"))

    def snapshot_identity(self):
        snapshot = self.server.dir / "bloomery.snapshot"
        return snapshot.exists() and snapshot.stat().st_mtime_ns

    def restart(self):
        self.server.start("--appendfsync", self.dice.choice(["always", "everysec", "no"]))
        for writer in self.writers:
            writer.connect(self.server.port)

    def send_load(self):
        for writer in self.writers:
            writer.send(self.dice.randint(1, 40))

    def wait_for_moment(self, aim, admin):
        newest_log, snapshot = self.logs()[-1], self.snapshot_identity()
        if aim != "load":
            admin.send("BGREWRITEAOF")
        if aim == "snapshot":
            spin_until(lambda: self.logs()[-1] > newest_log)
        self.send_load()
        if aim == "trimming":
            spin_until(lambda: self.snapshot_identity() != snapshot)
        else:
            time.sleep(self.dice.random() ** 2 * 0.003)

    def crash_under_load(self, aim):
        for _ in range(self.dice.randint(0, 3)):
            self.send_load()
            for writer in self.writers:
                writer.receive()
        with Client(self.server.port) as admin:
            self.wait_for_moment(aim, admin)
            self.server.kill()
        for writer in self.writers:
            writer.receive_what_came()
        writing = (self.server.dir / "bloomery.snapshot.tmp").exists()
        self.seen["writing a snapshot"] += writing
        self.seen["with old logs left"] += not writing and len(self.logs()) > 1
        self.seen["with steps unanswered"] += any(
            writer.acknowledged < writer.settled + len(writer.steps) for writer in self.writers
        )

    def crash_in_recovery(self):
        said = len(self.server.log())
        self.server.spawn()
        descriptors = f"/proc/{self.server.process.pid}/fd"

        def is_reading_or_done():
            try:
                targets = [os.readlink(f"{descriptors}/{name}") for name in os.listdir(descriptors)]
            except FileNotFoundError:  # One was closed meanwhile.
                return False
            reading = any(target.startswith(f"{self.server.dir}/") for target in targets)
            return reading or self.server.process.poll() is not None

        spin_until(is_reading_or_done)
        time.sleep(self.dice.random() * 0.002)
        self.server.kill()
        self.seen["in recovery"] += "Loaded" not in self.server.log()[said:]
        self.seen["further kills at start-up"] += 1

    def test_no_acknowledged_step_is_lost(self):
        self.restart()
        for writer in self.writers:
            writer.set_up()
        for _ in range(CRASHES):
            self.crash_under_load(self.dice.choice(["load", "load", "snapshot", "trimming"]))
            if self.dice.random() < 0.25:
                self.crash_in_recovery()
            self.restart()
            for writer in self.writers:
                writer.check()
        for writer in self.writers:
            writer.client.close()
        steps = sum(writer.settled for writer in self.writers)
        self.assertGreater(steps, CRASHES)
        print(f"\n{CRASHES} kills under load, {steps} steps, none lost: {dict(self.seen)}")
