package example;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import org.redisson.api.RBloomFilterNative;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.springframework.stereotype.Service;

/**
 * Leaves out articles already recommended. Each reader has a small filter that grows with use, and
 * goes away when the reader does. A false positive withholds one article.
 */
@Service
public class Recommendations {
    private static final Duration FORGET_AFTER = Duration.ofDays(90);

    private final RedissonClient redisson;

    Recommendations(RedissonClient redisson) {
        this.redisson = redisson;
    }

    /** Picks the best-ranked articles that are new to the reader, and remembers them. */
    public List<String> next(String reader, List<String> ranked, int count) {
        if (ranked.isEmpty()) return List.of();
        RBloomFilterNative<String> shown =
                redisson.getBloomFilterNative("example:shown:" + reader, StringCodec.INSTANCE);
        Set<String> old = shown.exists(ranked);
        List<String> picked = ranked.stream().filter(article -> !old.contains(article)).limit(count).toList();
        if (!picked.isEmpty()) shown.add(picked);
        shown.expire(FORGET_AFTER);
        return picked;
    }
}
