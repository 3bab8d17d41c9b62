package redisson.old;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.assertFails;
import static support.Support.items;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.redisson.Redisson;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import support.Server;

/** Up to 3.29, tryInit pipelines an HMSET behind its check, so the write is sent although the check fails. */
class TryInitTest {
    private static final List<String> IDS = items("id", 200);
    private static Server server;
    private static RedissonClient redisson;

    @BeforeAll
    static void start() throws Exception {
        server = Server.with();
        var config = new Config();
        config.useSingleServer().setAddress(server.address());
        redisson = Redisson.create(config.setCodec(StringCodec.INSTANCE));
    }

    @AfterAll
    static void stop() throws Exception {
        redisson.shutdown(0, 10, TimeUnit.SECONDS);
        server.close();
    }

    private static RBloomFilter<String> open(String name) {
        return redisson.getBloomFilter(name);
    }

    private static void fill(String name) {
        var filter = open(name);
        assertTrue(filter.tryInit(1000, 0.01));
        IDS.forEach(filter::add);
    }

    private static void assertIntact(RBloomFilter<String> filter) {
        assertTrue(IDS.stream().allMatch(filter::contains));
        assertEquals(1000, filter.getExpectedInsertions());
    }

    @Test
    void aSecondTryInitWithOtherNumbersIsFalseAndChangesNothing() {
        for (var name : List.of("plain", "{tag}ged")) {
            fill(name);
            var again = open(name);
            assertFalse(again.tryInit(50_000, 0.001));
            assertIntact(again);
            assertIntact(open(name));
        }
    }

    @Test
    void aSecondTryInitWithTheSameNumbersIsFalse() {
        fill("same");
        var again = open("same");
        assertFalse(again.tryInit(1000, 0.01));
        assertIntact(again);
    }

    @Test
    void aDeletedFilterCanTakeOtherNumbers() {
        fill("deleted");
        assertTrue(open("deleted").delete());
        assertTrue(open("deleted").tryInit(5000, 0.01));
        assertEquals(5000, open("deleted").getExpectedInsertions());
    }

    @Test
    void containsReportsAMissingFilter() {
        assertFails("not initialized", () -> open("missing").contains("a"));
    }
}
