#include "server/storage/import/takeover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/config/text.h"
#include "server/storage/import/redis_files.h"

/* It has a line for Redis's snapshot and one for its log. It is empty if they were never this
 * server's data, so that a Redis which merely shares the folder may go on writing them. */
#define RECEIPT_NAME "bloomery.imported"

enum { RIVALS = 2 };

/* A line is empty if there are no such files. A copy of the folder gives the same lines. */
struct description {
    char lines[RIVALS][80];
};

static struct description describe(const struct settings *settings) {
    static const char *const names[RIVALS] = {"snapshot", "log"};
    struct redis_files files[RIVALS] = {0};
    struct description description = {0};
    struct error unused;
    bool found = redis_files_in(settings->dir, settings, &files[0], &files[1], &unused);
    for (size_t i = 0; i < RIVALS; i++) {
        if (found && files[i].paths.count > 0)
            snprintf(description.lines[i], sizeof description.lines[i],
                     "%s of %" PRIu64 " bytes, begun at %" PRId64 "\n", names[i], files[i].size,
                     files[i].notes.taken_s);
        redis_files_release(&files[i]);
    }
    return description;
}

static void write_receipt(const struct settings *settings, const char *path,
                          struct description description) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || dprintf(fd, "%s%s", description.lines[0], description.lines[1]) < 0 ||
        fsync(fd) != 0)
        log_write(LOG_WARNING, "Cannot write %s: %s", path, strerror(errno));
    else
        log_write(LOG_NOTICE, "Redis's files in %s are left as they are, and will not be read.",
                  settings->dir);
    if (fd >= 0) close(fd);
}

static bool redis_has_run_since(const struct settings *settings, const char *path) {
    struct buffer receipt = EMPTY_BUFFER;
    struct error unused;
    bool has_changed = false;
    if (text_read_file(path, &receipt, &unused) && receipt.len > 0) {
        struct description now = describe(settings);
        for (size_t i = 0; i < RIVALS; i++)
            has_changed |= !memmem(receipt.data, receipt.len, now.lines[i], strlen(now.lines[i]));
    }
    buffer_release(&receipt);
    return has_changed;
}

enum takeover takeover_decide(const struct settings *settings, bool has_keys, bool has_snapshot,
                              struct error *error) {
    if (!redis_files_are_present(settings)) {
        bool starts_empty = !has_keys && !has_snapshot && !*settings->replicaof.host;
        return !starts_empty || redis_files_check_for_strays(settings, error) ? TAKEOVER_NONE
                                                                              : TAKEOVER_REFUSED;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" RECEIPT_NAME, settings->dir);
    bool has_receipt = access(path, F_OK) == 0;
    if (has_keys && !has_receipt) write_receipt(settings, path, (struct description){0});
    /* A replica answers nothing until it has its primary's data, which replaces any other. */
    if (*settings->replicaof.host) return TAKEOVER_NONE;
    bool is_outdated = has_receipt && redis_has_run_since(settings, path);
    if (!has_keys)
        return has_receipt && has_snapshot && !is_outdated ? TAKEOVER_NONE : TAKEOVER_DUE;
    if (!is_outdated) return TAKEOVER_NONE;
    error_set(error,
              "Redis has written its files in %s since they were imported, so this server's data "
              "may lack its adds. To take Redis's data, start once with --import %s "
              "--import-replace yes. To keep this server's, delete %s",
              settings->dir, settings->dir, path);
    return TAKEOVER_REFUSED;
}

/* Whether the import was of the data folder itself. */
static bool took_own_folder(const struct settings *settings) {
    struct stat folder, imported;
    if (settings->import.count == 0) return true;
    return stat(settings->dir, &folder) == 0 && stat(settings->import.words[0], &imported) == 0 &&
           folder.st_dev == imported.st_dev && folder.st_ino == imported.st_ino;
}

void takeover_conclude(const struct settings *settings) {
    if (!redis_files_are_present(settings)) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" RECEIPT_NAME, settings->dir);
    write_receipt(settings, path,
                  took_own_folder(settings) ? describe(settings) : (struct description){0});
}
