package spring.redisson;

import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import org.redisson.api.RedissonClient;
import org.redisson.spring.data.connection.RedissonConnectionFactory;
import spring.SpringCase;

class OverRedissonTest extends SpringCase {
    @Test
    void theTemplateAndTheFilterShareAServer() {
        assertInstanceOf(RedissonConnectionFactory.class, template.getConnectionFactory());
        assertTrue(application.getBean(RedissonClient.class).getBloomFilter("ids").tryInit(1000, 0.01));
        assertTrue(template.hasKey("{ids}:config"));
    }
}
