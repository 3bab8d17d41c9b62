package failover;

import static support.Support.await;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import redis.clients.jedis.Jedis;

/** Three hosts, each with a server and a Sentinel, set up as docs/operations.md says. */
final class Deployment {
    static final String NAME = "filters";

    record Host(Network.Place place, Daemon server, Daemon sentinel) {
        List<Daemon> daemons() {
            return List.of(server, sentinel);
        }

        @Override
        public String toString() {
            return place.address();
        }
    }

    final Network network = new Network();
    final List<Host> hosts = new ArrayList<>();

    Deployment(String program, Path folder) throws IOException, InterruptedException {
        for (int number = 1; number <= 3; number++) {
            var place = network.addHost(number);
            String primary = (hosts.isEmpty() ? place : hosts.get(0).place).address() + " 6379";
            var role = hosts.isEmpty() ? List.<String>of() : List.of("replicaof " + primary);
            var watch = List.of(
                    "sentinel monitor %s %s 2".formatted(NAME, primary),
                    "sentinel down-after-milliseconds " + NAME + " 3000",
                    "sentinel failover-timeout " + NAME + " 15000");
            hosts.add(new Host(
                    place,
                    new Daemon(place, program, 6379, folder, role),
                    new Daemon(place, "redis-sentinel", 26379, folder, watch)));
        }
    }

    void start() throws IOException, InterruptedException {
        for (Host host : hosts) host.server.start();
        // A Sentinel looks for replicas when it starts, and then only every ten seconds.
        await("the replicas to sync", () -> allFollow(hosts.get(0)));
        for (Host host : hosts) host.sentinel.start();
        awaitWhole();
    }

    /** Waits until all agree on the primary and could fail over again, and returns its host. */
    Host awaitWhole() throws InterruptedException {
        Host[] primary = {null};
        await("every server and Sentinel to be in its place", () -> {
            hosts.forEach(host -> host.daemons().forEach(Daemon::assertRunning));
            var named = hosts.stream().map(this::namedBy).distinct().toList();
            primary[0] = named.get(0);
            return named.size() == 1
                    && allFollow(primary[0])
                    && hosts.stream().allMatch(host -> host.sentinel.ask(Deployment::seesAllWell));
        });
        return primary[0];
    }

    /** A Sentinel that was paused takes no part in failovers for the next 30 seconds. */
    void awaitSentinelsAwake() throws InterruptedException {
        await("the Sentinels to trust their clocks", () -> hosts.stream()
                .allMatch(host -> host.sentinel.ask(Jedis::info).contains("sentinel_tilt:0")));
    }

    private Host namedBy(Host witness) {
        String address = witness.sentinel.ask(jedis -> jedis.sentinelGetMasterAddrByName(NAME)).get(0);
        return hosts.stream().filter(host -> host.place.address().equals(address)).findAny().orElseThrow();
    }

    private boolean allFollow(Host primary) {
        var following = List.of("role:slave", "master_host:" + primary, "master_link_status:up");
        return hosts.stream().allMatch(host -> host.server
                .ask(jedis -> jedis.info("replication"))
                .lines()
                .toList()
                .containsAll(host == primary ? List.of("role:master") : following));
    }

    private static boolean seesAllWell(Jedis sentinel) {
        long peers = sentinel.sentinelSentinels(NAME).stream()
                .filter(peer -> peer.get("flags").equals("sentinel"))
                .count();
        long replicas = sentinel.sentinelReplicas(NAME).stream()
                .filter(replica -> replica.get("flags").equals("slave"))
                .count();
        return peers == 2 && replicas == 2 && sentinel.sentinelMaster(NAME).get("flags").equals("master");
    }

    void printLogs() throws IOException {
        for (Host host : hosts) for (Daemon daemon : host.daemons()) System.out.println(daemon.log());
    }
}
