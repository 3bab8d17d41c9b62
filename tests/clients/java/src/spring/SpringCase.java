package spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.HOST;
import static support.Support.assertBetween;
import static support.Support.await;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.health.actuate.endpoint.HealthEndpoint;
import org.springframework.boot.health.actuate.endpoint.IndicatedHealthDescriptor;
import org.springframework.boot.health.contributor.Status;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.data.redis.core.ScanOptions;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import support.Server;

/** A Spring Boot application that is told nothing but the server's address. */
public abstract class SpringCase {
    protected static ConfigurableApplicationContext application;
    protected static StringRedisTemplate template;
    private static Server server;

    @EnableAutoConfiguration
    static class Application {}

    @BeforeAll
    static void start() throws Exception {
        server = Server.with();
        application = SpringApplication.run(
                Application.class,
                "--spring.data.redis.host=" + HOST,
                "--spring.data.redis.port=" + server.port,
                "--spring.jmx.enabled=true"); // The health endpoint exists only when it is exposed.
        template = application.getBean(StringRedisTemplate.class);
    }

    @AfterAll
    static void stop() throws Exception {
        application.close();
        server.close();
    }

    @Test
    void healthIsUp() {
        var endpoint = application.getBean(HealthEndpoint.class);
        var redis = (IndicatedHealthDescriptor) endpoint.healthForPath("redis");
        assertEquals(Status.UP, redis.getStatus());
        assertTrue(redis.getDetails().get("version").toString().matches("\\d+\\.\\d+\\.\\d+"));
    }

    @Test
    void cachesARowForAnHour() {
        String row = "{\"name\": \"caf\u00e9\"}";
        assertNull(template.opsForValue().get("row:1"));
        template.opsForValue().set("row:1", row, 3600, TimeUnit.SECONDS);
        assertEquals(row, template.opsForValue().get("row:1"));
        assertBetween(3000, 3600, template.getExpire("row:1"));
        assertTrue(template.delete("row:1"));
        assertFalse(template.hasKey("row:1"));
    }

    @Test
    void aCachedRowExpires() throws Exception {
        template.opsForValue().set("brief", "row", Duration.ofMillis(50));
        await("the row to expire", () -> template.opsForValue().get("brief") == null);
    }

    @Test
    void strings() {
        var values = template.opsForValue();
        assertTrue(values.setIfAbsent("s:lock", "mine", Duration.ofMinutes(10)));
        assertFalse(values.setIfAbsent("s:lock", "yours", Duration.ofMinutes(10)));
        values.multiSet(Map.of("s:a", "1", "s:b", "2"));
        assertEquals(6, values.increment("s:a", 5));
        assertEquals(Arrays.asList("6", null, "2"), values.multiGet(List.of("s:a", "s:none", "s:b")));
        assertEquals("2", values.getAndDelete("s:b"));
        try (var keys = template.scan(ScanOptions.scanOptions().match("s:*").build())) {
            assertEquals(List.of("s:a", "s:lock"), keys.stream().distinct().sorted().toList());
        }
    }

    @Test
    void hashesAndBitmaps() {
        template.opsForHash().putAll("user", Map.of("name", "a", "visits", "1"));
        assertEquals(2, template.opsForHash().increment("user", "visits", 1));
        assertEquals(Map.of("name", "a", "visits", "2"), template.opsForHash().entries("user"));
        assertFalse(template.opsForValue().setBit("bits", 1000, true));
        assertTrue(template.opsForValue().getBit("bits", 1000));
    }

    @Test
    void reachesFiltersThroughAScript() {
        var add = RedisScript.of("return redis.call('BF.ADD', KEYS[1], ARGV[1])", Long.class);
        assertEquals(1, template.execute(add, List.of("scripted"), "a"));
        assertEquals(0, template.execute(add, List.of("scripted"), "a"));
    }
}
