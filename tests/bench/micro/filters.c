/* bloomery-microbench: CPU time for each item in filters/, beside the cost of one cache miss when
 * misses overlap. Items are 16 bytes, made afresh for each call, and adds write their effects. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "filters/hash.h"
#include "filters/support/prefetch.h"

enum { MILLION = 1000000, BATCH = 100, LINE = 64, ROUNDS = 5, ROUND_ITEMS = 400000 };

struct scenario {
    const char *name;
    enum filter_kind kind;
    enum filter_layout layout;
    uint64_t capacity;
    double error_rate;
    uint64_t items;  /* In each filter before the timing starts. */
    size_t per_call; /* Up to BATCH. */
    size_t filters;  /* Calls go to these at random. */
    uint64_t window_ms;
};

static const struct scenario scenarios[] = {
    {"bloom 100M at 1%, 1M in", FILTER_BLOOM, FILTER_NATIVE, 100 * MILLION, 0.01, MILLION, BATCH, 1,
     0},
    {"bloom 100M, one item a call", FILTER_BLOOM, FILTER_NATIVE, 100 * MILLION, 0.01, MILLION, 1, 1,
     0},
    {"bloom 100M at 0.1%, 1M in", FILTER_BLOOM, FILTER_NATIVE, 100 * MILLION, 0.001, MILLION, BATCH,
     1, 0},
    {"bloom in cache", FILTER_BLOOM, FILTER_NATIVE, 3 * MILLION, 0.01, 100000, BATCH, 1, 0},
    {"bloom in cache, one item a call", FILTER_BLOOM, FILTER_NATIVE, 3 * MILLION, 0.01, 100000, 1,
     1, 0},
    {"bloom grown from 100 to 10M", FILTER_BLOOM, FILTER_NATIVE, 100, 0.01, 10 * MILLION, BATCH, 1,
     0},
    {"bloom grown, one item a call", FILTER_BLOOM, FILTER_NATIVE, 100, 0.01, 10 * MILLION, 1, 1, 0},
    {"bloom, a million small filters", FILTER_BLOOM, FILTER_NATIVE, 100, 0.001, 10, 1, MILLION, 0},
    {"window of 10M at 1%", FILTER_BLOOM, FILTER_NATIVE, 10 * MILLION, 0.01, 10 * MILLION, BATCH, 1,
     60000},
    {"counting 100M at 1%", FILTER_COUNTING, FILTER_NATIVE, 100 * MILLION, 0.01, MILLION, BATCH, 1,
     0},
    {"cuckoo 100M at 0.1%", FILTER_CUCKOO, FILTER_NATIVE, 100 * MILLION, 0.001, MILLION, BATCH, 1,
     0},
    {"redisbloom bloom 100M at 1%", FILTER_BLOOM, FILTER_REDISBLOOM, 100 * MILLION, 0.01, MILLION,
     BATCH, 1, 0},
    {"redisbloom cuckoo 100M", FILTER_CUCKOO, FILTER_REDISBLOOM, 100 * MILLION, 0.01, MILLION,
     BATCH, 1, 0},
};

enum operation { FIND_PRESENT, FIND_ABSENT, ADD_NEW };

struct bench {
    struct filter_journal journal;
    uint8_t effect[4096];
    const struct scenario *scenario;
    struct filter **filters;
    uint64_t random, next_new;
};

static void fail(const char *why) {
    fprintf(stderr, "bloomery-microbench: %s\n", why);
    exit(1);
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static uint64_t random_below(uint64_t *state, uint64_t range) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return hash_to_range(*state, range);
}

static uint8_t *reserve(struct filter_journal *journal, size_t most) {
    struct bench *bench = (struct bench *)journal;
    return most <= sizeof bench->effect ? bench->effect : NULL;
}

static void commit(struct filter_journal *journal, size_t size, size_t changes) {
    (void)journal, (void)size, (void)changes;
}

/* Runs one call on the items numbered from `first`, and checks its answers. */
static void call(struct bench *bench, struct filter *filter, enum operation operation,
                 uint64_t first, size_t count) {
    uint64_t texts[BATCH][2];
    struct filter_item items[BATCH];
    uint8_t answers[BATCH];
    for (size_t i = 0; i < count; i++) {
        texts[i][0] = first + i;
        texts[i][1] = operation == FIND_ABSENT;
        items[i] = (struct filter_item){(const char *)texts[i], sizeof texts[i]};
    }
    if (operation == ADD_NEW)
        filter_insert(filter, items, count, false, answers, &bench->journal);
    else
        filter_lookup(filter, FILTER_NO_TIME, items, count, answers);
    if (operation == FIND_PRESENT && memchr(answers, 0, count)) fail("an item was lost");
    if (operation == ADD_NEW && answers[count - 1] > FILTER_ITEM_ADDED) fail("an add was refused");
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *times) {
    qsort(times, ROUNDS, sizeof *times, compare_times);
    return times[ROUNDS / 2];
}

