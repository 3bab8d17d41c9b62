package failover;

import static org.junit.jupiter.api.Assertions.assertAll;
import static support.Support.HOST;
import static support.Support.await;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import redis.clients.jedis.Jedis;
import support.Server;

/** A primary, two replicas and three Sentinels. */
final class Deployment implements AutoCloseable {
    static final String NAME = "filters";

    /** The first is the original primary. */
    final List<Server> nodes = new ArrayList<>();

    final List<Server> sentinels = new ArrayList<>();

    static Jedis connect(Server server) {
        return new Jedis(HOST, server.port, 30_000);
    }

    static String replication(Server node) {
        try (var jedis = connect(node)) {
            return jedis.info("replication");
        }
    }

    static boolean follows(Server replica, Server primary) {
        var lines = replication(replica).lines().toList();
        return lines.containsAll(List.of("role:slave", "master_port:" + primary.port, "master_link_status:up"));
    }

    void start() throws Exception {
        Server primary = Server.with();
        nodes.add(primary);
        while (nodes.size() < 3) nodes.add(Server.with("replicaof " + HOST + " " + primary.port));
        // A Sentinel looks for replicas when it starts, and then only every ten seconds.
        await("the replicas to sync", () -> follows(nodes.get(1), primary) && follows(nodes.get(2), primary));
        while (sentinels.size() < 3) {
            sentinels.add(Server.sentinel(
                    "sentinel monitor %s %s %d 2".formatted(NAME, HOST, primary.port),
                    "sentinel down-after-milliseconds " + NAME + " 2000",
                    "sentinel failover-timeout " + NAME + " 8000"));
        }
        await("the Sentinels to find everyone", () -> sentinels.stream().allMatch(Deployment::knowsEveryone));
    }

    private static boolean knowsEveryone(Server sentinel) {
        try (var jedis = connect(sentinel)) {
            var replicas = jedis.sentinelReplicas(NAME);
            return jedis.sentinelSentinels(NAME).size() == 2
                    && replicas.stream().filter(replica -> "ok".equals(replica.get("master-link-status"))).count() == 2;
        }
    }

    /** The node that all Sentinels name as the primary, or null while they disagree. */
    Server primary() {
        var ports = sentinels.stream().map(Deployment::primaryPort).distinct().toList();
        return nodes.stream().filter(node -> ports.equals(List.of(node.port))).findAny().orElse(null);
    }

    private static int primaryPort(Server sentinel) {
        try (var jedis = connect(sentinel)) {
            return Integer.parseInt(jedis.sentinelGetMasterAddrByName(NAME).get(1));
        }
    }

    private Stream<Server> everyone() {
        return Stream.concat(sentinels.stream(), nodes.stream());
    }

    String logs() {
        return everyone().map(server -> "--- port " + server.port + "\n" + server.log()).collect(Collectors.joining());
    }

    @Override
    public void close() {
        assertAll(everyone().map(server -> server::close));
    }
}
