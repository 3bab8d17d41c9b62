package redisson.recent.v4;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.assertBetween;
import static support.Support.items;

import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.redisson.api.RBloomFilter;
import redisson.RedissonCase;

class LargeFilterTest extends RedissonCase {
    @Test
    void oneScriptTakesSeventyThousandArguments() {
        RBloomFilter<String> filter = redisson.getBloomFilter("ids");
        filter.tryInit(1_000_000, 0.01);
        var ids = items("id", 10_000);
        assertEquals(ids.size(), filter.add(ids));
        assertEquals(ids.size(), filter.contains(ids));
        assertEquals(Set.of("id1", "id2"), filter.exists(List.of("id1", "absent", "id2")));
    }

    @Test
    void aBitmapReachesHundredsOfMegabytes() {
        RBloomFilter<String> filter = redisson.getBloomFilter("ids");
        filter.tryInit(250_000_000, 0.01);
        assertTrue(filter.getSize() > Integer.MAX_VALUE);
        var ids = items("id", 10);
        filter.add(ids);
        assertEquals(ids.size(), filter.contains(ids));
        assertBetween(9, 11, filter.count());
        assertTrue(filter.delete());
    }
}
