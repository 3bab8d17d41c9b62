"""redis-py against the server on CLIENTS_PORT."""

import asyncio
import os
import unittest

import redis
import redis.asyncio
from redis.cache import CacheConfig

ADDRESS = {"host": "127.0.0.1", "port": int(os.environ["CLIENTS_PORT"])}
IDS = [f"id{i}" for i in range(300)]


def copy_chunks(family):
    cursor, data = family.scandump("source", 0)
    while cursor:
        family.loadchunk("copy", cursor, data)
        cursor, data = family.scandump("source", cursor)


class Defaults(unittest.TestCase):
    options = {}

    def setUp(self):
        self.client = redis.Redis(**ADDRESS, **self.options)
        self.addCleanup(self.client.close)
        self.client.flushall()
        self.bf, self.cf = self.client.bf(), self.client.cf()

    def test_bloom(self):
        self.assertTrue(self.bf.reserve("ids", 1e-7, 1000, expansion=4))
        self.assertEqual([self.bf.add("ids", "a"), self.bf.add("ids", "a")], [1, 0])
        self.assertEqual(self.bf.madd("ids", "a", b"\0\xff\r\n"), [0, 1])
        self.assertEqual(self.bf.insert("ids", ["a", "c"], noCreate=True), [0, 1])
        self.assertEqual(self.bf.exists("ids", "c"), 1)
        self.assertEqual(self.bf.mexists("ids", b"\0\xff\r\n", b"\0"), [1, 0])
        self.assertEqual(self.bf.card("ids"), 3)
        info = self.bf.info("ids")
        self.assertEqual((info.capacity, info.insertedNum, info.expansionRate), (1000, 3, 4))
        with self.assertRaisesRegex(redis.ResponseError, "item exists"):
            self.bf.create("ids", 0.01, 10)

    def test_non_scaling_bloom(self):
        added = self.bf.insert("ids", ["a", "b"], capacity=2, error=0.0001, noScale=True)
        self.assertEqual(added, [1, 1])
        self.assertIsNone(self.bf.info("ids").expansionRate)
        with self.assertRaisesRegex(redis.ResponseError, "non scaling filter is full"):
            self.bf.add("ids", "c")

    def test_cuckoo(self):
        self.assertTrue(self.cf.reserve("ids", 1000, expansion=2, bucket_size=4, max_iterations=9))
        self.assertEqual([self.cf.addnx("ids", "a"), self.cf.addnx("ids", "a")], [1, 0])
        self.assertEqual(self.cf.add("ids", "a"), 1)
        self.assertEqual(self.cf.insert("ids", ["a", "b"], nocreate=True), [1, 1])
        self.assertEqual(self.cf.insertnx("ids", ["b", "c"], capacity=1000), [0, 1])
        self.assertEqual(self.cf.count("ids", "a"), 3)
        self.assertEqual([self.cf.delete("ids", "b"), self.cf.delete("ids", "b")], [1, 0])
        self.assertEqual(self.cf.exists("ids", "a"), 1)
        self.assertEqual(self.cf.mexists("ids", "b", "c"), [0, 1])
        info = self.cf.info("ids")
        self.assertEqual((info.bucketSize, info.maxIteration, info.deletedNum), (4, 9, 1))

    def test_chunks_rebuild_a_filter(self):
        for family in (self.bf, self.cf):
            self.client.flushall()
            family.insert("source", IDS)
            copy_chunks(family)
            self.assertEqual(family.mexists("copy", *IDS), [1] * len(IDS))

    def test_pipelines(self):
        for transaction in (True, False):
            key = f"ids{transaction}"
            pipeline = self.client.pipeline(transaction=transaction)
            pipeline.bf().add(key, "a")
            pipeline.bf().add(key, "a")
            pipeline.bf().mexists(key, "a", "b")
            self.assertEqual(pipeline.execute(), [1, 0, [1, 0]])

    def test_asyncio(self):
        async def add_twice():
            async with redis.asyncio.Redis(**ADDRESS, **self.options) as client:
                return [await client.bf().add("ids", "a") for _ in range(2)]

        self.assertEqual(asyncio.run(add_twice()), [1, 0])


class Resp2(Defaults):
    options = {"protocol": 2}


class WithItsCache(unittest.TestCase):
    def test_a_change_reaches_the_cache(self):
        reader = redis.Redis(**ADDRESS, protocol=3, cache_config=CacheConfig())
        writer = redis.Redis(**ADDRESS)
        self.addCleanup(reader.close)
        self.addCleanup(writer.close)
        writer.set("page", "old")
        writer.config_resetstat()
        self.assertEqual([reader.get("page") for _ in range(3)], [b"old"] * 3)
        self.assertEqual(writer.info("commandstats")["cmdstat_get"]["calls"], 1)

        writer.set("page", "new")
        reader.ping()  # The invalidation is ahead of this reply.
        self.assertEqual(reader.get("page"), b"new")
        self.assertEqual([reader.bf().add("seen", "a"), reader.bf().exists("seen", "a")], [1, 1])
