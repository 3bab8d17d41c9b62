"""The alert rules, through promtool."""

import unittest

from harness import ROOT
from support import run


class AlertsTest(unittest.TestCase):
    def test_rules_are_valid(self):
        run("promtool", "check", "rules", "--lint-fatal", ROOT / "conf/prometheus/alerts.yaml")

    def test_rules_fire_when_they_should(self):
        run("promtool", "test", "rules", ROOT / "tests/deploy/alert_cases.yaml")
