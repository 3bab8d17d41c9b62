#include "server/storage/folder.h"

#include <errno.h>
#include <string.h>

struct disk *storage_open_folder(const char *path, enum disk_access access, struct error *error) {
    struct disk *disk;
    int status = disk_open_folder(path, access, &disk);
    if (status == EWOULDBLOCK)
        error_set(error, "the data folder %s is in use by another process", path);
    else if (status != 0)
        error_set(error, "cannot open the data folder %s: %s", path, strerror(status));
    return disk;
}
