package failover;

import static java.util.stream.Collectors.toSet;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.HOST;
import static support.Support.await;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.redisson.Redisson;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RBloomFilterNative;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ReadMode;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisSentinelClient;
import support.Server;

class FailoverTest {
    private static final int CAPACITY = 200_000;
    private static final double RATE = 1e-6; // A false positive must not hide a lost add.
    private static final List<String> KEYS = List.of("jedis", "native", "bitmap");

    private final Deployment deployment = new Deployment();
    private final List<Writer> writers = new ArrayList<>();
    private RedisSentinelClient jedis;
    private RedissonClient redisson;

    /** Sentinel may promote any replica, so an add counts once all of them have it. */
    private volatile int replicas = 2;

    @Test
    void confirmedAddsSurviveTheLossOfThePrimary() throws Exception {
        try {
            deployment.start();
            connect();
            startWriters();
            failOver();
            rejoin();
        } catch (Exception | AssertionError failure) {
            System.out.println(deployment.logs());
            throw failure;
        }
    }

    private void connect() {
        var sentinels = deployment.sentinels;
        jedis = RedisSentinelClient.builder()
                .masterName(Deployment.NAME)
                .sentinels(sentinels.stream().map(sentinel -> new HostAndPort(HOST, sentinel.port)).collect(toSet()))
                .build();
        var config = new Config();
        config.useSentinelServers()
                .setMasterName(Deployment.NAME)
                .setReadMode(ReadMode.MASTER)
                .addSentinelAddress(sentinels.stream().map(Server::address).toArray(String[]::new));
        redisson = Redisson.create(config);
    }

    private void startWriters() {
        RBloomFilterNative<String> direct = redisson.getBloomFilterNative("native");
        RBloomFilter<String> bitmap = redisson.getBloomFilter("bitmap");
        jedis.bfReserve("jedis", RATE, CAPACITY);
        direct.init(RATE, CAPACITY);
        bitmap.tryInit(CAPACITY, RATE);
        // These two add the same items, so many of their adds change nothing and rest on the other's.
        write("Jedis", new Filters.JedisBloom(jedis, "jedis"));
        write("Jedis again", new Filters.JedisBloom(jedis, "jedis"));
        write("RBloomFilterNative", new Filters.RedissonNative(redisson, direct));
        write("RBloomFilter", new Filters.RedissonBitmap(redisson, bitmap));
    }

    private void write(String name, Writer.Filter filter) {
        writers.add(new Writer(name, filter, () -> replicas));
    }

    private void failOver() throws Exception {
        for (Writer writer : writers) writer.awaitMore(100);
        Server old = deployment.nodes.get(0);
        assertEquals(old, deployment.primary());
        old.kill();
        replicas = 1;
        await("a promotion", () -> deployment.nodes.indexOf(deployment.primary()) > 0);
        for (Writer writer : writers) writer.awaitMore(50);
        for (Writer writer : writers) writer.stop();

        for (Writer writer : writers) {
            var confirmed = writer.confirmed();
            assertEquals(confirmed.size(), writer.filter.count(confirmed), writer.name + " lost adds");
            assertEquals(0, writer.filter.count(List.of("never added")));
        }
    }

    /** The old primary comes back as it was configured, and the Sentinels make it a replica. */
    private void rejoin() throws Exception {
        Server old = deployment.nodes.get(0);
        Server primary = deployment.primary();
        old.start();
        await("the old primary to rejoin", () -> Deployment.follows(old, primary));
        var afterwards = new Filters.JedisBloom(jedis, "jedis");
        await("both replicas to confirm an add", () -> afterwards.addAndWait("rejoined", 2) == 2);

        assertEquals(":1", old.ask("BF.EXISTS jedis rejoined"));
        assertTrue(old.ask("BF.ADD jedis refused").startsWith("-READONLY"));
        try (var source = Deployment.connect(primary);
                var copy = Deployment.connect(old)) {
            for (String key : KEYS) {
                assertArrayEquals(source.dump(key), copy.dump(key), key);
            }
        }
    }

    @AfterEach
    void stop() throws Exception {
        try (deployment) {
            for (Writer writer : writers) writer.stop();
            if (jedis != null) jedis.close();
            if (redisson != null) redisson.shutdown(0, 10, TimeUnit.SECONDS);
        }
    }
}
