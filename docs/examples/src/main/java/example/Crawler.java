package example;

import java.util.List;
import java.util.Set;
import org.redisson.api.RBloomFilterNative;
import org.redisson.api.RedissonClient;
import org.redisson.api.bloomfilter.BloomFilterInsertArgs;
import org.redisson.client.codec.StringCodec;
import org.springframework.stereotype.Service;

/** Skips URLs already crawled. A false positive skips a new page, at most once in 10,000. */
@Service
public class Crawler {
    private final RBloomFilterNative<String> seen;

    Crawler(RedissonClient redisson) {
        seen = redisson.getBloomFilterNative("example:crawled", StringCodec.INSTANCE);
    }

    /**
     * Returns the links that the caller should fetch. One command tests and adds them, so no two
     * workers get the same link. The first call creates the filter.
     */
    public Set<String> claim(List<String> links) {
        if (links.isEmpty()) return Set.of();
        return seen.insert(BloomFilterInsertArgs.elements(links).capacity(1_000_000).errorRate(0.0001));
    }
}
