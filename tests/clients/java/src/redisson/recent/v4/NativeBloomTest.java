package redisson.recent.v4;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.assertBetween;
import static support.Support.assertFails;
import static support.Support.items;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.redisson.api.RBloomFilterNative;
import org.redisson.api.bloomfilter.BloomFilterInfoOption;
import org.redisson.api.bloomfilter.BloomFilterInitArgs;
import org.redisson.api.bloomfilter.BloomFilterInsertArgs;
import org.redisson.config.Protocol;
import redisson.RedissonCase;

class NativeBloomTest extends RedissonCase {
    private static RBloomFilterNative<String> open(String name) {
        return redisson.getBloomFilterNative(name);
    }

    @Test
    void addsAndFinds() {
        var filter = open("ids");
        filter.init(0.0001, 1000);
        assertFails("item exists", () -> filter.init(0.0001, 1000));
        assertTrue(filter.add("a"));
        assertFalse(filter.add("a"));
        assertEquals(Set.of("b", "c"), filter.add(List.of("a", "b", "c")));
        assertTrue(filter.exists("b"));
        assertFalse(filter.exists("z"));
        assertEquals(Set.of("a", "c"), filter.exists(List.of("a", "z", "c")));
        assertEquals(3, filter.count());
    }

    @Test
    void itemsAreSentAsTextWhateverTheCodec() throws Exception {
        redisson.getBloomFilterNative("ids").add(42L);
        assertEquals(":1", server.ask("BF.EXISTS ids 42"));
    }

    @Test
    void insertCreatesUnlessToldNotTo() {
        var filter = open("ids");
        var ids = List.of("a", "b");
        assertFails("not found", () -> filter.insert(BloomFilterInsertArgs.elements(ids).noCreate(true)));
        var options = BloomFilterInsertArgs.elements(ids).capacity(500).errorRate(1e-7).expansionRate(3);
        assertEquals(Set.copyOf(ids), filter.insert(options));
        assertEquals(500, filter.getInfo().getCapacity());
        assertEquals(3, filter.getInfo().getExpansionRate());
    }

    @Test
    void infoFollowsGrowth() {
        var filter = open("ids");
        filter.init(BloomFilterInitArgs.create().errorRate(1e-6).capacity(100).expansionRate(4));
        filter.add(items("id", 150));
        var info = filter.getInfo();
        assertEquals(500, info.getCapacity());
        assertEquals(2, info.getSubFilterCount());
        assertEquals(150, info.getItemCount());
        assertBetween(1000, 10_000, info.getSize());
        // In RESP3 the client cannot decode a single field, which comes as a map of one.
        if (protocol == Protocol.RESP3) return;
        assertEquals(500, filter.getInfo(BloomFilterInfoOption.CAPACITY));
        assertEquals(info.getSize(), filter.getInfo(BloomFilterInfoOption.SIZE));
        assertEquals(2, filter.getInfo(BloomFilterInfoOption.FILTERS));
        assertEquals(150, filter.getInfo(BloomFilterInfoOption.ITEMS));
        assertEquals(4, filter.getInfo(BloomFilterInfoOption.EXPANSION));
    }

    @Test
    void aNonScalingFilterFillsUp() {
        var filter = open("ids");
        filter.init(BloomFilterInitArgs.create().errorRate(1e-6).capacity(10).nonScaling(true));
        filter.add(items("id", 10));
        assertFails("non scaling filter is full", () -> filter.add("more"));
        assertEquals(10, filter.count());
        // The client cannot decode the null that stands for this filter's expansion rate.
        assertFails("NullPointerException", filter::getInfo);
    }

    @Test
    void chunksRebuildTheFilter() {
        var source = open("source");
        var target = open("target");
        var ids = items("id", 300);
        source.add(ids);
        for (var chunk = source.scanDump(0); chunk.getIterator() != 0; chunk = source.scanDump(chunk.getIterator())) {
            target.loadChunk(chunk.getIterator(), chunk.getData());
        }
        assertEquals(Set.copyOf(ids), target.exists(ids));
        assertEquals(source.count(), target.count());
    }

    @Test
    void isAnOrdinaryKey() {
        var filter = open("old");
        filter.add("a");
        filter.rename("new");
        assertTrue(filter.expire(Duration.ofHours(1)));
        assertBetween(1, 3_600_000, filter.remainTimeToLive());
        assertBetween(100, 10_000, filter.sizeInMemory());
        open("restored").restore(filter.dump());
        assertTrue(open("restored").exists("a"));
        assertTrue(filter.delete());
        assertFalse(filter.isExists());
    }
}
