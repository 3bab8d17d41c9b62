package redisson.recent;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import org.redisson.api.RBloomFilter;
import redisson.RedissonCase;

/** RBloomFilter's copy methods, which Redisson 3.29 lacks. */
class CopyTest extends RedissonCase {
    private static RBloomFilter<String> holding(String name, String item) {
        RBloomFilter<String> filter = redisson.getBloomFilter(name);
        filter.tryInit(1000, 0.01);
        filter.add(item);
        return filter;
    }

    @Test
    void aCopyIsIndependent() {
        var source = holding("source", "a");
        assertTrue(source.copy("copy"));
        RBloomFilter<String> copy = redisson.getBloomFilter("copy");
        assertTrue(copy.contains("a"));
        assertTrue(copy.add("b"));
        assertFalse(source.contains("b"));
    }

    @Test
    void onlyCopyAndReplaceOverwrites() {
        var source = holding("source", "a");
        var target = holding("target", "b");
        assertFalse(source.copy("target"));
        assertFalse(target.contains("a"));
        assertTrue(source.copyAndReplace("target"));
        assertTrue(target.contains("a"));
        assertFalse(target.contains("b"));
    }

    @Test
    void copiesToAnotherDatabase() throws Exception {
        assertTrue(holding("source", "a").copy("copy", 1));
        assertFalse(redisson.getBloomFilter("copy").isExists());
        assertEquals(":0", server.ask("COPY source copy DB 1"));
        assertEquals(":0", server.ask("COPY source {copy}:config DB 1"));
    }
}