static double time_operation(struct bench *bench, enum operation operation) {
    const struct scenario *scenario = bench->scenario;
    double times[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = cpu_ns();
        for (size_t done = 0; done < ROUND_ITEMS; done += scenario->per_call) {
            struct filter *filter = bench->filters[random_below(&bench->random, scenario->filters)];
            uint64_t first =
                operation == FIND_PRESENT
                    ? random_below(&bench->random, scenario->items - scenario->per_call)
                    : (bench->next_new += scenario->per_call);
            call(bench, filter, operation, first, scenario->per_call);
        }
        times[round] = (cpu_ns() - start) / ROUND_ITEMS;
    }
    return median(times);
}

static struct filter *make_filled(struct bench *bench, struct filter_mem *mem) {
    const struct scenario *scenario = bench->scenario;
    struct filter_params params = {.kind = scenario->kind,
                                   .layout = scenario->layout,
                                   .capacity = scenario->capacity,
                                   .error_rate = scenario->error_rate,
                                   .expansion = 2,
                                   .bucket_size = 2,
                                   .max_iterations = 20,
                                   .window_ms = scenario->window_ms};
    struct filter *filter;
    if (filter_create(&params, mem, &filter) != FILTER_OK) fail("a filter could not be made");
    for (uint64_t done = 0; done < scenario->items; done += BATCH) {
        int64_t now_ms = (int64_t)(scenario->window_ms * done / scenario->items);
        filter_date_inserts(filter, (struct filter_time){1, now_ms}, NULL);
        uint64_t left = scenario->items - done;
        call(bench, filter, ADD_NEW, done, left < BATCH ? left : BATCH);
    }
    return filter;
}

static void run(const struct scenario *scenario, struct filter_mem *mem) {
    struct bench bench = {.journal = {reserve, commit},
                          .scenario = scenario,
                          .filters = calloc(scenario->filters, sizeof *bench.filters),
                          .next_new = scenario->items};
    if (!bench.filters) fail("out of memory");
    for (size_t i = 0; i < scenario->filters; i++) bench.filters[i] = make_filled(&bench, mem);
    printf("%-34s", scenario->name);
    for (enum operation operation = FIND_PRESENT; operation <= ADD_NEW; operation++)
        printf(" %8.1f", time_operation(&bench, operation));
    printf("\n");
    for (size_t i = 0; i < scenario->filters; i++) filter_destroy(bench.filters[i]);
    free(bench.filters);
}

/* Random lines of an array as large as the first scenario's filter, fetched a batch at a time. */
static double time_overlapped_miss(struct filter_mem *mem) {
    size_t size = (size_t)128 << 20;
    uint8_t *array = mem->allocate(mem, size);
    if (!array) fail("out of memory");
    memset(array, 1, size);
    double times[ROUNDS];
    uint64_t random = 0, sum = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = cpu_ns();
        for (size_t done = 0; done < ROUND_ITEMS; done += BATCH) {
            const uint8_t *lines[BATCH];
            for (size_t i = 0; i < BATCH; i++) {
                lines[i] = array + random_below(&random, size / LINE) * LINE;
                prefetch_line(lines[i]);
            }
            for (size_t i = 0; i < BATCH; i++) sum += *lines[i];
        }
        times[round] = (cpu_ns() - start) / ROUND_ITEMS;
    }
    mem->release(mem, array, size);
    if (sum != ROUNDS * ROUND_ITEMS) fail("the array was misread");
    return median(times);
}

int main(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        puts("usage: bloomery-microbench [TEXT]\nRuns the rows whose names contain TEXT, or all.");
        return argc == 2 && strcmp(argv[1], "--help") == 0 ? 0 : 2;
    }
    struct filter_mem mem = filter_system_mem();
    printf("One overlapped cache miss in 128 MiB: %.1f ns\n\n", time_overlapped_miss(&mem));
    printf("%-34s %8s %8s %8s\n", "ns an item", "present", "absent", "add");
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (argc == 1 || strstr(scenarios[i].name, argv[1])) run(&scenarios[i], &mem);
    return 0;
}
