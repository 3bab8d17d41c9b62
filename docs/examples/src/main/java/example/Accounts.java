package example;

import org.redisson.api.RCuckooFilter;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;

/**
 * Spots user ids already registered. The filter answers for free ids, and the database settles the
 * rest. It is a cuckoo filter because closing an account frees its id.
 */
@Service
public class Accounts {
    private final RCuckooFilter<String> registered;
    private final JdbcClient database;

    Accounts(RedissonClient redisson, JdbcClient database) {
        this.registered = redisson.getCuckooFilter("example:user-ids", StringCodec.INSTANCE);
        this.database = database;
    }

    public boolean isTaken(String userId) {
        return registered.exists(userId)
                && database.sql("SELECT 1 FROM account WHERE user_id = ?")
                        .param(userId)
                        .query(Integer.class)
                        .optional()
                        .isPresent();
    }

    public boolean register(String userId) {
        if (isTaken(userId)) return false;
        // Not addIfAbsent: two ids that look alike would share an entry, and one close would drop both.
        registered.add(userId);
        try {
            database.sql("INSERT INTO account VALUES (?)").param(userId).update();
            return true;
        } catch (DuplicateKeyException lostTheRace) {
            return false;
        }
    }

    /** Removes only what was added: removing any other id could erase somebody else's entry. */
    public void close(String userId) {
        int rows = database.sql("DELETE FROM account WHERE user_id = ?").param(userId).update();
        if (rows > 0) registered.remove(userId);
    }
}
