#include "server/config/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/request.h"
#include "server/base/memory.h"

bool text_read_file(const char *path, struct buffer *out, struct error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) return error_set(error, "cannot open %s: %s", path, strerror(errno));
    char chunk[4096];
    size_t size;
    while (out->len <= TEXT_FILE_LIMIT && (size = fread(chunk, 1, sizeof chunk, file)) > 0)
        buffer_append(out, chunk, size);
    int cause = ferror(file) ? errno : out->failed ? ENOMEM : 0;
    fclose(file);
    if (cause) return error_set(error, "cannot read %s: %s", path, strerror(cause));
    return out->len <= TEXT_FILE_LIMIT ||
           error_set(error, "%s is larger than %d MB", path, TEXT_FILE_LIMIT >> 20);
}

static bool fill_file(int fd, struct slice text, const struct stat *like) {
    while (text.len > 0) {
        ssize_t written = write(fd, text.data, text.len);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) text = (struct slice){text.data + written, text.len - (size_t)written};
    }
    /* Only root may give a file away, but a member may keep its group. EINVAL means that the
     * group has no id in our user namespace, as under systemd's PrivateUsers. */
    if (fchown(fd, like->st_uid, like->st_gid) != 0 && fchown(fd, (uid_t)-1, like->st_gid) != 0 &&
        errno != EPERM && errno != EINVAL)
        return false;
    return fchmod(fd, like->st_mode & 07777) == 0 && fsync(fd) == 0;
}

