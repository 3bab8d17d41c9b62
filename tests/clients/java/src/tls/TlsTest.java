package tls;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.HOST;
import static support.Support.items;
import static tls.Authority.PASSWORD;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.SSLParameters;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.redisson.Redisson;
import org.redisson.config.Config;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.SslOptions;
import redis.clients.jedis.exceptions.JedisException;
import support.Server;
import support.Support;

class TlsTest {
    private static Authority ours;
    private static Authority foreign;

    @AutoClose
    private Server server;

    private int tlsPort;

    @BeforeAll
    static void issueCertificates(@TempDir Path folder) throws Exception {
        ours = Authority.create(folder.resolve("ours"));
        foreign = Authority.create(folder.resolve("foreign"));
    }

    private void start(String... more) throws Exception {
        tlsPort = Support.freePort();
        var settings = new ArrayList<>(List.of(
                "tls-port " + tlsPort,
                "tls-cert-file \"" + ours.file("server.crt") + '"',
                "tls-key-file \"" + ours.file("server.key") + '"',
                "tls-ca-cert-file \"" + ours.file("ca.crt") + '"'));
        settings.addAll(List.of(more));
        server = Server.with(settings.toArray(String[]::new));
    }

    private static SslOptions.Builder anonymous() {
        return SslOptions.builder().truststore(ours.file("trust.p12").toFile(), PASSWORD.toCharArray());
    }

    private static SslOptions.Builder certifiedBy(Authority authority) {
        return anonymous().keystore(authority.file("client.p12").toFile(), PASSWORD.toCharArray());
    }

    private static SslOptions.Builder speaking(String version) {
        return certifiedBy(ours).sslParameters(new SSLParameters(null, new String[] {version}));
    }

    /** Null options mean no TLS. */
    private RedisClient jedis(SslOptions.Builder options) {
        var config = DefaultJedisClientConfig.builder().socketTimeoutMillis(30_000);
        if (options != null) config.sslOptions(options.build());
        return RedisClient.builder().hostAndPort(HOST, tlsPort).clientConfig(config.build()).build();
    }

    private void add(SslOptions.Builder options, String item) {
        try (var client = jedis(options)) {
            assertTrue(client.bfAdd("ids", item));
        }
    }

    private void assertRefused(SslOptions.Builder options) throws Exception {
        assertThrows(JedisException.class, () -> add(options, "refused"));
        assertEquals(":0", server.ask("BF.EXISTS ids refused"));
    }

    @Test
    void aClientCertificateIsRequiredByDefault() throws Exception {
        start();
        assertRefused(null);
        assertRefused(anonymous());
        assertRefused(certifiedBy(foreign));
        add(certifiedBy(ours), "a");
    }

    @Test
    void anOptionalCertificateIsStillChecked() throws Exception {
        start("tls-auth-clients optional");
        assertRefused(certifiedBy(foreign));
        add(anonymous(), "a");
        add(certifiedBy(ours), "b");
    }

    @Test
    void clientCertificatesCanBeTurnedOff() throws Exception {
        start("tls-auth-clients no");
        add(anonymous(), "a");
    }

    @ParameterizedTest
    @CsvSource({"TLSv1.2, TLSv1.3", "TLSv1.3, TLSv1.2"})
    void onlyListedVersionsAreSpoken(String listed, String other) throws Exception {
        start("tls-protocols " + listed);
        assertRefused(speaking(other));
        add(speaking(listed), "a");
    }

    @Test
    void pipelinesAndValuesSpanManyRecords() throws Exception {
        start();
        byte[] value = new byte[1 << 20];
        new Random(1).nextBytes(value);
        try (var client = jedis(certifiedBy(ours));
                var pipeline = client.pipelined()) {
            pipeline.bfReserve("ids", 1e-6, 100_000);
            pipeline.set("large".getBytes(), value);
            var echoed = pipeline.get("large".getBytes());
            var added = items("id", 10_000).stream().map(id -> pipeline.bfAdd("ids", id)).toList();
            pipeline.sync();
            assertArrayEquals(value, echoed.get());
            added.forEach(reply -> assertTrue(reply.get()));
        }
    }

    @Test
    void redissonUsesACertificateAndAPassword() throws Exception {
        start("requirepass secret");
        var config = new Config()
                .setPassword("secret")
                .setSslTruststore(ours.file("trust.p12").toUri().toURL())
                .setSslTruststorePassword(PASSWORD)
                .setSslKeystore(ours.file("client.p12").toUri().toURL())
                .setSslKeystorePassword(PASSWORD);
        config.useSingleServer().setAddress("rediss://" + HOST + ":" + tlsPort).setConnectionMinimumIdleSize(2);
        var redisson = Redisson.create(config);
        try {
            var filter = redisson.getBloomFilter("ids");
            assertTrue(filter.tryInit(1000, 0.01));
            assertTrue(filter.add("a"));
            assertTrue(filter.contains("a"));
            assertFalse(filter.contains("b"));
        } finally {
            redisson.shutdown(0, 10, TimeUnit.SECONDS);
        }
    }
}
