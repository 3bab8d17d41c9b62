/* A data folder in memory. It can fail any call, and say what a power cut would leave.
 * Safe from any thread. Its memory is its own, so memory_fail_after does not reach it. */
#pragma once

#include "persistence/disk.h"
#include "protocol/slice.h"

struct fake_disk;

struct fake_disk *fake_disk_create(void);
void fake_disk_destroy(struct fake_disk *fake);
struct disk *fake_disk_interface(struct fake_disk *fake);

/* After `successes` calls, the next `failures` give `error`. A failed write stores half of its
 * bytes first. A failed sync drops for good what it should have made durable, as Linux does. */
void fake_disk_fail(struct fake_disk *fake, long successes, long failures, int error);
/* Ends the failures, and returns how many there were. */
long fake_disk_heal(struct fake_disk *fake);
/* Whether a failed sync has ever dropped bytes. */
bool fake_disk_dropped_bytes(struct fake_disk *fake);

/* While held, syncs and write-backs wait. */
void fake_disk_hold_syncs(struct fake_disk *fake, bool hold);

struct disk_counts {
    long writes, syncs, waiting_syncs, open_files, files;
    uint64_t bytes_written;
};
struct disk_counts fake_disk_counts(struct fake_disk *fake);

enum crash {
    CRASH_KILL,          /* Everything that was written stays. */
    CRASH_POWER_ALL,     /* Everything that was not synced goes. */
    CRASH_POWER_SOME,    /* Each name may revert, and each file is cut short or ends in zeros. */
    CRASH_POWER_SECTORS, /* Each name may revert, and so may each sector that was not synced. */
    CRASH_KINDS,
};

/* A new disk, with what the crash would leave if it came now. */
struct fake_disk *fake_disk_crash(struct fake_disk *fake, enum crash crash, uint64_t seed);
/* `watch` is called before each call that changes anything, on the caller's thread and one at a
 * time. It may use fake_disk_crash. NULL ends that. */
void fake_disk_watch(struct fake_disk *fake, void (*watch)(void *context), void *context);

/* For a disk at rest. `data` is NULL if there is no such file. */
struct slice fake_disk_get(struct fake_disk *fake, const char *name);
void fake_disk_put(struct fake_disk *fake, const char *name, struct slice bytes);
