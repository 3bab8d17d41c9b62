#include "server/base/machine.h"

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

/* A limit is the number that follows `label` at the start of a line of `file`. */
struct limit_source {
    const char *file, *label;
};

struct cgroup_version {
    const char *file_system;
    const char *controller; /* Version 2 has one hierarchy, which names no controller. */
    struct limit_source sources[2];
};

static const struct cgroup_version versions[] = {
    /* The second source covers parents that a container cannot see. */
    {"cgroup",
     "memory",
     {{"memory.limit_in_bytes", ""}, {"memory.stat", "hierarchical_memory_limit "}}},
    /* Past memory.high the kernel does not kill the process, but slows it to a crawl. */
    {"cgroup2", "", {{"memory.max", ""}, {"memory.high", ""}}},
};

static bool list_has(char *list, const char *wanted) {
    while (list)
        if (strcmp(strsep(&list, ","), wanted) == 0) return true;
    return false;
}

/* A missing file and the word "max" both leave *limit as it is. */
static void lower_to(const char *folder, const struct limit_source *source, uint64_t *limit) {
    char path[PATH_MAX + 32], line[128];
    snprintf(path, sizeof path, "%s/%s", folder, source->file);
    FILE *file = fopen(path, "re");
    if (!file) return;
    size_t skipped = strlen(source->label);
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, source->label, skipped) != 0) continue;
        uint64_t bytes = strtoumax(line + skipped, NULL, 10);
        if (bytes > 0 && bytes < *limit) *limit = bytes;
    }
    fclose(file);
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
        for (size_t i = 0; i < sizeof version->sources / sizeof *version->sources; i++)
            lower_to(folder, &version->sources[i], limit);
        char *last = strrchr(folder + strlen(mount_point), '/');
        if (!last) return;
        *last = '\0';
    }
}

/* A line of /proc/self/mountinfo reads "id parent device top mount-point ... - type source
 * options". */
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

uint64_t machine_usable_memory(void) {
    uint64_t limit = uv_get_total_memory();
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
        lower_to_group(&versions[i], &limit);
    return limit;
}
