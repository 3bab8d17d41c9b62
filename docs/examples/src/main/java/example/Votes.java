package example;

import java.time.Duration;
import java.util.List;
import org.redisson.api.RBloomFilterNative;
import org.redisson.api.RRateLimiter;
import org.redisson.api.RScoredSortedSet;
import org.redisson.api.RateType;
import org.redisson.api.RedissonClient;
import org.redisson.api.bloomfilter.BloomFilterInsertArgs;
import org.redisson.client.codec.StringCodec;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.stereotype.Service;

/**
 * Counts one vote for each reader and article. Bloomery remembers who has voted. The ranking and
 * the rate limiter are sorted sets, so they live in Redis. A false positive costs one vote.
 */
@Service
public class Votes {
    public enum Outcome { COUNTED, REPEATED, TOO_FAST }

    private static final int VOTES_AN_HOUR = 5;

    private final RedissonClient redis;
    private final RBloomFilterNative<String> voted;

    Votes(RedissonClient bloomery, @Qualifier("redis") RedissonClient redis) {
        this.redis = redis;
        voted = bloomery.getBloomFilterNative("example:voted", StringCodec.INSTANCE);
    }

    /**
     * No transaction spans two servers. The filter is written first, so a crash in between loses a
     * vote and never counts one twice.
     */
    public Outcome cast(long reader, String article) {
        RRateLimiter limiter = redis.getRateLimiter("example:vote-rate:" + reader);
        limiter.trySetRate(RateType.OVERALL, VOTES_AN_HOUR, Duration.ofHours(1), Duration.ofDays(1));
        if (!limiter.tryAcquire()) return Outcome.TOO_FAST;

        var vote = BloomFilterInsertArgs.elements(List.of(reader + ":" + article));
        if (voted.insert(vote.capacity(1_000_000).errorRate(0.0001)).isEmpty()) return Outcome.REPEATED;
        ranking().addScore(article, 1);
        return Outcome.COUNTED;
    }

    public List<String> top(int count) {
        return List.copyOf(ranking().valueRangeReversed(0, count - 1));
    }

    private RScoredSortedSet<String> ranking() {
        return redis.getScoredSortedSet("example:ranking", StringCodec.INSTANCE);
    }
}
