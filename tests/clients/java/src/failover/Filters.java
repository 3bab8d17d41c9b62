package failover;

import java.time.Duration;
import java.util.List;
import org.redisson.api.BatchOptions;
import org.redisson.api.RBatch;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RBloomFilterNative;
import org.redisson.api.RedissonClient;
import redis.clients.jedis.RedisSentinelClient;

/** How each client gets an add confirmed. WAIT covers only the connection that it is sent on. */
final class Filters {
    private static final Duration WAIT = Duration.ofSeconds(1);

    private Filters() {}

    private static RBatch synced(RedissonClient client, int replicas) {
        return client.createBatch(BatchOptions.defaults().sync(replicas, WAIT));
    }

    record JedisBloom(RedisSentinelClient client, String key) implements Writer.Filter {
        @Override
        public long addAndWait(String item, int replicas) {
            try (var pipeline = client.pipelined()) {
                var added = pipeline.bfAdd(key, item);
                var copies = pipeline.waitReplicas(replicas, WAIT.toMillis());
                pipeline.sync();
                added.get(); // Throws if the add was refused.
                return copies.get();
            }
        }

        @Override
        public long count(List<String> items) {
            return client.bfMExists(key, items.toArray(String[]::new)).stream().filter(found -> found).count();
        }
    }

    record RedissonNative(RedissonClient client, RBloomFilterNative<String> filter) implements Writer.Filter {
        @Override
        public long addAndWait(String item, int replicas) {
            var batch = synced(client, replicas);
            batch.getBloomFilterNative(filter.getName()).addAsync(item);
            return batch.execute().getSyncedSlaves();
        }

        @Override
        public long count(List<String> items) {
            return filter.exists(items).size();
        }
    }

    /** A batch cannot hold an RBloomFilter, so a later write stands in: replicas apply in order. */
    record RedissonBitmap(RedissonClient client, RBloomFilter<String> filter) implements Writer.Filter {
        @Override
        public long addAndWait(String item, int replicas) {
            filter.add(item);
            var batch = synced(client, replicas);
            batch.getAtomicLong("marker").incrementAndGetAsync();
            return batch.execute().getSyncedSlaves();
        }

        @Override
        public long count(List<String> items) {
            return filter.contains(items);
        }
    }
}
