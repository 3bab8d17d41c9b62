#include "persistence/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY /* musl lacks it. */
#define TEMP_FAILURE_RETRY(call)                                                                   \
    __extension__({                                                                                \
        long result_;                                                                              \
        do result_ = (call);                                                                       \
        while (result_ < 0 && errno == EINTR);                                                     \
        result_;                                                                                   \
    })
#endif

enum { FILE_PERMISSIONS = 0640, FOLDER_PERMISSIONS = 0750 };
enum { WRITE_BACK_IN_FLIGHT = 8 << 20 }; /* Enough to keep a disk busy. */

struct real_disk {
    struct disk disk;
    int folder;
    int lock; /* -1 if there is no lock file. */
};

static int folder_of(struct disk *disk) {
    return ((struct real_disk *)disk)->folder;
}

static int status_of(long result) {
    return result < 0 ? errno : 0;
}

static int real_open(struct disk *disk, const char *name, enum disk_mode mode, int *file) {
    static const int flags[] = {
        [DISK_READ] = O_RDONLY, [DISK_WRITE] = O_RDWR, [DISK_CREATE] = O_RDWR | O_CREAT | O_TRUNC};
    *file = openat(folder_of(disk), name, flags[mode] | O_CLOEXEC, FILE_PERMISSIONS);
    return status_of(*file);
}

static void real_close(struct disk *disk, int file) {
    (void)disk;
    close(file);
}

static int real_size(struct disk *disk, int file, uint64_t *size) {
    (void)disk;
    struct stat facts;
    if (fstat(file, &facts) < 0) return errno;
    *size = (uint64_t)facts.st_size;
    return 0;
}

static int real_read(struct disk *disk, int file, uint64_t offset, void *bytes, size_t size,
                     size_t *done) {
    (void)disk;
    ssize_t result = TEMP_FAILURE_RETRY(pread(file, bytes, size, (off_t)offset));
    *done = result < 0 ? 0 : (size_t)result;
    return status_of(result);
}

static int real_write(struct disk *disk, int file, uint64_t offset, const struct iovec *parts,
                      int count, size_t *done) {
    (void)disk;
    ssize_t result = TEMP_FAILURE_RETRY(pwritev(file, parts, count, (off_t)offset));
    *done = result < 0 ? 0 : (size_t)result;
    return status_of(result);
}

static int real_truncate(struct disk *disk, int file, uint64_t size) {
    (void)disk;
    return status_of(TEMP_FAILURE_RETRY(ftruncate(file, (off_t)size)));
}

static int real_sync(struct disk *disk, int file) {
    (void)disk;
    return status_of(TEMP_FAILURE_RETRY(fdatasync(file)));
}

static int real_write_back(struct disk *disk, int file, uint64_t offset, uint64_t size) {
    (void)disk;
    int status =
        status_of(sync_file_range(file, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE));
    off_t due = (off_t)offset - WRITE_BACK_IN_FLIGHT;
    if (status == 0 && due > 0)
        status = status_of(sync_file_range(file, 0, due, SYNC_FILE_RANGE_WAIT_BEFORE));
    /* Sandboxes may lack the call. A real error must be passed on: `sync` would not repeat it. */
    return status == EIO || status == ENOSPC || status == EDQUOT ? status : 0;
}

static int real_rename(struct disk *disk, const char *from, const char *to) {
    return status_of(renameat(folder_of(disk), from, folder_of(disk), to));
}

static int real_remove(struct disk *disk, const char *name) {
    return status_of(unlinkat(folder_of(disk), name, 0));
}

static int sync_directory(int directory) {
    int status = status_of(TEMP_FAILURE_RETRY(fsync(directory)));
    return status == EINVAL ? 0 : status; /* Some file systems have no such thing. */
}

static int real_sync_folder(struct disk *disk) {
    return sync_directory(folder_of(disk));
}

static int open_directory(int from, const char *path) {
    return openat(from, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int real_list(struct disk *disk, disk_visitor *visit, void *context) {
    int folder = open_directory(folder_of(disk), ".");
    if (folder < 0) return errno;
    DIR *listing = fdopendir(folder);
    if (!listing) {
        close(folder);
        return ENOMEM;
    }
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(listing))) visit(context, entry->d_name);
    int status = errno;
    closedir(listing);
    return status;
}

static void real_destroy(struct disk *disk) {
    int lock = ((struct real_disk *)disk)->lock;
    if (lock >= 0) close(lock);
    close(folder_of(disk));
    free(disk);
}

