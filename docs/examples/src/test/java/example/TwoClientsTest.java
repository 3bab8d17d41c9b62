package example;

import static example.Votes.Outcome.COUNTED;
import static example.Votes.Outcome.REPEATED;
import static example.Votes.Outcome.TOO_FAST;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.redisson.api.RedissonClient;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

/** Needs a running Bloomery, and starts a redis-server of its own beside it. */
@SpringBootTest
@DirtiesContext
class TwoClientsTest {
    private static Process redisServer;

    @DynamicPropertySource
    static void startRedis(DynamicPropertyRegistry properties) throws IOException {
        String port;
        try (var probe = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            port = String.valueOf(probe.getLocalPort());
        }
        redisServer = new ProcessBuilder("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "").start();
        Runtime.getRuntime().addShutdownHook(new Thread(redisServer::destroy));
        assertTrue(redisServer.inputReader().lines().anyMatch(line -> line.contains("Ready to accept")));
        properties.add("example.redis-address", () -> "redis://127.0.0.1:" + port);
    }

    @AfterAll
    static void deleteKeys(@Autowired RedissonClient bloomery) {
        bloomery.getKeys().deleteByPattern("example:*");
        bloomery.getKeys().deleteByPattern("{example:*");
    }

    @Test
    void eachServerKeepsItsPart(
            @Autowired Votes votes,
            @Autowired RedissonClient bloomery,
            @Autowired @Qualifier("redis") RedissonClient redis) {
        assertEquals(COUNTED, votes.cast(1, "bellows"));
        assertEquals(COUNTED, votes.cast(2, "bellows"));
        assertEquals(COUNTED, votes.cast(1, "anvils"));
        for (int repeat = 0; repeat < 3; repeat++) assertEquals(REPEATED, votes.cast(1, "anvils"));
        assertEquals(TOO_FAST, votes.cast(1, "tongs"));
        assertEquals(List.of("bellows", "anvils"), votes.top(3));

        assertEquals(1, bloomery.getKeys().countExists("example:voted"));
        assertEquals(0, redis.getKeys().countExists("example:voted"));
        assertEquals(1, redis.getKeys().countExists("example:ranking"));
    }
}
