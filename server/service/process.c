#include "server/service/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/base/log.h"

enum { OWN_DESCRIPTORS = 64 };

/* Raises the limit on descriptors as far as needed or allowed. Returns how many clients fit. */
static int64_t make_room_for(int64_t clients) {
    struct rlimit limit;
    rlim_t wanted = (rlim_t)clients + OWN_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return clients;
    struct rlimit raised = {wanted < limit.rlim_max ? wanted : limit.rlim_max, limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
    return limit.rlim_cur > OWN_DESCRIPTORS ? (int64_t)limit.rlim_cur - OWN_DESCRIPTORS : 1;
}

/* In a detached server, the pipe on which the process that started it waits for readiness. */
static int waiting_parent = -1;

bool process_detach(const struct settings *settings, struct error *error) {
    /* systemd and a container both take the end of the process that they started
     * as the server's. */
    if (!settings->daemonize || getenv("NOTIFY_SOCKET") || getpid() == 1) return true;
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) return error_set(error, "cannot daemonize: %s", strerror(errno));
    close(ends[child > 0]);
    char ready;
    if (child > 0) _exit(read(ends[0], &ready, 1) == 1 ? 0 : 1);
    waiting_parent = ends[1];
    setsid();
    return true;
}

/* Until now, the terminal was kept for the reason why start-up might fail. */
static void release_parent(void) {
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; nowhere >= 0 && fd <= STDERR_FILENO; fd++) dup2(nowhere, fd);
    if (nowhere > STDERR_FILENO) close(nowhere);
    if (write(waiting_parent, "", 1) != 1)
        log_write(LOG_WARNING, "The command that started the server has ended already");
    close(waiting_parent);
}

bool process_prepare(struct config *config, struct error *error) {
    const struct settings *settings = config_settings(config);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (!log_open(settings->logfile))
        return error_set(error, "cannot open the log file %s: %s", settings->logfile,
                         strerror(errno));
    log_set_level((enum log_level)settings->loglevel);
    log_write(LOG_NOTICE, "Bloomery " BLOOMERY_VERSION " is starting");
    config_log_notes(config);

    int64_t room = make_room_for(settings->maxclients);
    if (room == settings->maxclients) return true;
    log_write(LOG_WARNING,
              "The limit on open files (ulimit -n) lowers maxclients from %" PRId64 " to %" PRId64,
              settings->maxclients, room);
    config_limit_clients(config, room);
    return true;
}

bool process_follow_settings(const struct settings *settings, struct error *error) {
    log_set_level((enum log_level)settings->loglevel);
    int64_t room = make_room_for(settings->maxclients);
    return room == settings->maxclients ||
           error_set(error, "the limit on open files allows only %" PRId64 " clients", room);
}

void process_notify(const char *state) {
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || strlen(path) >= sizeof address.sun_path) return;
    memcpy(address.sun_path, path, strlen(path));
    if (*path == '@') address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return;
    sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    close(fd);
}

void process_report_ready(const struct settings *settings) {
    if (*settings->pidfile) {
        FILE *file = fopen(settings->pidfile, "we");
        if (file) fprintf(file, "%d\n", getpid());
        if (!file || fclose(file) != 0)
            log_write(LOG_WARNING, "Cannot write %s: %s", settings->pidfile, strerror(errno));
    }
    log_write(LOG_NOTICE, "Ready to accept connections");
    process_notify("READY=1");
    if (waiting_parent >= 0) release_parent();
}

void process_remove_pidfile(const struct settings *settings) {
    if (*settings->pidfile) unlink(settings->pidfile);
}