/* Syncs the parent too, or a power cut could take the new folder with all that is in it. */
static int make_directory(const char *path) {
    if (mkdir(path, FOLDER_PERMISSIONS) < 0) return errno == EEXIST ? 0 : errno;
    int made = open_directory(AT_FDCWD, path);
    if (made < 0) return errno;
    int parent = open_directory(made, "..");
    int status = parent < 0 ? 0 : sync_directory(parent);
    if (parent >= 0) close(parent);
    close(made);
    return status;
}

static int make_directories(const char *path) {
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof prefix) return ENAMETOOLONG;
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0') continue;
        memcpy(prefix, path, end);
        prefix[end] = '\0';
        int status = make_directory(prefix);
        if (status != 0) return status;
    }
    return 0;
}

/* Only a lock on a file reaches other hosts over NFS. The folder is locked too, because earlier
 * releases look there, and because that lock holds even if somebody deletes the file. The file is
 * empty and stays, so there is nothing in it to go stale. */
static int take_locks(int folder, enum disk_access access, int *lock) {
    int operation = (access == DISK_INSPECT ? LOCK_SH : LOCK_EX) | LOCK_NB;
    if (flock(folder, operation) < 0) return errno;
    int flags = access == DISK_INSPECT ? O_RDONLY : access == DISK_OWN ? O_RDWR | O_CREAT : O_RDWR;
    *lock = openat(folder, DISK_LOCK_NAME, flags | O_CLOEXEC, FILE_PERMISSIONS);
    if (*lock >= 0) return status_of(flock(*lock, operation));
    /* Whoever cannot write to the folder cannot harm its owner either. */
    int status = errno;
    return status == ENOENT || faccessat(folder, ".", W_OK, AT_EACCESS) < 0 ? 0 : status;
}

int disk_open_folder(const char *path, enum disk_access access, struct disk **out) {
    *out = NULL;
    int folder = open_directory(AT_FDCWD, path);
    if (folder < 0 && errno == ENOENT && access != DISK_INSPECT) {
        int status = make_directories(path);
        if (status != 0) return status;
        folder = open_directory(AT_FDCWD, path);
    }
    if (folder < 0) return errno;
    int lock = -1;
    int status = take_locks(folder, access, &lock);
    struct real_disk *real = status == 0 ? malloc(sizeof *real) : NULL;
    if (!real) {
        if (lock >= 0) close(lock);
        close(folder);
        return status != 0 ? status : ENOMEM;
    }
    real->folder = folder;
    real->lock = lock;
    real->disk = (struct disk){.open = real_open,
                               .close = real_close,
                               .size = real_size,
                               .read = real_read,
                               .write = real_write,
                               .truncate = real_truncate,
                               .sync = real_sync,
                               .write_back = real_write_back,
                               .rename = real_rename,
                               .remove = real_remove,
                               .sync_folder = real_sync_folder,
                               .list = real_list,
                               .destroy = real_destroy};
    *out = &real->disk;
    return 0;
}

int disk_parts_after(const struct iovec *parts, int count, size_t skip, struct iovec *rest) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        size_t gone = skip < parts[i].iov_len ? skip : parts[i].iov_len;
        skip -= gone;
        if (gone < parts[i].iov_len)
            rest[kept++] =
                (struct iovec){(char *)parts[i].iov_base + gone, parts[i].iov_len - gone};
    }
    return kept;
}

int disk_write_all(struct disk *disk, int file, uint64_t offset, const struct iovec *parts,
                   int count, size_t *done) {
    struct iovec rest[DISK_MAX_PARTS];
    size_t total = 0;
    int status = 0, left;
    while (status == 0 && (left = disk_parts_after(parts, count, total, rest)) > 0) {
        size_t step = 0;
        status = disk->write(disk, file, offset + total, rest, left, &step);
        if (status == 0 && step == 0) status = ENOSPC;
        total += step;
    }
    if (done) *done = total;
    return status;
}

int disk_read_all(struct disk *disk, int file, uint64_t offset, void *bytes, size_t size,
                  size_t *done) {
    for (*done = 0; *done < size;) {
        size_t step = 0;
        int status =
            disk->read(disk, file, offset + *done, (char *)bytes + *done, size - *done, &step);
        if (status != 0 || step == 0) return status;
        *done += step;
    }
    return 0;
}

void disk_close(struct disk *disk, int *file) {
    if (*file != DISK_NO_FILE) disk->close(disk, *file);
    *file = DISK_NO_FILE;
}
