package jedis.v5;

import jedis.JedisCase;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisClientConfig;
import redis.clients.jedis.JedisPooled;
import redis.clients.jedis.UnifiedJedis;

class JedisPooledTest extends JedisCase {
    @Override
    protected UnifiedJedis pooled(HostAndPort address, JedisClientConfig config) {
        return new JedisPooled(address, config);
    }
}
