#include "server/base/huge_pages.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/base/list.h"

/* Linux has had these since 5.14 and 6.1. Without the second,
 * khugepaged joins the pages in time. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum { HUGE_PAGE = 2 << 20, SAMPLE_SIZE = 64 << 20, SMALLEST_PAGE = 4096, POLL_US = 50 * 1000 };

/* A block is UNUSED until enough of it has been touched. SEEDING gives every stretch of 2 MiB one
 * small page, since the kernel takes a huge fault only in a stretch that has none. Huge pages can
 * then be allowed, and JOINING makes them one by one. */
enum stage { UNUSED, SEEDING, JOINING, DONE };

struct watched {
    struct list link;
    char *block;
    size_t size, at;
    enum stage stage;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct list blocks = {&blocks, &blocks};
static size_t block_count;
static const struct watched *in_hand; /* The thread is working on it, without the lock. */
static bool started, has_thread;

/* Whether half of the stretches of 2 MiB have been written to. Adds fall evenly and loading
 * starts at the front, so the front tells for all of it. The page map marks a page that has been
 * written as the process's own, whereas mincore would count those that have only been read. */
static bool is_in_use(const struct watched *watched) {
    enum { OWN_PAGE_BIT = 56 };
    static uint64_t entries[SAMPLE_SIZE / SMALLEST_PAGE]; /* There is one thread at a time. */
    size_t size = watched->size < SAMPLE_SIZE ? watched->size : SAMPLE_SIZE, written = 0;
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (map < 0) return true;
    ssize_t got = pread(map, entries, size / page_size * sizeof *entries,
                        (off_t)((uintptr_t)watched->block / page_size * sizeof *entries));
    close(map);
    size_t pages = got > 0 ? (size_t)got / sizeof *entries : 0, stretch = HUGE_PAGE / page_size;
    for (size_t first = 0; first + stretch <= pages; first += stretch) {
        uint64_t all = 0;
        for (size_t page = first; page < first + stretch; page++) all |= entries[page];
        written += all >> OWN_PAGE_BIT & 1;
    }
    return 2 * written >= size / HUGE_PAGE;
}

static size_t first_boundary(const struct watched *watched) {
    return -(uintptr_t)watched->block % HUGE_PAGE;
}

static void advance(struct watched *watched) {
    if (watched->stage != UNUSED && watched->at + HUGE_PAGE <= watched->size) {
        if (watched->stage == SEEDING)
            madvise(watched->block + watched->at, 1, MADV_POPULATE_WRITE);
        else
            madvise(watched->block + watched->at, HUGE_PAGE, MADV_COLLAPSE);
        watched->at += HUGE_PAGE;
    } else if (watched->stage != UNUSED || is_in_use(watched)) {
        if (watched->stage == SEEDING) madvise(watched->block, watched->size, MADV_HUGEPAGE);
        watched->stage++;
        watched->at = first_boundary(watched);
    }
}

static void drop(struct watched *watched) {
    list_remove(&watched->link);
    block_count--;
    free(watched);
}

/* Works on the first block, which goes to the back only while it is unused. True if it was. */
static bool take_step(void) {
    struct watched *watched = CONTAINER_OF(blocks.next, struct watched, link);
    in_hand = watched;
    pthread_mutex_unlock(&lock);
    advance(watched); /* NOLINT(clang-analyzer-unix.Malloc): drop unlinks what it frees. */
    pthread_mutex_lock(&lock);
    in_hand = NULL;
    pthread_cond_broadcast(&changed);
    if (list_is_empty(&watched->link)) return false; /* huge_pages_forget is waiting to free it. */
    bool unused = watched->stage == UNUSED;
    if (unused) {
        list_remove(&watched->link);
        list_append(&blocks, &watched->link);
    } else if (watched->stage == DONE) {
        drop(watched);
    }
    return unused;
}

static void *work(void *unused) {
    pthread_mutex_lock(&lock);
    for (size_t idle_steps = 0; block_count > 0;) {
        if (idle_steps < block_count && !list_is_empty(&blocks)) {
            idle_steps += take_step();
            continue;
        }
        pthread_mutex_unlock(&lock);
        usleep(POLL_US);
        pthread_mutex_lock(&lock);
        idle_steps = 0;
    }
    has_thread = false;
    pthread_mutex_unlock(&lock);
    return unused;
}

static void begin(const struct watched *watched) {
    pthread_t thread;
    if (!has_thread && pthread_create(&thread, NULL, work, NULL) == 0)
        has_thread = pthread_detach(thread) == 0;
    if (has_thread) madvise(watched->block, watched->size, MADV_NOHUGEPAGE);
}

void huge_pages_watch(void *block, size_t size) {
    struct watched *watched = malloc(sizeof *watched);
    if (!watched) return;
    *watched = (struct watched){.block = block, .size = size};
    pthread_mutex_lock(&lock);
    list_append(&blocks, &watched->link);
    block_count++;
    if (started) begin(watched);
    pthread_mutex_unlock(&lock);
}

void huge_pages_forget(void *block) {
    pthread_mutex_lock(&lock);
    LIST_FOR_EACH(link, &blocks) {
        struct watched *watched = CONTAINER_OF(link, struct watched, link);
        if (watched->block != block) continue;
        list_remove(link);
        while (in_hand == watched) pthread_cond_wait(&changed, &lock);
        drop(watched);
        break;
    }
    pthread_mutex_unlock(&lock);
}

void huge_pages_start(void) {
    pthread_mutex_lock(&lock);
    started = true;
    LIST_FOR_EACH(link, &blocks) begin(CONTAINER_OF(link, struct watched, link));
    pthread_mutex_unlock(&lock);
}
