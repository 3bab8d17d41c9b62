#include "server/base/machine.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cgroup_version {
    const char *file_system;
    const char *controller; /* Version 2 has one hierarchy, which names no controller. */
    /* Lowers *limit to what the group with this folder allows. */
    void (*lower)(const char *folder, uint64_t *limit);
};

static bool list_has(char *list, const char *wanted) {
    while (list)
        if (strcmp(strsep(&list, ","), wanted) == 0) return true;
    return false;
}

/* The number in the given column of the line that starts with `label`. 0 for a missing file, and
 * for "max" or -1, which mean no limit. */
static uint64_t read_number(const char *folder, const char *name, const char *label, int column) {
    char path[PATH_MAX + 32], line[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    intmax_t number = 0;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        char *rest = line;
        for (int skipped = 0; skipped < column; skipped++) strsep(&rest, " ");
        number = rest ? strtoimax(rest, NULL, 10) : 0;
    }
    fclose(file);
    return number > 0 ? (uint64_t)number : 0;
}

static void lower_to(uint64_t value, uint64_t *limit) {
    if (value > 0 && value < *limit) *limit = value;
}

/* The second file covers parents that a container cannot see. */
static void lower_memory_v1(const char *folder, uint64_t *limit) {
    lower_to(read_number(folder, "memory.limit_in_bytes", "", 0), limit);
    lower_to(read_number(folder, "memory.stat", "hierarchical_memory_limit ", 1), limit);
}

/* Past memory.high the kernel does not kill the process, but slows it to a crawl. */
static void lower_memory_v2(const char *folder, uint64_t *limit) {
    lower_to(read_number(folder, "memory.max", "", 0), limit);
    lower_to(read_number(folder, "memory.high", "", 0), limit);
}

static void lower_to_quota(uint64_t quota, uint64_t period, uint64_t *cores) {
    if (period > 0) lower_to((quota + period - 1) / period, cores);
}

static void lower_cores_v1(const char *folder, uint64_t *cores) {
    lower_to_quota(read_number(folder, "cpu.cfs_quota_us", "", 0),
                   read_number(folder, "cpu.cfs_period_us", "", 0), cores);
}

static void lower_cores_v2(const char *folder, uint64_t *cores) {
    lower_to_quota(read_number(folder, "cpu.max", "", 0), read_number(folder, "cpu.max", "", 1),
                   cores);
}

/* Lines of /proc/self/cgroup read "id:controllers:path". `out` has PATH_MAX bytes. */
static bool find_own_group(const struct cgroup_version *version, char *out) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return false;
    bool found = false;
    char line[PATH_MAX];
    while (!found && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        found = list_has(strsep(&rest, ":"), version->controller) && rest;
        if (found) snprintf(out, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    fclose(file);
    return found;
}

/* In the list of mounts, a space or a backslash of a path is a backslash and three octal digits. */
static char *unescape(char *path) {
    char *out = path;
    for (const char *in = path; *in; in++) {
        bool escaped = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(escaped ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        if (escaped) in += 3;
    }
    *out = '\0';
    return path;
}

/* Reads the group's folder and those above it, as far as the mount shows them. The mount shows the
 * hierarchy from the group `top` down, which in a container is often the container's own. */
static void climb(const struct cgroup_version *version, const char *mount_point, const char *top,
                  const char *group, uint64_t *limit) {
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0')) return;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s", mount_point, group + hidden) >= PATH_MAX) return;
    for (;;) {
        version->lower(folder, limit);
        char *last = strrchr(folder + strlen(mount_point), '/');
        if (!last) return;
        *last = '\0';
    }
}

/* A line of /proc/self/mountinfo reads
 * "id parent device top mount-point ... - type source options". */
static void follow_mount(const struct cgroup_version *version, char *line, const char *group,
                         uint64_t *limit) {
    char *tail = strstr(line, " - ");
    if (!tail) return;
    *tail = '\0';
    tail += strlen(" - ");
    if (strcmp(strsep(&tail, " "), version->file_system) != 0) return;
    strsep(&tail, " ");
    if (*version->controller && !list_has(strsep(&tail, "\n"), version->controller)) return;
    for (int skipped = 0; skipped < 3; skipped++) strsep(&line, " ");
    char *top = strsep(&line, " "), *mount_point = strsep(&line, " ");
    if (mount_point) climb(version, unescape(mount_point), unescape(top), group, limit);
}

static void lower_to_group(const struct cgroup_version *version, uint64_t *limit) {
    char group[PATH_MAX], line[3 * PATH_MAX];
    FILE *mounts = find_own_group(version, group) ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (!mounts) return;
    while (fgets(line, sizeof line, mounts)) follow_mount(version, line, group, limit);
    fclose(mounts);
}

uint64_t machine_memory(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t machine_usable_memory(void) {
    uint64_t limit = machine_memory();
    lower_to_group(&(struct cgroup_version){"cgroup", "memory", lower_memory_v1}, &limit);
    lower_to_group(&(struct cgroup_version){"cgroup2", "", lower_memory_v2}, &limit);
    return limit;
}

unsigned machine_usable_cores(void) {
    cpu_set_t allowed;
    /* The call fails only on a machine with more cores than the set has room for. */
    uint64_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    lower_to_group(&(struct cgroup_version){"cgroup", "cpu", lower_cores_v1}, &cores);
    lower_to_group(&(struct cgroup_version){"cgroup2", "", lower_cores_v2}, &cores);
    return (unsigned)cores;
}
