#include "server/storage/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/base/memory.h"

FILE *spool_open(const char *folder) {
    struct buffer path = EMPTY_BUFFER;
    buffer_printf(&path, "%s/spool-XXXXXX", folder);
    int fd = path.failed ? -1 : mkostemp(path.data, O_CLOEXEC);
    FILE *spool = fd >= 0 && unlink(path.data) == 0 ? fdopen(fd, "w+b") : NULL;
    int cause = path.failed ? ENOMEM : errno;
    if (fd >= 0 && !spool) close(fd);
    buffer_release(&path);
    errno = cause;
    return spool;
}
