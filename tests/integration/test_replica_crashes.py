"""Kills, pauses, partitions and promotions among five servers under load: no server calls an
acknowledged item absent, and service always resumes.

Every episode is played BLOOMERY_ROUNDS times, in an order and with a timing that BLOOMERY_SEED
chooses. BLOOMERY_EPISODES can name some of them, with commas between.
"""

import multiprocessing
import os
import random
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from replica_episodes import UNWATCHED, WATCHED
from replica_model import Group

ROUNDS = int(os.environ.get("BLOOMERY_ROUNDS", 1))
SEED = int(os.environ.get("BLOOMERY_SEED", 1))
CHOSEN = os.environ.get("BLOOMERY_EPISODES")

# An episode mostly waits for leases to run out, so several groups play side by side.
GROUPS = {True: 6, False: 3}
FORKING = multiprocessing.get_context("fork")
ANOTHER_FAILED = FORKING.Event()


def plans():
    """For each group: whether a Sentinel watches it, and its episodes."""
    dice = random.Random(SEED)
    for watched, episodes in (True, WATCHED), (False, UNWATCHED):
        episodes = [e for e in episodes if not CHOSEN or e.__name__ in CHOSEN.split(",")] * ROUNDS
        dice.shuffle(episodes)
        for first in range(min(GROUPS[watched], len(episodes))):
            yield watched, episodes[first :: GROUPS[watched]]


def play(number, watched, episodes):
    """Returns what was done, by kind."""
    group = Group(SEED * 100 + number, watched)
    name = "the start"
    try:
        group.begin()
        for episode in episodes:
            if ANOTHER_FAILED.is_set():
                break
            name = episode.__name__
            group.history.append(name)
            episode(group)
            group.settle()
        group.end()
    except Exception as failure:
        ANOTHER_FAILED.set()
        where = f"{name}, {'with' if watched else 'without'} Sentinel"
        raise AssertionError(f"{where}: {failure}\n{group.story()}") from failure
    finally:
        group.close()
    adds, lookups = group.witness.adds.total(), group.witness.answers.total()
    return Counter(episodes=len(episodes), adds=adds, lookups=lookups, **group.steps)


class ReplicaCrashes(unittest.TestCase):
    def test_no_server_calls_an_acknowledged_item_absent(self):
        with ProcessPoolExecutor(sum(GROUPS.values()), FORKING) as pool:
            games = [pool.submit(play, number, *plan) for number, plan in enumerate(plans())]
        self.assertTrue(games, "no episode has such a name")
        totals = Counter()
        for number, game in enumerate(games):
            with self.subTest(group=number):
                totals += game.result()
        print(f"\n{dict(totals)}")
