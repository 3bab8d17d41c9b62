package redisson.v3_29;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static support.Support.assertFails;

import org.junit.jupiter.api.Test;
import redisson.RedissonCase;

class TryInitTest extends RedissonCase {
    /** The client pipelines its HMSET behind the check, so the write runs although the check fails. */
    @Test
    void aRefusedTryInitStillOverwritesTheSettings() {
        redisson.getBloomFilter("ids").tryInit(1000, 0.01);
        assertFalse(redisson.getBloomFilter("ids").tryInit(5000, 0.01));
        assertEquals(5000, redisson.getBloomFilter("ids").getExpectedInsertions());
    }

    @Test
    void containsReportsAMissingFilter() {
        assertFails("not initialized", () -> redisson.getBloomFilter("missing").contains("a"));
    }
}
