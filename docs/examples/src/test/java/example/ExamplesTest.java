package example;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.redisson.api.RedissonClient;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.jdbc.core.simple.JdbcClient;

/** Needs a running server. It writes only keys under "example:", and deletes them afterwards. */
@SpringBootTest
class ExamplesTest {
    @Autowired
    JdbcClient database;

    @Autowired
    StringRedisTemplate template;

    @BeforeEach
    void countQueries() {
        database.sql("SET QUERY_STATISTICS TRUE").update();
    }

    @AfterAll
    static void deleteKeys(@Autowired RedissonClient redisson) {
        redisson.getKeys().deleteByPattern("example:*");
        redisson.getKeys().deleteByPattern("{example:*");
    }

    /** How often the database has run statements that begin so, by its own account. */
    private long queries(String start) {
        return database.sql("""
                        SELECT COALESCE(SUM(execution_count), 0) FROM information_schema.query_statistics
                        WHERE sql_statement LIKE ?""")
                .param(start + "%")
                .query(Long.class)
                .single();
    }

    @Test
    void theDatabaseIsSparedMissingIdsAndRepeats(@Autowired Products products) {
        for (long id = 1000; id < 1200; id++) assertEquals(Optional.empty(), products.findName(id));
        assertEquals(0, queries("SELECT name"));

        assertEquals(Optional.of("bellows"), products.findName(2));
        assertEquals(Optional.of("bellows"), products.findName(2));
        assertEquals(1, queries("SELECT name"));
        assertEquals(3600, template.getExpire("example:product:2"), 300);

        products.create(1000, "hammer");
        assertEquals(Optional.of("hammer"), products.findName(1000));
    }

    @Test
    void eachUrlIsCrawledOnce(@Autowired Crawler crawler) {
        String home = "https://example.com/", about = home + "about", news = home + "news";
        assertEquals(Set.of(home, about), crawler.claim(List.of(home, about, home)));
        assertEquals(Set.of(news), crawler.claim(List.of(about, news)));
        assertEquals(Set.of(), crawler.claim(List.of(home, news)));
    }

    @Test
    void aUserIdIsTakenUntilItsAccountCloses(@Autowired Accounts accounts) {
        assertTrue(accounts.register("user1"));
        assertFalse(accounts.register("user1"));
        assertTrue(accounts.isTaken("user1"));

        accounts.close("user1");
        long before = queries("SELECT 1");
        assertFalse(accounts.isTaken("user1"));
        assertFalse(accounts.isTaken("user2"));
        assertEquals(before, queries("SELECT 1"));
        assertTrue(accounts.register("user1"));
    }

    @Test
    void noReaderIsShownAnArticleTwice(@Autowired Recommendations recommendations) {
        var ranked = List.of("a1", "a2", "a3");
        assertEquals(List.of("a1", "a2"), recommendations.next("reader1", ranked, 2));
        assertEquals(List.of("a3"), recommendations.next("reader1", ranked, 2));
        assertEquals(List.of(), recommendations.next("reader1", ranked, 2));
        assertEquals(List.of("a1", "a2"), recommendations.next("reader2", ranked, 2));
        assertTrue(template.getExpire("example:shown:reader1") > 0);
    }
}
