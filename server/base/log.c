#include "server/base/log.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "server/base/clock.h"

enum { MESSAGE_SIZE = 2048 };

static char file_path[PATH_MAX];
static int destination = STDOUT_FILENO;
static atomic_int threshold = LOG_NOTICE;

static int open_file(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
}

bool log_open(const char *path) {
    int fd = *path ? open_file(path) : STDOUT_FILENO;
    if (fd < 0) return false;
    if (destination != STDOUT_FILENO) close(destination);
    destination = fd;
    snprintf(file_path, sizeof file_path, "%s", path);
    return true;
}

/* Rotation may have renamed the file. If the path cannot be opened, the earlier file serves. */
static void follow_path(void) {
    int fd = *file_path ? open_file(file_path) : -1;
    if (fd < 0) return;
    dup3(fd, destination, O_CLOEXEC);
    close(fd);
}

void log_set_level(enum log_level level) {
    threshold = (int)level;
}

void log_write(enum log_level level, const char *format, ...) {
    static const char *const names[] = {"debug", "verbose", "notice", "warning", ""};
    if ((int)level < threshold) return;
    char message[MESSAGE_SIZE], line[MESSAGE_SIZE * 4 + 64];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    int64_t now_ms = clock_unix_ms();
    time_t seconds = now_ms / 1000;
    struct tm utc;
    size_t size = strftime(line, sizeof line, "%FT%T", gmtime_r(&seconds, &utc));
    size += (size_t)sprintf(line + size, ".%03dZ %s: ", (int)(now_ms % 1000), names[level]);
    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            size += (size_t)sprintf(line + size, "\\x%02x", *c);
        else
            line[size++] = (char)*c;
    }
    line[size++] = '\n';
    follow_path();
    ssize_t written = write(destination, line, size);
    (void)written; /* There is nowhere to report that reporting failed. */
}
