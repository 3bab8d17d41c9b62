/* persistence/disk.h: every file call on a data folder, so that tests can fail each one.
 *
 * Calls return 0 or an errno value, may block, and are safe from any thread. Names are relative
 * to the folder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

enum disk_mode {
    DISK_READ,
    DISK_WRITE,  /* An existing file. */
    DISK_CREATE, /* A new or emptied file. */
};

enum { DISK_NO_FILE = -1, DISK_MAX_PARTS = 2 };

typedef void disk_visitor(void *context, const char *name);

struct disk {
    /* A failure leaves *file as DISK_NO_FILE. A real disk's files are descriptors. */
    int (*open)(struct disk *disk, const char *name, enum disk_mode mode, int *file);
    void (*close)(struct disk *disk, int file);
    int (*size)(struct disk *disk, int file, uint64_t *size);
    /* These two may do less than asked. Only the end of the file reads nothing. */
    int (*read)(struct disk *disk, int file, uint64_t offset, void *bytes, size_t size,
                size_t *done);
    int (*write)(struct disk *disk, int file, uint64_t offset, const struct iovec *parts, int count,
                 size_t *done);
    int (*truncate)(struct disk *disk, int file, uint64_t size);
    /* After a failure, nothing written since the last success can be trusted to reach the disk,
     * even if a later call succeeds. */
    int (*sync)(struct disk *disk, int file);
    /* Starts writing a range out, and waits for what lies well before it. Promises nothing. */
    int (*write_back)(struct disk *disk, int file, uint64_t offset, uint64_t size);

    /* A power cut can undo these, and the creation of a file, until sync_folder succeeds. */
    int (*rename)(struct disk *disk, const char *from, const char *to);
    int (*remove)(struct disk *disk, const char *name);
    int (*sync_folder)(struct disk *disk);
    /* `visit` may remove the file that it is shown. */
    int (*list)(struct disk *disk, disk_visitor *visit, void *context);

    void (*destroy)(struct disk *disk);
};

enum disk_access {
    DISK_OWN,    /* Creates the folder if it is missing, and shares it with nobody. */
    DISK_FILL,   /* The same, for a folder that no server knows yet, so it gets no lock file. */
    DISK_INSPECT /* Shares it with other inspectors only. */
};

#define DISK_LOCK_NAME "bloomery.lock"

/* A real folder, locked until `destroy`. EWOULDBLOCK: another process has it. */
int disk_open_folder(const char *path, enum disk_access access, struct disk **out);

/* Copies to `rest` what follows the first `skip` bytes, and returns how many parts that is. */
int disk_parts_after(const struct iovec *parts, int count, size_t skip, struct iovec *rest);
/* Writes everything, or fails with *done saying how much was written. `done` may be NULL. */
int disk_write_all(struct disk *disk, int file, uint64_t offset, const struct iovec *parts,
                   int count, size_t *done);
/* Reads less than `size` only at the end of the file. */
int disk_read_all(struct disk *disk, int file, uint64_t offset, void *bytes, size_t size,
                  size_t *done);
/* Accepts DISK_NO_FILE, and leaves it in *file. */
void disk_close(struct disk *disk, int *file);
