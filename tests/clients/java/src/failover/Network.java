package failover;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;

/**
 * A switch, with one network namespace on it for each host. The clients run in this process's own
 * namespace, which holds the switch. No namespace has a name, so each ends with its processes.
 */
final class Network {
    private static final String SUBNET = "10.0.0.";
    private static final String NOBODY = "02:00:00:00:00:ff";

    /** One end of the network. `enter` is the start of a command that runs there. */
    record Place(String address, String device, List<String> enter) {
        List<String> command(String... words) {
            return Stream.concat(enter.stream(), Stream.of(words)).toList();
        }

        private void ip(String arguments) throws IOException, InterruptedException {
            var process = new ProcessBuilder(command(("ip " + arguments).split(" ")))
                    .redirectErrorStream(true)
                    .start();
            String said = new String(process.getInputStream().readAllBytes(), UTF_8);
            assertEquals(0, process.waitFor(), "ip " + arguments + ": " + said);
        }

        private void bringUp() throws IOException, InterruptedException {
            ip("link set lo up");
            ip("address add " + address + "/24 dev " + device);
            ip("link set " + device + " up");
        }
    }

    final Place clients = new Place(SUBNET + 100, "switch", List.of());

    Network() throws IOException, InterruptedException {
        // Without an address of its own, a bridge borrows a port's, and changes it as ports come.
        clients.ip("link add name switch address 02:00:00:00:00:01 type bridge");
        clients.bringUp();
    }

    Place addHost(int number) throws IOException, InterruptedException {
        var holder = new ProcessBuilder("unshare", "--net", "sh", "-c", "echo; exec sleep infinity").start();
        assertEquals('\n', holder.getInputStream().read(), "no namespace was made");
        var host = new Place(SUBNET + number, "eth0", List.of("nsenter", "--net", "--target", "" + holder.pid()));
        clients.ip("link add name port%d type veth peer name eth0 netns %d".formatted(number, holder.pid()));
        clients.ip("link set port%d master switch up".formatted(number));
        host.bringUp();
        return host;
    }

    /** Packets vanish in both directions, and neither side is told, as when a cable is pulled. */
    static void cut(Place one, Place other) throws IOException, InterruptedException {
        one.ip("neighbour replace %s lladdr %s dev %s nud permanent".formatted(other.address, NOBODY, one.device));
        other.ip("neighbour replace %s lladdr %s dev %s nud permanent".formatted(one.address, NOBODY, other.device));
    }

    static void mend(Place one, Place other) throws IOException, InterruptedException {
        one.ip("neighbour delete %s dev %s".formatted(other.address, one.device));
        other.ip("neighbour delete %s dev %s".formatted(one.address, other.device));
    }
}
