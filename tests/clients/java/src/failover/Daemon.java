package failover;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Jedis;

/** A server or a Sentinel on one host. Its folder and its settings file outlive restarts. */
final class Daemon {
    final HostAndPort address;
    private final List<String> command;
    private final Path home;
    private Process process;

    Daemon(Network.Place place, String program, int port, Path folder, List<String> settings) throws IOException {
        address = new HostAndPort(place.address(), port);
        home = Files.createDirectory(folder.resolve(place.address() + "-" + port));
        Path data = Files.createDirectory(home.resolve("data"));
        var lines = new ArrayList<>(List.of("bind " + place.address(), "port " + port, "dir \"" + data + '"'));
        lines.add("protected-mode no");
        lines.addAll(settings);
        command = place.command(program, Files.write(home.resolve("settings.conf"), lines).toString());
    }

    void start() throws IOException {
        process = new ProcessBuilder(command)
                .redirectErrorStream(true)
                .redirectOutput(ProcessBuilder.Redirect.appendTo(home.resolve("output").toFile()))
                .start();
    }

    void kill() throws InterruptedException {
        assertRunning();
        process.destroyForcibly().waitFor();
    }

    void signal(String name) throws IOException, InterruptedException {
        assertEquals(0, new ProcessBuilder("kill", "-" + name, "" + process.pid()).start().waitFor());
    }

    void assertRunning() {
        assertTrue(process.isAlive(), address + " has exited");
    }

    <T> T ask(Function<Jedis, T> question) {
        try (var jedis = new Jedis(address.getHost(), address.getPort(), 10_000)) {
            return question.apply(jedis);
        }
    }

    String log() throws IOException {
        Path output = home.resolve("output");
        return "--- " + address + "\n" + (Files.exists(output) ? Files.readString(output, ISO_8859_1) : "");
    }
}
