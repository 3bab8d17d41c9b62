package example;

import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/**
 * A second client, for the Redis that keeps the application's lists, sets and sorted sets. The
 * client that Spring Boot makes from spring.data.redis.* stays the default, and talks to Bloomery.
 */
@Configuration
class RedisBeside {
    /** Not being a default candidate, it is injected only where a qualifier names it. */
    @Bean(defaultCandidate = false, destroyMethod = "shutdown")
    RedissonClient redis(@Value("${example.redis-address}") String address) {
        Config config = new Config();
        config.setLazyInitialization(true); // The other examples run without a Redis.
        config.useSingleServer().setAddress(address);
        return Redisson.create(config);
    }
}
