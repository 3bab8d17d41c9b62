package redisson;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.assertBetween;
import static support.Support.assertFails;
import static support.Support.await;
import static support.Support.items;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RedissonClient;

/** RBloomFilter, which the client keeps in a bitmap and a hash. */
class BloomFilterTest extends RedissonCase {
    private static final List<String> IDS = items("id", 200);
    private static final long HOUR = Duration.ofHours(1).toMillis();

    private static RBloomFilter<String> open(String name) {
        return redisson.getBloomFilter(name);
    }

    private static RBloomFilter<String> filled(String name) {
        var filter = open(name);
        assertTrue(filter.tryInit(1000, 0.001));
        assertEquals(IDS.size(), filter.add(IDS));
        return filter;
    }

    @Test
    void secondTryInitKeepsTheItems() {
        filled("ids");
        assertFalse(open("ids").tryInit(1000, 0.001));
        assertEquals(IDS.size(), open("ids").contains(IDS));
    }

    @Test
    void gettersReturnTheSettings() {
        assertTrue(open("ids").tryInit(1000, 0.0001));
        var filter = open("ids");
        assertEquals(1000, filter.getExpectedInsertions());
        assertEquals(0.0001, filter.getFalseProbability());
        assertEquals(19170, filter.getSize());
        assertEquals(13, filter.getHashIterations());
    }

    @Test
    void useBeforeTryInitFails() {
        assertFails("not initialized", () -> open("ids").add("a"));
        assertFails("not initialized", () -> open("ids").getSize());
    }

    @Test
    void addsAndFindsSingleItems() {
        var filter = open("ids");
        filter.tryInit(1000, 0.01);
        assertFalse(filter.contains("a"));
        assertTrue(filter.add("a"));
        assertFalse(filter.add("a"));
        assertTrue(filter.contains("a"));
        assertFalse(filter.contains("b"));
    }

    @Test
    void addsAndFindsCollections() {
        var filter = filled("ids");
        assertEquals(2, filter.add(List.of("id1", "new1", "id2", "new2")));
        assertEquals(2, filter.contains(List.of("id1", "absent", "new2")));
        assertEquals(0, filter.contains(items("other", 200)));
    }

    @Test
    void countEstimatesTheItems() {
        assertBetween(195, 205, filled("ids").count());
    }

    @Test
    void aHandleWithStaleSettingsIsRefused() {
        var stale = filled("ids");
        open("ids").delete();
        open("ids").tryInit(5000, 0.1);
        assertFails("Bloom filter config has been changed", () -> stale.add("a"));
    }

    @Test
    void expiryCoversBothKeys() throws Exception {
        var filter = filled("ids");
        assertEquals(-1, filter.remainTimeToLive());
        assertFalse(filter.expireIfSet(Duration.ofHours(1)));
        assertTrue(filter.expireIfNotSet(Duration.ofHours(1)));
        assertBetween(HOUR / 2, HOUR, filter.remainTimeToLive());
        assertBetween(HOUR / 2, HOUR, redisson.getMap("{ids}:config").remainTimeToLive());
        assertFalse(filter.expireIfLess(Duration.ofHours(2)));
        assertTrue(filter.expireIfGreater(Duration.ofHours(2)));

        Instant deadline = Instant.now().plusSeconds(600);
        assertTrue(filter.expire(deadline));
        assertEquals(deadline.toEpochMilli(), filter.getExpireTime());
        assertTrue(filter.clearExpire());
        assertEquals(-1, filter.remainTimeToLive());

        assertTrue(filter.expire(Duration.ofMillis(50)));
        await("the filter to expire", () -> redisson.getKeys().count() == 0);
        assertFalse(filter.isExists());
    }

    @Test
    void renameMovesBothKeys() {
        filled("old").rename("new");
        assertFalse(open("old").isExists());
        assertEquals(IDS.size(), open("new").contains(IDS));
    }

    @Test
    void renameWorksBeforeTheFirstAdd() {
        var filter = open("old");
        filter.tryInit(1000, 0.01);
        filter.rename("new");
        assertEquals(1000, open("new").getExpectedInsertions());
    }

    @Test
    void renamenxSparesAnExistingFilter() {
        var filter = filled("old");
        filled("taken");
        assertFalse(filter.renamenx("taken"));
        assertTrue(filter.renamenx("free"));
        assertEquals(IDS.size(), open("free").contains(IDS));
    }

    @Test
    void sizeInMemoryFollowsTheBitmap() {
        var filter = open("ids");
        filter.tryInit(100_000, 0.01);
        assertBetween(1, 2000, filter.sizeInMemory());
        filter.add(IDS);
        long bytes = filter.getSize() / 8;
        assertBetween(bytes * 9 / 10, bytes * 3, filter.sizeInMemory());
    }

    @Test
    void deleteRemovesBothKeys() {
        var filter = filled("{tagged}ids");
        assertTrue(filter.isExists());
        assertEquals(2, redisson.getKeys().count());
        assertTrue(filter.delete());
        assertFalse(filter.delete());
        assertEquals(0, redisson.getKeys().count());
    }

    @ParameterizedTest
    @ValueSource(strings = {"stop", "kill"})
    void survivesARestart(String how) throws Exception {
        var filter = filled("ids");
        filter.expire(Duration.ofHours(1));
        if (how.equals("kill")) server.kill();
        else server.stop();
        server.start();

        // The running client reconnects, and has to load its scripts again.
        await("the client to reconnect", filter::isExists);
        assertEquals(IDS.size(), filter.contains(IDS));
        assertTrue(filter.add("later"));

        RedissonClient restarted = connect(protocol);
        disconnect(redisson);
        redisson = restarted;
        assertFalse(open("ids").tryInit(1000, 0.001));
        assertEquals(IDS.size(), open("ids").contains(IDS));
        assertTrue(open("ids").contains("later"));
        assertBetween(HOUR / 2, HOUR, open("ids").remainTimeToLive());
    }
}
