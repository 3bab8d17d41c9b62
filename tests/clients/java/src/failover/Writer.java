package failover;

import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntSupplier;
import support.Support;

/** Adds items one after another on its own thread, and remembers those that WAIT confirmed. */
final class Writer {
    interface Filter {
        /** Adds the item, then waits for so many replicas, and returns how many have it. */
        long addAndWait(String item, int replicas);

        /** How many of the items are present. */
        long count(List<String> items);
    }

    final String name;
    final Filter filter;
    private final Queue<String> confirmed = new ConcurrentLinkedQueue<>();
    private final Thread thread;
    private volatile boolean stopping;
    private volatile RuntimeException lastFailure;

    Writer(String name, Filter filter, IntSupplier replicas) {
        this.name = name;
        this.filter = filter;
        thread = new Thread(() -> write(replicas), name);
        thread.setDaemon(true);
        thread.start();
    }

    private void write(IntSupplier replicas) {
        for (int id = 0; !stopping; id++) {
            int needed = replicas.getAsInt();
            try {
                if (filter.addAndWait("id" + id, needed) >= needed) confirmed.add("id" + id);
            } catch (RuntimeException unconfirmed) {
                lastFailure = unconfirmed;
                LockSupport.parkNanos(100_000_000);
            }
        }
    }

    List<String> confirmed() {
        return List.copyOf(confirmed);
    }

    void awaitMore(int count) throws InterruptedException {
        int goal = confirmed.size() + count;
        try {
            Support.await(name + " to have adds confirmed", () -> confirmed.size() >= goal);
        } catch (AssertionError timeout) {
            if (lastFailure != null) timeout.addSuppressed(lastFailure);
            throw timeout;
        }
    }

    void stop() throws InterruptedException {
        stopping = true;
        thread.join();
    }
}
