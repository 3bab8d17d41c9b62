#include "cli/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/outcome.h"
#include "cli/text.h"

enum { SIGNAL_CHECK_MS = 200 };

static struct lines *lines_new(const char *name, bool trim) {
    struct lines *lines = calloc(1, sizeof *lines);
    if (!lines) {
        fail_memory();
        return NULL;
    }
    lines->name = name;
    lines->trim = trim;
    lines->fd = STDIN_FILENO;
    return lines;
}

struct lines *lines_open(const char *path, bool trim) {
    if (!path || strcmp(path, "-") == 0) return lines_new("standard input", trim);
    struct lines *lines = lines_new(path, trim);
    if (!lines || (lines->fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0) return lines;
    fail(EXIT_FAILED, "cannot open %s: %s", path, strerror(errno));
    free(lines);
    return NULL;
}

/* A plain shell reports only a pipeline's last part, so a failed query would pass for a short one.
 * Returns 0 or an error number. */
static int spawn_strict_shell(struct lines *lines, const char *command) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return errno;
    char *const words[] = {"bash", "-e", "-o", "pipefail", "-c", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (!error) error = posix_spawnp(&lines->command, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) close(ends[0]);
    lines->fd = ends[0];
    return error;
}

struct lines *lines_run(const char *command, bool trim) {
    struct lines *lines = lines_new("the command's output", trim);
    if (!lines) return NULL;
    int error = spawn_strict_shell(lines, command);
    if (!error) return lines;
    fail(EXIT_FAILED, "cannot run the command with bash: %s", strerror(error));
    free(lines);
    return NULL;
}

/* Returns its wait status. */
static int end_command(struct lines *lines) {
    int status = -1;
    close(lines->fd);
    waitpid(lines->command, &status, 0);
    lines->command = 0;
    lines->fd = -1;
    return status;
}

void lines_close(struct lines *lines) {
    if (!lines) return;
    if (lines->command)
        end_command(lines);
    else if (lines->fd > STDIN_FILENO)
        close(lines->fd);
    free(lines);
}

static bool command_succeeded(struct lines *lines) {
    int status = end_command(lines);
    if (status == 0) return true;
    if (WIFEXITED(status))
        return fail(EXIT_FAILED, "the command failed with status %d", WEXITSTATUS(status));
    return fail(EXIT_FAILED, "the command was ended by signal %d", WTERMSIG(status));
}

static bool refill(struct lines *lines) {
    memmove(lines->bytes, lines->bytes + lines->begin, lines->end - lines->begin);
    lines->end -= lines->begin;
    lines->begin = 0;
    if (lines->end == sizeof lines->bytes)
        return fail(EXIT_FAILED, "line %" PRIu64 " of %s is longer than 1 MiB", lines->line + 1,
                    lines->name);
    while (poll(&(struct pollfd){.fd = lines->fd, .events = POLLIN}, 1, SIGNAL_CHECK_MS) <= 0)
        if (!outcome_may_continue()) return false;
    ssize_t size = read(lines->fd, lines->bytes + lines->end, sizeof lines->bytes - lines->end);
    if (size < 0) return fail(EXIT_FAILED, "cannot read %s: %s", lines->name, strerror(errno));
    /* After the read: Ctrl-C also ends whoever feeds a pipe, and that must not pass for the end. */
    if (!outcome_may_continue()) return false;
    lines->end += (size_t)size;
    lines->at_end = size == 0;
    return !lines->at_end || !lines->command || command_succeeded(lines);
}

static bool starts_with(struct slice line, struct slice mark) {
    return line.len >= mark.len && memcmp(line.data, mark.data, mark.len) == 0;
}

static bool is_space(char byte) {
    return byte == ' ' || byte == '\t';
}

static struct slice trimmed(struct slice line) {
    while (line.len > 0 && is_space(line.data[line.len - 1])) line.len--;
    for (; line.len > 0 && is_space(*line.data); line.len--) line.data++;
    return line;
}

static bool refuse_encoding(const struct lines *lines, const char *encoding) {
    return fail(EXIT_FAILED,
                "%s is in %s; save it as UTF-8, or pipe it through iconv -f %s -t UTF-8",
                lines->name, encoding, encoding);
}

/* Marks are looked for on every line, since files get joined together. */
static bool take_line(struct lines *lines, struct slice line, bool is_ascii) {
    const struct slice mark = SLICE("\xef\xbb\xbf");
    if (!is_ascii) {
        if (starts_with(line, SLICE("\xff\xfe\0\0")) || starts_with(line, SLICE("\0\0\xfe\xff")))
            return refuse_encoding(lines, "UTF-32");
        if (starts_with(line, SLICE("\xff\xfe")) || starts_with(line, SLICE("\xfe\xff")))
            return refuse_encoding(lines, "UTF-16");
        if (memchr(line.data, '\0', line.len))
            return fail(EXIT_FAILED,
                        "line %" PRIu64 " of %s has a zero byte: it is UTF-16, compressed or "
                        "binary, and must be plain text such as UTF-8",
                        lines->line, lines->name);
        for (; starts_with(line, mark); line.len -= mark.len) line.data += mark.len;
        lines->not_utf8 += !text_is_utf8(line);
    }
    struct slice bare = trimmed(line);
    if (bare.len == 0) {
        lines->blank++;
        return true;
    }
    lines->padded += !lines->trim && bare.len != line.len;
    lines->items[lines->count++] = lines->trim ? bare : line;
    lines->total++;
    return true;
}

static bool split(struct lines *lines) {
    while (lines->begin < lines->end && lines->count < LINES_BATCH) {
        const char *start = lines->bytes + lines->begin, *end = lines->bytes + lines->end;
        const char *at = start;
        bool is_ascii = true;
        for (; at < end && *at != '\n' && *at != '\r'; at++) is_ascii &= (signed char)*at > 0;
        if (at == end && !lines->at_end) break;
        bool ends_crlf = lines->after_cr && at == start && *at == '\n';
        lines->after_cr = at < end && *at == '\r';
        lines->begin += (size_t)(at - start) + (at < end);
        if (ends_crlf) continue;
        lines->line++;
        if (!take_line(lines, (struct slice){start, (size_t)(at - start)}, is_ascii)) return false;
    }
    return true;
}

bool lines_next(struct lines *lines) {
    lines->count = 0;
    while (split(lines)) {
        if (lines->count > 0 || lines->at_end) return true;
        if (!refill(lines)) break;
    }
    return false;
}

bool lines_survey(struct lines *lines, uint64_t *count) {
    struct stat status;
    *count = 0;
    if (fstat(lines->fd, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return true;
    off_t start = lseek(lines->fd, 0, SEEK_CUR);
    do {
        if (!lines_next(lines)) return false;
    } while (lines->count > 0);
    *count = lines->total;
    lines->total = lines->blank = lines->line = lines->padded = lines->not_utf8 = 0;
    lines->at_end = lines->after_cr = false;
    return lseek(lines->fd, start, SEEK_SET) == start ||
           fail(EXIT_FAILED, "cannot read %s again: %s", lines->name, strerror(errno));
}

void lines_warn(const struct lines *lines) {
    if (lines->padded > 0)
        notify("warning: spaces or tabs at the ends of %s line(s) were kept; --trim drops them",
               text_count(lines->padded).text);
    if (lines->not_utf8 > 0)
        notify("warning: %s line(s) are not UTF-8, so they will not match the same text in UTF-8",
               text_count(lines->not_utf8).text);
}
