/* Preloaded into a server, this shifts its wall clock. The shift, in seconds, is the target of the
 * symbolic link that WRONG_CLOCK names, so that a test can change it at any moment. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = (int)syscall(SYS_clock_gettime, clock, now), error = errno;
    const char *link = getenv("WRONG_CLOCK");
    char shift[32] = {0};
    if (clock == CLOCK_REALTIME && link && readlink(link, shift, sizeof shift - 1) > 0)
        now->tv_sec += strtol(shift, NULL, 10);
    errno = error;
    return status;
}
