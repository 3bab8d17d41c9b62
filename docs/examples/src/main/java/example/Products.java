package example;

import jakarta.annotation.PostConstruct;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RedissonClient;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;

/**
 * Guards the database against lookups of ids that do not exist, with a cache beside the filter.
 * A false positive costs one query.
 */
@Service
public class Products {
    private static final Duration CACHE_TIME = Duration.ofHours(1);

    private final RBloomFilter<Long> ids;
    private final StringRedisTemplate cache;
    private final JdbcClient database;

    Products(RedissonClient redisson, StringRedisTemplate cache, JdbcClient database) {
        this.ids = redisson.getBloomFilter("example:product-ids");
        this.cache = cache;
        this.database = database;
    }

    /** Runs at every start, whatever tryInit says: an earlier start may have died halfway. */
    @PostConstruct
    void loadIds() {
        ids.tryInit(1_000_000, 0.01);
        for (var page = idsAfter(Long.MIN_VALUE); !page.isEmpty(); page = idsAfter(page.get(page.size() - 1))) {
            ids.add(page);
        }
    }

    private List<Long> idsAfter(long id) {
        return database.sql("SELECT id FROM product WHERE id > ? ORDER BY id LIMIT 1000")
                .param(id)
                .query(Long.class)
                .list();
    }

    /** The filter comes first. In the other order, a crash in between would hide the row. */
    public void create(long id, String name) {
        ids.add(id);
        database.sql("INSERT INTO product VALUES (?, ?)").params(id, name).update();
    }

    public Optional<String> findName(long id) {
        if (!ids.contains(id)) return Optional.empty();

        String key = "example:product:" + id;
        String cached = cache.opsForValue().get(key);
        if (cached != null) return Optional.of(cached);

        Optional<String> name = database.sql("SELECT name FROM product WHERE id = ?")
                .param(id)
                .query(String.class)
                .optional();
        name.ifPresent(value -> cache.opsForValue().set(key, value, CACHE_TIME));
        return name;
    }
}
