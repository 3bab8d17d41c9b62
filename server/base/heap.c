#include "server/base/heap.h"

#ifdef BLOOMERY_JEMALLOC

#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { MOST_EMPTY_BYTES = 8 << 20 };

/* One arena keeps measuring cheap, and nearly all allocation is on one thread anyway. Huge pages
 * would stay resident under holes. And empty pages go back only by heap_purge, because jemalloc
 * would return them on whichever thread is allocating. */
const char *malloc_conf = "narenas:1,thp:never,dirty_decay_ms:-1";

static size_t read_size(const char *name) {
    size_t value = 0, size = sizeof value;
    mallctl(name, &value, &size, NULL, 0);
    return value;
}

size_t heap_measure(void) {
    uint64_t epoch = 1;
    mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    if (read_size("stats.arenas.0.pdirty") * read_size("arenas.page") > MOST_EMPTY_BYTES)
        heap_purge();
    return read_size("stats.active") + read_size("stats.metadata");
}

static size_t read_of_bin(const char *prefix, unsigned bin, const char *field) {
    char name[64];
    snprintf(name, sizeof name, "%s.%u.%s", prefix, bin, field);
    return read_size(name);
}

/* Small blocks of one size share slabs, which make up a bin. Larger blocks leave no holes. */
size_t heap_holes(size_t size) {
    size_t rounded = nallocx(size ? size : 1, 0), bin_size;
    unsigned bin = 0;
    while ((bin_size = read_of_bin("arenas.bin", bin, "size")) > 0 && bin_size < rounded) bin++;
    return read_of_bin("stats.arenas.0.bins", bin, "curslabs") *
               read_of_bin("arenas.bin", bin, "slab_size") -
           read_of_bin("stats.arenas.0.bins", bin, "curregs") * bin_size;
}

static atomic_bool is_purging;

static void *purge(void *unused) {
    mallctl("arena.0.purge", NULL, NULL, NULL, 0);
    is_purging = false;
    return unused;
}

/* The last few blocks of a flush can empty hundreds of megabytes at once, hence the thread. */
void heap_purge(void) {
    pthread_t thread;
    if (read_size("stats.arenas.0.pdirty") == 0 || atomic_exchange(&is_purging, true)) return;
    if (pthread_create(&thread, NULL, purge, NULL) == 0)
        pthread_detach(thread);
    else
        is_purging = false;
}

#else

size_t heap_measure(void) {
    return 0;
}

size_t heap_holes(size_t size) {
    (void)size;
    return 0;
}

void heap_purge(void) {
}

#endif
