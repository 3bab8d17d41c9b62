package failover;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import support.Support;

/**
 * Threads that add numbered items and look up those that were acknowledged. An exception is no
 * answer, and the call is made again later. An answer that lacks an item is a false "absent".
 */
final class Load {
    private static final long PACE_NS = 10_000_000;
    private static final long BACK_OFF_NS = 50_000_000;
    private static final int NEWEST = 8;
    private static final int OLDER = 8;

    /** Answers how many of the items are present. */
    interface Lookup extends ToLongFunction<List<String>> {}

    /** One thread. `done` counts its calls that succeeded. */
    final class Worker {
        final String name;
        final AtomicInteger done = new AtomicInteger();
        private final Thread thread;
        private volatile RuntimeException lastFailure;

        private Worker(String name, Consumer<Worker> call) {
            this.name = name;
            thread = new Thread(() -> repeat(call), name);
            thread.setDaemon(true);
        }

        private void repeat(Consumer<Worker> call) {
            while (!stopping) {
                try {
                    call.accept(this);
                    done.incrementAndGet();
                    LockSupport.parkNanos(PACE_NS);
                } catch (RuntimeException noAnswer) {
                    lastFailure = noAnswer;
                    LockSupport.parkNanos(BACK_OFF_NS);
                }
            }
        }
    }

    final List<Worker> writers = new ArrayList<>();
    final List<Worker> readers = new ArrayList<>();
    private final Queue<String> falseAbsents = new ConcurrentLinkedQueue<>();
    private volatile boolean stopping;

    /** A writer adds items 0, 1, 2 and so on, and repeats each until it is acknowledged. */
    Worker write(String name, Consumer<String> add) {
        return start(writers, new Worker(name, self -> add.accept(item(self.done.get()))));
    }

    Worker read(String name, Worker writer, Lookup lookup, long seed) {
        var dice = new Random(seed);
        return start(readers, new Worker(name, self -> {
            int known = writer.done.get();
            if (known == 0) throw new IllegalStateException("nothing has been added yet");
            var numbers = IntStream.concat(IntStream.range(Math.max(0, known - NEWEST), known), dice.ints(OLDER, 0, known));
            expect(name, lookup, numbers);
        }));
    }

    /** Asks for everything that a writer has had acknowledged. */
    void readAll(String name, Worker writer, Lookup lookup) throws InterruptedException {
        int known = writer.done.get();
        for (int first = 0; first < known; first += 500) {
            int from = first;
            Support.await(name + " to answer", () -> {
                expect(name, lookup, IntStream.range(from, Math.min(known, from + 500)));
                return true;
            });
        }
        assertNothingWasAbsent();
    }

    private void expect(String name, Lookup lookup, IntStream numbers) {
        var items = numbers.distinct().mapToObj(Load::item).toList();
        long lacking = items.size() - lookup.applyAsLong(items);
        if (lacking != 0) falseAbsents.add(name + " called " + lacking + " of " + items.size() + " absent");
    }

    /** Waits until each of the workers has succeeded so many more times. */
    void awaitProgress(List<Worker> workers, int calls) throws InterruptedException {
        var goals = workers.stream().map(worker -> worker.done.get() + calls).toList();
        for (int i = 0; i < workers.size(); i++) {
            Worker worker = workers.get(i);
            int goal = goals.get(i);
            Support.await(worker.name + " to be served", () -> {
                assertNothingWasAbsent();
                if (worker.done.get() >= goal) return true;
                if (worker.lastFailure != null) throw worker.lastFailure; // Reported if time runs out.
                return false;
            });
        }
    }

    void assertNothingWasAbsent() {
        assertEquals(List.of(), falseAbsents.stream().limit(10).toList());
    }

    void stop() throws InterruptedException {
        stopping = true;
        for (Worker worker : writers) worker.thread.join();
        for (Worker worker : readers) worker.thread.join();
    }

    static int total(List<Worker> workers) {
        return workers.stream().mapToInt(worker -> worker.done.get()).sum();
    }

    private static Worker start(List<Worker> group, Worker worker) {
        group.add(worker);
        worker.thread.start();
        return worker;
    }

    private static String item(int number) {
        return "id" + number;
    }
}
