/* Reading settings files. */
#include <glob.h>

#include "server/base/memory.h"
#include "server/config/directives.h"

enum { INCLUDE_DEPTH_LIMIT = 8 };

struct reader {
    struct config *config;
    struct mistakes *mistakes;
    unsigned depth; /* 0 for the main file, and one more for each include. */
    bool may_include;
};

static text_line_reader read_line;

static bool read_file(struct reader reader, const char *path, struct error *error) {
    struct buffer text = EMPTY_BUFFER;
    bool read = text_read_file(path, &text, error);
    if (read) text_read_every_line(path, buffer_slice(&text), read_line, &reader, reader.mistakes);
    buffer_release(&text);
    return read;
}

/* A pattern may match no file, but a plain name must exist. */
static bool read_matches(struct reader reader, const char *pattern, struct error *error) {
    if (!strpbrk(pattern, "*?[")) return read_file(reader, pattern, error);
    glob_t found;
    int status = glob(pattern, 0, NULL, &found);
    bool read =
        status == 0 || status == GLOB_NOMATCH || error_set(error, "cannot list %s", pattern);
    for (size_t i = 0; status == 0 && read && i < found.gl_pathc; i++)
        read = read_file(reader, found.gl_pathv[i], error);
    globfree(&found);
    return read;
}

static bool include(struct reader reader, const struct slice *words, size_t count,
                    struct error *error) {
    if (!reader.may_include) return error_set(error, "only a file can include another");
    if (count != 1) return error_set(error, "include takes one path");
    if (reader.depth++ == INCLUDE_DEPTH_LIMIT)
        return error_set(error, "includes nest too deeply; does a file include itself?");
    char *pattern = NULL;
    bool read =
        setting_copy_text(words[0], &pattern, error) && read_matches(reader, pattern, error);
    memory_free(pattern);
    return read;
}

static bool read_line(void *context, const struct slice *words, size_t count, const char *place,
                      struct error *error) {
    const struct reader *reader = context;
    struct slice name = directive_name(words[0]);
    if (name.len < words[0].len)
        return error_set(
            error, "expected a setting's name and a plain space, but byte 0x%02x follows '%.*s'",
            (unsigned char)name.data[name.len], SLICE_PRINTF(name));
    if (slice_is(name, "include")) return include(*reader, words + 1, count - 1, error);
    if (!directive_is_known(name))
        return error_set(error, "unknown setting '%.*s'", SLICE_PRINTF(name));
    const struct setting *setting = setting_find(name);
    if (setting && setting->flags & SETTING_FLAG_ONLY)
        return error_set(error, "--%s belongs on the command line", setting->name);
    struct directive directive = {name, words + 1, count - 1, place,
                                  reader->depth > 0 ? FROM_INCLUDED_FILE : FROM_MAIN_FILE};
    if (directive_apply(reader->config, &directive, error)) return true;
    struct error cause = *error;
    return error_set(error, "%.*s: %s", SLICE_PRINTF(name), cause.text);
}

bool config_read_text(struct config *config, const char *name, struct slice text,
                      struct error *error) {
    return text_read_lines(name, text, read_line, &(struct reader){config}, error);
}

bool config_read_file(struct config *config, const char *path, struct mistakes *mistakes,
                      struct error *error) {
    return read_file((struct reader){config, mistakes, .may_include = true}, path, error);
}

bool config_include(struct config *config, const struct slice *words, size_t count,
                    struct mistakes *mistakes, struct error *error) {
    return include((struct reader){config, mistakes, .may_include = true}, words, count, error);
}
