package support;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static support.Support.HOST;
import static support.Support.PATIENCE;
import static support.Support.fromRunner;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** One server process on loopback. Its port, folder and settings file outlive restarts. */
public final class Server implements AutoCloseable {
    public final int port;
    private final String program;
    private final Path home;
    private Process process;

    private Server(String program, List<String> settings) throws Exception {
        this.program = program;
        port = Support.freePort();
        home = Files.createTempDirectory("bloomery-test-");
        Path data = Files.createDirectory(home.resolve("data"));
        var lines = new ArrayList<>(List.of("bind " + HOST, "port " + port, "dir \"" + data + '"'));
        lines.addAll(settings);
        Files.write(home.resolve("server.conf"), lines);
        start();
    }

    /** The server under test, with these lines in its settings file. */
    public static Server with(String... settings) throws Exception {
        var lines = new ArrayList<>(fromRunner("CLIENTS_SETTINGS").lines().toList());
        lines.addAll(List.of(settings));
        return new Server(fromRunner("CLIENTS_SERVER"), lines);
    }

    public String address() {
        return "redis://" + HOST + ":" + port;
    }

    public void start() throws Exception {
        process = new ProcessBuilder(program, home.resolve("server.conf").toString())
                .redirectErrorStream(true)
                .redirectOutput(ProcessBuilder.Redirect.appendTo(home.resolve("output").toFile()))
                .start();
        Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
        Support.await("the server to start", this::isServing);
    }

    private boolean isServing() throws IOException {
        assertTrue(process.isAlive(), () -> "the server exited:\n" + log());
        return !ask("PING").startsWith("-LOADING");
    }

    /** Sends an inline command, bypassing the library under test, and returns the first line. */
    public String ask(String command) throws IOException {
        try (var socket = new Socket(HOST, port)) {
            socket.setSoTimeout((int) PATIENCE.toMillis());
            socket.getOutputStream().write((command + "\r\n").getBytes(ISO_8859_1));
            var input = new InputStreamReader(socket.getInputStream(), ISO_8859_1);
            return Objects.requireNonNull(new BufferedReader(input).readLine(), "no reply");
        }
    }

    /** A clean stop. It also fails on a crash, and on anything that a sanitizer found. */
    public void stop() throws InterruptedException {
        process.destroy();
        assertTrue(process.waitFor(PATIENCE.toSeconds(), TimeUnit.SECONDS), this::log);
        assertEquals(0, process.exitValue(), this::log);
        process = null;
    }

    public void kill() throws InterruptedException {
        process.destroyForcibly().waitFor();
        process = null;
    }

    public String log() {
        try {
            return Files.readString(home.resolve("output"), ISO_8859_1);
        } catch (IOException failure) {
            return failure.toString();
        }
    }

    @Override
    public void close() throws Exception {
        try {
            if (process != null) stop();
        } finally {
            if (process != null) kill();
            try (var paths = Files.walk(home)) {
                for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) Files.delete(path);
            }
        }
    }
}
