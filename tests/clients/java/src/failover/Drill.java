package failover;

import static java.util.stream.Collectors.toSet;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static support.Support.await;

import failover.Deployment.Host;
import failover.Load.Lookup;
import failover.Load.Worker;
import java.nio.file.Path;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.redisson.Redisson;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RBloomFilterNative;
import org.redisson.config.Config;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;

/**
 * One host after another fails, under load from Jedis and Redisson with their default settings.
 * Every server is also asked directly all the while, whatever its role. CLIENTS_FAULTS sets how many
 * faults there are, and CLIENTS_SEED chooses them and their timing.
 */
final class Drill {
    private static final int CAPACITY = 200_000;
    private static final double RATE = 1e-6; // A false positive must not hide a lost add.
    private static final List<String> KEYS = List.of("jedis", "native", "bitmap");

    /** A fault that lasts stays until the clients are served again. Others end amid the failover. */
    private record Round(Fault fault, boolean hitsPrimary, boolean lasts) {}

    /** The pause is last, because its Sentinel then needs half a minute before the next fault. */
    private static final List<Round> FIRST_ROUNDS = List.of(
            new Round(Fault.CUT_OFF, false, true),
            new Round(Fault.KILL, true, true),
            new Round(Fault.CUT_FROM_PEERS, true, true),
            new Round(Fault.PAUSE, true, false));

    /** A way of looking up one writer's items. `host` is null if the Sentinels choose the server. */
    private record View(Worker reader, Worker writer, Lookup lookup, Host host) {}

    private final Random dice = new Random(setting("CLIENTS_SEED", 1));
    private final Deployment deployment;
    private final Load load = new Load();
    private final List<View> views = new ArrayList<>();
    private List<Worker> jedisWriters;

    private Drill(Deployment deployment) {
        this.deployment = deployment;
    }

    private static int setting(String name, int fallback) {
        return Integer.parseInt(System.getenv().getOrDefault(name, "" + fallback));
    }

    /** The arguments are the server's program and an empty folder. */
    public static void main(String[] arguments) throws Exception {
        var deployment = new Deployment(arguments[0], Path.of(arguments[1]));
        int status = 1;
        try {
            new Drill(deployment).run();
            status = 0;
        } catch (Exception | AssertionError failure) {
            deployment.printLogs();
            failure.printStackTrace(System.out);
        } finally {
            System.exit(status); // The clients have threads of their own.
        }
    }

    private void run() throws Exception {
        deployment.start();
        startLoad();
        int faults = setting("CLIENTS_FAULTS", FIRST_ROUNDS.size());
        int failovers = 0;
        for (int i = 0; i < faults; i++) {
            failovers += play(i < FIRST_ROUNDS.size() ? FIRST_ROUNDS.get(i) : anyRound()) ? 1 : 0;
        }
        load.stop();
        load.assertNothingWasAbsent();
        for (String key : KEYS) await("the copies of " + key + " to be equal", () -> copiesOf(key) == 1);
        System.out.printf(
                "%d faults, %d failovers, %d adds acknowledged, %d lookups answered, no false absent%n",
                faults, failovers, Load.total(load.writers), Load.total(load.readers));
    }

    private Round anyRound() {
        return new Round(Fault.values()[dice.nextInt(Fault.values().length)], dice.nextInt(3) > 0, dice.nextBoolean());
    }

    private void startLoad() throws InterruptedException {
        var sentinels = deployment.hosts.stream().map(host -> host.sentinel().address).collect(toSet());
        var jedis = RedisSentinelClient.builder().masterName(Deployment.NAME).sentinels(sentinels).build();
        var config = new Config();
        config.useSentinelServers()
                .setMasterName(Deployment.NAME)
                .addSentinelAddress(sentinels.stream().map(address -> "redis://" + address).toArray(String[]::new));
        var redisson = Redisson.create(config);
        RBloomFilterNative<String> direct = redisson.getBloomFilterNative("native");
        RBloomFilter<String> bitmap = redisson.getBloomFilter("bitmap");
        jedis.bfReserve("jedis", RATE, CAPACITY);
        direct.init(RATE, CAPACITY);
        bitmap.tryInit(CAPACITY, RATE);

        // These two add the same items, so many of their adds change nothing and rest on the other's.
        Worker first = load.write("Jedis's writer", item -> jedis.bfAdd("jedis", item));
        Worker second = load.write("Jedis's second writer", item -> jedis.bfAdd("jedis", item));
        jedisWriters = List.of(first, second);
        Worker ofNative = load.write("RBloomFilterNative's writer", direct::add);
        Worker ofBitmap = load.write("RBloomFilter's writer", bitmap::add);
        watch("Jedis", first, lookup(jedis, "jedis"), null);
        watch("RBloomFilterNative", ofNative, items -> direct.exists(items).size(), null);
        watch("RBloomFilter", ofBitmap, bitmap::contains, null);
        for (Host host : deployment.hosts) {
            var server = RedisClient.builder().hostAndPort(host.server().address).build();
            watch("Jedis's filter on " + host, second, lookup(server, "jedis"), host);
            watch("Redisson's filter on " + host, ofNative, lookup(server, "native"), host);
        }
        load.awaitProgress(load.readers, 20);
        for (View view : views) assertEquals(0, view.lookup.applyAsLong(List.of("never added")), view.reader.name);
    }

    private static Lookup lookup(UnifiedJedis client, String key) {
        return items -> client.bfMExists(key, items.toArray(String[]::new)).stream().filter(found -> found).count();
    }

    private void watch(String name, Worker writer, Lookup lookup, Host host) {
        views.add(new View(load.read(name, writer, lookup, dice.nextLong()), writer, lookup, host));
    }

    /** Returns whether the primary changed. */
    private boolean play(Round round) throws Exception {
        deployment.awaitSentinelsAwake();
        Host primary = deployment.awaitWhole();
        var replicas = deployment.hosts.stream().filter(host -> host != primary).toList();
        Host victim = round.hitsPrimary ? primary : replicas.get(dice.nextInt(replicas.size()));
        Thread.sleep(dice.nextInt(1000));
        System.out.printf("%s %s on %s%n", LocalTime.now(), round, victim);

        long began = System.nanoTime();
        round.fault.begin(deployment, victim);
        if (round.lasts) {
            // Redisson may go on asking the isolated Sentinel, which still names the old primary.
            boolean misleads = round.hitsPrimary && round.fault == Fault.CUT_FROM_PEERS;
            load.awaitProgress(misleads ? jedisWriters : load.writers, 20);
            System.out.printf("  writes went on after %.1f s%n", (System.nanoTime() - began) / 1e9);
            var reachable = views.stream().filter(view -> view.host != victim && (view.host != null || !misleads));
            load.awaitProgress(reachable.map(View::reader).toList(), 20);
            Thread.sleep(dice.nextInt(1000));
        } else {
            // Mostly just past the Sentinels' patience, so that the host returns while they act.
            Thread.sleep(dice.nextInt(4) > 0 ? 3000 + dice.nextInt(2500) : dice.nextInt(3000));
        }
        round.fault.end(deployment, victim);

        deployment.awaitWhole();
        load.awaitProgress(load.writers, 20);
        load.awaitProgress(load.readers, 20);
        for (View view : views) load.readAll(view.reader.name, view.writer, view.lookup);
        return deployment.awaitWhole() != primary;
    }

    private long copiesOf(String key) {
        return deployment.hosts.stream()
                .map(host -> Arrays.hashCode(host.server().<byte[]>ask(jedis -> jedis.dump(key))))
                .distinct()
                .count();
    }
}
