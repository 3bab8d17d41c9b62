package redisson.recent.v4;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.assertFails;

import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.redisson.api.RCuckooFilter;
import org.redisson.api.cuckoofilter.CuckooFilterAddArgs;
import org.redisson.api.cuckoofilter.CuckooFilterInitArgs;
import redisson.RedissonCase;

class CuckooTest extends RedissonCase {
    private final RCuckooFilter<String> filter = redisson.getCuckooFilter("ids");

    @Test
    void countsAndRemovesCopies() {
        filter.init(1000);
        assertFails("item exists", () -> filter.init(1000));
        assertTrue(filter.addIfAbsent("a"));
        assertFalse(filter.addIfAbsent("a"));
        assertTrue(filter.add("a"));
        assertEquals(2, filter.count("a"));
        assertTrue(filter.remove("a"));
        assertTrue(filter.exists("a"));
        assertTrue(filter.remove("a"));
        assertFalse(filter.exists("a"));
        assertFalse(filter.remove("a"));
    }

    @Test
    void addsAndFindsCollections() {
        var ids = List.of("a", "b");
        assertFails("not found", () -> filter.add(CuckooFilterAddArgs.items(ids).noCreate()));
        assertEquals(Set.copyOf(ids), filter.add(CuckooFilterAddArgs.items(ids).capacity(5000)));
        assertEquals(Set.of("c"), filter.addIfAbsent(CuckooFilterAddArgs.items(List.of("b", "c"))));
        assertEquals(Set.of("a", "c"), filter.exists(List.of("a", "z", "c")));
    }

    @Test
    void infoEchoesTheOptions() {
        filter.init(CuckooFilterInitArgs.capacity(1000).bucketSize(4).maxIterations(50).expansion(2));
        filter.add(CuckooFilterAddArgs.items(List.of("a", "b", "c")));
        filter.remove("a");
        var info = filter.getInfo();
        assertEquals(4, info.getBucketSize());
        assertEquals(50, info.getMaxIterations());
        assertEquals(2, info.getExpansionRate());
        assertEquals(1, info.getNumberOfFilters());
        assertEquals(2, info.getNumberOfInsertedItems());
        assertEquals(1, info.getNumberOfDeletedItems());
        assertTrue(info.getSize() >= 1000 && info.getNumberOfBuckets() > 0);
    }
}
