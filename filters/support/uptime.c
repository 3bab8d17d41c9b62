#include "filters/support/uptime.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static bool absorb_file(uint64_t *hash, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) return false;
    char text[256];
    size_t size = fread(text, 1, sizeof text, file);
    fclose(file);
    *hash = XXH3_64bits_withSeed(text, size, *hash);
    return size > 0;
}

/* A time namespace shifts the uptime, so it makes another clock. Where the boot cannot be told,
 * the name is one that no other process shares. */
static uint64_t name_the_clock(void) {
    uint64_t name = 0;
    absorb_file(&name, "/proc/self/timens_offsets");
    if (!absorb_file(&name, "/proc/sys/kernel/random/boot_id")) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        name = XXH3_64bits_withSeed(&now, sizeof now, (uint64_t)getpid());
    }
    return name | 1;
}

struct filter_time filter_uptime(void) {
    static _Atomic uint64_t name;
    uint64_t unnamed = 0;
    if (!name) atomic_compare_exchange_strong(&name, &unnamed, name_the_clock());
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (struct filter_time){name, (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000};
}
