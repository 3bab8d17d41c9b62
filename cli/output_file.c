#include "cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/draft.h"
#include "cli/outcome.h"
#include "server/base/memory.h"

bool output_file_is_piped(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

bool output_file_fail(const char *path) {
    return fail(EXIT_FAILED, "cannot write %s: %s",
                output_file_is_piped(path) ? "the output" : path, strerror(errno));
}

/* Until the folder is synced, a power cut can undo the rename. Some folders cannot be opened or
 * synced, and the file is whole even so. `draft` is cut down to the folder's name. */
static bool publish(FILE *stream, char *draft, const char *path) {
    if (fflush(stream) != 0 || fsync(fileno(stream)) != 0 || rename(draft, path) != 0) return false;
    int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return true;
}

bool output_file_write(const char *given, bool (*fill)(void *context, FILE *stream),
                       void *context) {
    if (output_file_is_piped(given)) return fill(context, stdout);
    char resolved[PATH_MAX];
    const char *path = realpath(given, resolved) ? resolved : given;
    /* A device, a named pipe or a link to nothing is written through: renaming would replace it. */
    struct stat old;
    bool exists = lstat(path, &old) == 0, direct = exists && !S_ISREG(old.st_mode);
    struct buffer draft = EMPTY_BUFFER;
    if (!draft_name(&draft, path)) return false;
    FILE *stream = direct ? fopen(path, "wb") : fopen(draft.data, "wbx");
    if (stream && exists && !direct) fchmod(fileno(stream), old.st_mode & 0777);
    bool saved = stream ? fill(context, stream) : output_file_fail(given);
    if (saved && !direct) saved = publish(stream, draft.data, path) || output_file_fail(given);
    if (stream && !saved && !direct) unlink(draft.data);
    if (stream && fclose(stream) != 0 && saved) saved = output_file_fail(given);
    buffer_release(&draft);
    return saved;
}
