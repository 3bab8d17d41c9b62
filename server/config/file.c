/* Reading settings files. */
#include <glob.h>

#include "server/base/memory.h"
#include "server/config/state.h"
#include "server/config/text.h"

enum { INCLUDE_DEPTH_LIMIT = 8 };

struct reader {
    struct config *config;
    unsigned depth;
    bool may_include;
};

/* A pattern may match no file, but a plain name must exist. */
static bool include_matches(const struct reader *reader, const char *pattern, struct error *error) {
    if (!strpbrk(pattern, "*?["))
        return config_read_file(reader->config, pattern, reader->depth + 1, error);
    glob_t found;
    int status = glob(pattern, 0, NULL, &found);
    bool read =
        status == 0 || status == GLOB_NOMATCH || error_set(error, "cannot list %s", pattern);
    for (size_t i = 0; status == 0 && read && i < found.gl_pathc; i++)
        read = config_read_file(reader->config, found.gl_pathv[i], reader->depth + 1, error);
    globfree(&found);
    return read;
}

static bool include(const struct reader *reader, const struct slice *words, size_t count,
                    struct error *error) {
    if (!reader->may_include) return error_set(error, "only a file can include another");
    if (count != 1) return error_set(error, "include takes one path");
    if (reader->depth == INCLUDE_DEPTH_LIMIT)
        return error_set(error, "includes nest too deeply; does a file include itself?");
    char *pattern = NULL;
    bool read =
        setting_copy_text(words[0], &pattern, error) && include_matches(reader, pattern, error);
    memory_free(pattern);
    return read;
}

/* Only what could be a name is repeated: "requirepass=secret" must not reach the log. */
static bool fail_unknown(struct slice word, struct error *error) {
    static const char name_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    struct slice name = {word.data, 0};
    while (name.len < word.len && word.data[name.len] &&
           strchr(name_characters, word.data[name.len]))
        name.len++;
    if (name.len == word.len) return error_set(error, "unknown setting '%.*s'", SLICE_PRINTF(name));
    return error_set(error,
                     "expected a setting's name and a plain space, but byte 0x%02x follows '%.*s'",
                     (unsigned char)word.data[name.len], SLICE_PRINTF(name));
}

static bool read_line(void *context, const struct slice *words, size_t count, const char *place,
                      struct error *error) {
    const struct reader *reader = context;
    if (slice_is(words[0], "include")) return include(reader, words + 1, count - 1, error);
    const struct setting *setting = setting_find(words[0]);
    if (!setting) return fail_unknown(words[0], error);
    if (setting->flags & SETTING_FLAG_ONLY)
        return error_set(error, "--%s belongs on the command line", setting->name);
    if (reader->depth > 0) reader->config->included[setting_index(setting)] = true;
    return config_give(reader->config, setting, words + 1, count - 1, place, error) ||
           text_blame(error, setting->name);
}

bool config_read_text(struct config *config, const char *name, struct slice text,
                      struct error *error) {
    return text_read_lines(name, text, read_line, &(struct reader){config, 0, false}, error);
}

bool config_read_file(struct config *config, const char *path, unsigned depth,
                      struct error *error) {
    struct buffer text = EMPTY_BUFFER;
    struct reader reader = {config, depth, true};
    bool read = text_read_file(path, &text, error) &&
                text_read_lines(path, buffer_slice(&text), read_line, &reader, error);
    buffer_release(&text);
    return read;
}
