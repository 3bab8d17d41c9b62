#include "cli/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "cli/outcome.h"

enum { SIGNAL_CHECK_MS = 200, CHUNK_SIZE = 1 << 16, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

struct source {
    const char *name;
    int fd;
    pid_t command; /* 0 unless one is running. */
    off_t start;   /* Of a regular file, or -1. */
    enum { PACKING_UNKNOWN, PACKING_NONE, PACKING_GZIP } packing;
    bool at_end, inside_member;
    z_stream stream; /* Its input is what remains of `chunk`, whatever the packing. */
    unsigned char chunk[CHUNK_SIZE];
};

static struct source *source_over(const char *name, int fd) {
    struct source *source = calloc(1, sizeof *source);
    if (!source || inflateInit2(&source->stream, GZIP_WINDOW_BITS) != Z_OK) {
        free(source);
        if (fd > STDIN_FILENO) close(fd);
        fail_memory();
        return NULL;
    }
    source->name = name;
    source->fd = fd;
    /* A folder counts too, so that reading it fails before anything is changed. */
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
    source->start = is_file ? lseek(fd, 0, SEEK_CUR) : -1;
    return source;
}

struct source *source_open(const char *path) {
    if (!path || strcmp(path, "-") == 0) return source_over("standard input", STDIN_FILENO);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) return source_over(path, fd);
    fail(EXIT_FAILED, "cannot open %s: %s", path, strerror(errno));
    return NULL;
}

/* A plain shell reports only a pipeline's last part, so a failed query would pass for a short one.
 * Returns 0 or an error number. */
static int spawn_strict_shell(const char *command, int output, pid_t *out) {
    char *const words[] = {"bash", "-e", "-o", "pipefail", "-c", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error) error = posix_spawnp(out, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

struct source *source_run(const char *command) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail(EXIT_FAILED, "cannot run the command: %s", strerror(errno));
        return NULL;
    }
    struct source *source = source_over("the command's output", ends[0]);
    int error = source ? spawn_strict_shell(command, ends[1], &source->command) : 0;
    close(ends[1]);
    if (!error) return source;
    fail(EXIT_FAILED, "cannot run the command with bash: %s", strerror(error));
    source->command = 0;
    source_close(source);
    return NULL;
}

/* Returns its wait status. */
static int end_command(struct source *source) {
    int status = -1;
    close(source->fd);
    waitpid(source->command, &status, 0);
    source->command = 0;
    source->fd = -1;
    return status;
}

void source_close(struct source *source) {
    if (!source) return;
    if (source->command)
        end_command(source);
    else if (source->fd > STDIN_FILENO)
        close(source->fd);
    inflateEnd(&source->stream);
    free(source);
}

const char *source_name(const struct source *source) {
    return source->name;
}

static bool command_succeeded(struct source *source) {
    int status = end_command(source);
    if (status == 0) return true;
    if (WIFEXITED(status))
        return fail(EXIT_FAILED, "the command failed with status %d", WEXITSTATUS(status));
    return fail(EXIT_FAILED, "the command was ended by signal %d", WTERMSIG(status));
}

static bool read_raw(struct source *source, void *bytes, size_t room, size_t *size) {
    *size = 0;
    if (source->at_end) return true;
    while (poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, SIGNAL_CHECK_MS) <= 0)
        if (!outcome_may_continue()) return false;
    ssize_t result = read(source->fd, bytes, room);
    if (result < 0) return fail(EXIT_FAILED, "cannot read %s: %s", source->name, strerror(errno));
    /* After the read: Ctrl-C also ends whoever feeds a pipe, and that must not pass for the end. */
    if (!outcome_may_continue()) return false;
    *size = (size_t)result;
    source->at_end = result == 0;
    return !source->at_end || !source->command || command_succeeded(source);
}

/* `kept` bytes at the start of the chunk are still unused. */
static bool fill_chunk(struct source *source, size_t kept) {
    size_t size;
    if (!read_raw(source, source->chunk + kept, CHUNK_SIZE - kept, &size)) return false;
    source->stream.next_in = source->chunk;
    source->stream.avail_in = (uInt)(kept + size);
    return true;
}

static bool find_packing(struct source *source) {
    static const unsigned char magic[] = {0x1f, 0x8b};
    if (!fill_chunk(source, 0)) return false;
    if (source->stream.avail_in == 1 && source->chunk[0] == magic[0] && !fill_chunk(source, 1))
        return false;
    bool is_gzip =
        source->stream.avail_in >= sizeof magic && memcmp(source->chunk, magic, sizeof magic) == 0;
    source->packing = is_gzip ? PACKING_GZIP : PACKING_NONE;
    return true;
}

static bool read_plain(struct source *source, char *bytes, size_t room, size_t *size) {
    z_stream *stream = &source->stream;
    if (stream->avail_in == 0) return read_raw(source, bytes, room, size);
    *size = stream->avail_in < room ? stream->avail_in : room;
    memcpy(bytes, stream->next_in, *size);
    stream->next_in += *size;
    stream->avail_in -= (uInt)*size;
    return true;
}

/* A gzip file is any number of members, as `cat a.gz b.gz` makes one. */
static bool read_gzip(struct source *source, char *bytes, size_t room, size_t *size) {
    z_stream *stream = &source->stream;
    stream->next_out = (Bytef *)bytes;
    stream->avail_out = (uInt)room;
    for (;;) {
        source->inside_member |= stream->avail_in > 0;
        int status = source->inside_member ? inflate(stream, Z_NO_FLUSH) : Z_BUF_ERROR;
        if (status == Z_STREAM_END) {
            source->inside_member = false;
            inflateReset(stream);
        } else if (status != Z_OK && status != Z_BUF_ERROR) {
            return fail(EXIT_FAILED, "%s is a damaged gzip file: %s", source->name,
                        stream->msg ? stream->msg : zError(status));
        }
        *size = room - stream->avail_out;
        if (*size > 0) return outcome_may_continue();
        if (stream->avail_in > 0) continue;
        if (source->at_end)
            return !source->inside_member ||
                   fail(EXIT_FAILED, "%s is cut short: its gzip data has no end", source->name);
        if (!fill_chunk(source, 0)) return false;
    }
}

bool source_read(struct source *source, char *bytes, size_t room, size_t *size) {
    if (source->packing == PACKING_UNKNOWN && !find_packing(source)) return false;
    return source->packing == PACKING_GZIP ? read_gzip(source, bytes, room, size)
                                           : read_plain(source, bytes, room, size);
}

bool source_can_rewind(const struct source *source) {
    return source->start >= 0;
}

bool source_rewind(struct source *source) {
    source->packing = PACKING_UNKNOWN;
    source->at_end = source->inside_member = false;
    inflateReset(&source->stream);
    return lseek(source->fd, source->start, SEEK_SET) == source->start ||
           fail(EXIT_FAILED, "cannot read %s again: %s", source->name, strerror(errno));
}
