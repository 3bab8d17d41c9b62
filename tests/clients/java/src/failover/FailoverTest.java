package failover;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import support.Support;

/**
 * Runs the drill in a JVM with network and process namespaces of its own. The machine's network is
 * never touched, and however that JVM ends, the kernel removes all that it has started.
 */
class FailoverTest {
    @Test
    void noAddIsLostOrCalledAbsentWhenAHostFails(@TempDir Path folder) throws Exception {
        var command = new ArrayList<>(List.of(Support.fromRunner("CLIENTS_ISOLATE").split(" ")));
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), Drill.class.getName()));
        command.addAll(List.of(Support.fromRunner("CLIENTS_SERVER"), folder.toString()));
        Process drill = new ProcessBuilder(command).redirectErrorStream(true).start();
        try (var output = drill.inputReader(UTF_8)) {
            output.lines().forEach(System.out::println);
            assertEquals(0, drill.waitFor(), "the drill failed, as its output says");
        } finally {
            drill.destroyForcibly();
        }
    }
}
