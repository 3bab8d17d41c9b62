package support;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.api.function.Executable;

public final class Support {
    public static final String HOST = "127.0.0.1";
    public static final Duration PATIENCE = Duration.ofSeconds(90);

    private Support() {}

    public static String fromRunner(String name) {
        return Objects.requireNonNull(System.getenv(name), name + " is set by tests/clients/run");
    }

    /**
     * A port below the kernel's ephemeral range. Within that range, any outgoing connection could
     * take the port while its server is down for a restart.
     */
    public static int freePort() throws IOException {
        while (true) {
            int port = ThreadLocalRandom.current().nextInt(10_000, 32_000);
            try (var probe = new ServerSocket(port, 1, InetAddress.getByName(HOST))) {
                return probe.getLocalPort();
            } catch (BindException taken) {
                continue;
            }
        }
    }

    /** An exception from the condition means "not yet", and is reported if time runs out. */
    public static void await(String what, Callable<Boolean> condition) throws InterruptedException {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        Exception last = null;
        while (System.nanoTime() < deadline) {
            try {
                if (condition.call()) return;
            } catch (IOException | RuntimeException notYet) {
                last = notYet;
            } catch (Exception unexpected) {
                throw new AssertionError(unexpected);
            }
            Thread.sleep(50);
        }
        throw new AssertionError("gave up waiting for " + what, last);
    }

    public static List<String> items(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(i -> prefix + i).toList();
    }

    public static void assertFails(String text, Executable call) {
        Throwable thrown = assertThrows(RuntimeException.class, call);
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
            if (cause.toString().contains(text)) return;
        }
        throw new AssertionError("expected a failure with '" + text + "'", thrown);
    }

    public static void assertBetween(long low, long high, long actual) {
        assertTrue(low <= actual && actual <= high, actual + " is not in " + low + ".." + high);
    }
}
