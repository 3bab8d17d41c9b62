package jedis.v8;

import jedis.JedisCase;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.UnifiedJedis;

class RedisClientTest extends JedisCase {
    @Override
    protected UnifiedJedis pooled(HostAndPort address, JedisClientConfig config) {
        return RedisClient.builder().hostAndPort(address).clientConfig(config).build();
    }
}
