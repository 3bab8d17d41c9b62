import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Predicate;
import org.redisson.Redisson;
import org.redisson.api.RBloomFilter;
import org.redisson.config.Config;
import redis.clients.jedis.ConnectionPoolConfig;
import redis.clients.jedis.RedisClient;

/**
 * Usage: Load jedis|redisson PORT. For each line "add|lookup FIRST COUNT" on its input, it makes
 * that many blocking calls from 50 threads and prints a line of JSON.
 */
public final class Load {
    private static final int THREADS = 50;
    private static final long CAPACITY = 100_000_000;
    private static final double RATE = 0.01;

    private record Filter(Predicate<String> add, Predicate<String> lookup) {}

    private static Filter jedis(int port) {
        ConnectionPoolConfig pool = new ConnectionPoolConfig();
        pool.setMaxTotal(THREADS);
        pool.setMaxIdle(THREADS);
        RedisClient client =
                RedisClient.builder().hostAndPort("127.0.0.1", port).poolConfig(pool).build();
        client.bfReserve("filter", RATE, CAPACITY);
        return new Filter(id -> client.bfAdd("filter", id), id -> client.bfExists("filter", id));
    }

    private static Filter redisson(int port) {
        Config config = new Config();
        config.useSingleServer().setAddress("redis://127.0.0.1:" + port);
        RBloomFilter<String> filter = Redisson.create(config).getBloomFilter("filter");
        filter.tryInit(CAPACITY, RATE);
        return new Filter(filter::add, filter::contains);
    }

    private static long countZeros(ExecutorService pool, Predicate<String> call, long first, long count)
            throws Exception {
        AtomicLong next = new AtomicLong(first);
        List<Callable<Long>> workers = new ArrayList<>();
        for (int i = 0; i < THREADS; i++) {
            workers.add(() -> {
                long zeros = 0;
                for (long id; (id = next.getAndIncrement()) < first + count; ) {
                    if (!call.test("id:" + id)) zeros++;
                }
                return zeros;
            });
        }
        long zeros = 0;
        for (Future<Long> worker : pool.invokeAll(workers)) zeros += worker.get();
        return zeros;
    }

    public static void main(String[] arguments) {
        try {
            int port = Integer.parseInt(arguments[1]);
            Filter filter = arguments[0].equals("jedis") ? jedis(port) : redisson(port);
            ExecutorService pool = Executors.newFixedThreadPool(THREADS);
            for (Scanner orders = new Scanner(System.in); orders.hasNext(); ) {
                Predicate<String> call = orders.next().equals("add") ? filter.add() : filter.lookup();
                long first = orders.nextLong(), count = orders.nextLong(), began = System.nanoTime();
                long zeros = countZeros(pool, call, first, count);
                System.out.printf("{\"items\": %d, \"zeros\": %d, \"wall_ns\": %d}%n",
                        count, zeros, System.nanoTime() - began);
            }
            System.exit(0);
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1); // The libraries' threads would keep it alive.
        }
    }
}