static bool sync_folder_of(char *path) {
    int fd = open(dirname(path), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    bool synced = fsync(fd) == 0;
    close(fd);
    return synced;
}

bool text_replace_file(const char *path, struct slice text, struct error *error) {
    char target[PATH_MAX], temporary[PATH_MAX + 8];
    struct stat old;
    if (!realpath(path, target) || stat(target, &old) != 0)
        return error_set(error, "cannot find %s: %s", path, strerror(errno));
    if (!S_ISREG(old.st_mode)) return error_set(error, "%s is not a regular file", path);
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", target);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) return error_set(error, "cannot write beside %s: %s", path, strerror(errno));
    bool replaced =
        fill_file(fd, text, &old) && rename(temporary, target) == 0 && sync_folder_of(target);
    if (!replaced) {
        error_set(error, "cannot write %s: %s", path, strerror(errno));
        unlink(temporary);
    }
    close(fd);
    return replaced;
}

bool text_next_line(struct slice *text, struct slice *line) {
    if (text->len == 0) return false;
    size_t len = 0;
    while (len < text->len && text->data[len] != '\n' && text->data[len] != '\r') len++;
    size_t end = len;
    if (end < text->len && text->data[end] == '\r') end++;
    if (end < text->len && text->data[end] == '\n') end++;
    *line = (struct slice){text->data, len};
    *text = (struct slice){text->data + end, text->len - end};
    return true;
}

static bool starts_with(struct slice text, struct slice start) {
    return text.len >= start.len && memcmp(text.data, start.data, start.len) == 0;
}

struct slice text_without_bom(struct slice text) {
    if (!starts_with(text, SLICE("\xef\xbb\xbf"))) return text;
    return (struct slice){text.data + 3, text.len - 3};
}

bool text_is_remark(struct slice line) {
    for (size_t i = 0; i < line.len; i++)
        if (!isspace((unsigned char)line.data[i])) return line.data[i] == '#';
    return true;
}

bool text_blame(struct error *error, const char *place) {
    struct error cause = *error;
    return error_set(error, "%s: %s", place, cause.text);
}

static bool is_utf16(struct slice text) {
    return starts_with(text, SLICE("\xff\xfe")) || starts_with(text, SLICE("\xfe\xff")) ||
           (text.len >= 2 && (text.data[0] == '\0') != (text.data[1] == '\0'));
}

void mistakes_add(struct mistakes *mistakes, const struct error *error) {
    mistakes->count++;
    buffer_printf(&mistakes->lines, "%s\n", error->text);
}

bool mistakes_conclude(struct mistakes *mistakes, struct error *error) {
    struct slice rest = buffer_slice(&mistakes->lines), line;
    if (mistakes->count > 0) error_set(error, "out of memory"); /* Unless a line was kept. */
    for (size_t used = 0; used < sizeof error->text && text_next_line(&rest, &line);)
        used += (size_t)snprintf(error->text + used, sizeof error->text - used, "%s%.*s",
                                 used > 0 ? "; " : "", (int)line.len, line.data);
    buffer_release(&mistakes->lines);
    return mistakes->count == 0;
}

static void read_lines(const char *name, struct slice text, text_line_reader *read, void *context,
                       struct mistakes *mistakes, size_t most_mistakes) {
    struct error error;
    if (is_utf16(text)) {
        error_set(&error, "%s, line 1: the file is in UTF-16; save it as UTF-8", name);
        mistakes_add(mistakes, &error);
        return;
    }
    struct slice line;
    bool is_text = true;
    for (size_t number = 1;
         is_text && mistakes->count < most_mistakes && text_next_line(&text, &line); number++) {
        line = text_without_bom(line); /* On any line, since files get concatenated. */
        is_text = !memchr(line.data, '\0', line.len);
        if (is_text && text_is_remark(line)) continue;
        char place[512];
        snprintf(place, sizeof place, "%.480s, line %zu", name, number);
        struct words words = {0};
        bool taken = (is_text || error_set(&error, "a NUL byte; is this a text file?")) &&
                     text_split(line, &words, &error) &&
                     (words.count == 0 || read(context, words.at, words.count, place, &error));
        memory_free(words.at);
        if (taken) continue;
        text_blame(&error, place);
        mistakes_add(mistakes, &error);
    }
}

bool text_read_lines(const char *name, struct slice text, text_line_reader *read, void *context,
                     struct error *error) {
    struct mistakes mistakes = NO_MISTAKES;
    read_lines(name, text, read, context, &mistakes, 1);
    return mistakes_conclude(&mistakes, error);
}

void text_read_every_line(const char *name, struct slice text, text_line_reader *read,
                          void *context, struct mistakes *mistakes) {
    enum { MOST_MISTAKES = 100 };
    read_lines(name, text, read, context, mistakes, MOST_MISTAKES);
}

bool text_split(struct slice line, struct words *out, struct error *error) {
    enum { MOST_WORDS = 1 << 16 };
    size_t most = line.len / 2 + 1 < MOST_WORDS ? line.len / 2 + 1 : MOST_WORDS;
    *out = (struct words){memory_allocate(most * sizeof *out->at + line.len), 0};
    if (!out->at) return error_set(error, "out of memory");
    char *room = (char *)(out->at + most);
    struct slice word;
    enum word_status status;
    while ((status = word_next(&line, room, &word)) == WORD_FOUND) {
        if (out->count == most) return error_set(error, "too many words");
        out->at[out->count++] = word;
        room += word.len;
    }
    return status == WORD_NONE || error_set(error, "unbalanced quotes");
}

void text_quote(struct buffer *out, struct slice word) {
    bool plain = word.len > 0;
    for (size_t i = 0; i < word.len && plain; i++)
        plain = isgraph((unsigned char)word.data[i]) && !strchr("\"'\\", word.data[i]);
    if (plain) {
        buffer_append(out, word.data, word.len);
        return;
    }
    buffer_append(out, "\"", 1);
    for (size_t i = 0; i < word.len; i++) {
        unsigned char byte = (unsigned char)word.data[i];
        if (byte == '"' || byte == '\\') buffer_append(out, "\\", 1);
        if (isprint(byte))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "\\x%02x", byte);
    }
    buffer_append(out, "\"", 1);
}

bool word_list_add(struct word_list *list, struct slice word) {
    if ((list->count & (list->count - 1)) == 0) { /* Doubles at each power of two. */
        char **words = memory_resize(list->words, (2 * list->count + 1) * sizeof *words);
        if (!words) return false;
        list->words = words;
    }
    char *copy = memory_copy_text(word);
    if (copy) list->words[list->count++] = copy;
    return copy != NULL;
}

void word_list_release(struct word_list *list) {
    for (size_t i = 0; i < list->count; i++) memory_free(list->words[i]);
    memory_free(list->words);
    *list = (struct word_list){0};
}
