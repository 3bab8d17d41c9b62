#include "server/storage/import/manifest.h"

#include "server/config/text.h"

struct listing {
    struct word_list base, increments;
    int64_t last_number;
};

/* A line is pairs of words, in any order. Returns "" if it has no pair of this name. */
static struct slice value_named(const struct slice *words, size_t count, const char *name) {
    for (size_t i = 0; i + 1 < count; i += 2)
        if (slice_is(words[i], name)) return words[i + 1];
    return SLICE("");
}

static bool read_line(void *context, const struct slice *words, size_t count, const char *place,
                      struct error *error) {
    (void)place;
    struct listing *listing = context;
    struct slice file = value_named(words, count, "file"), type = value_named(words, count, "type");
    int64_t number;
    if (file.len == 0 || !slice_to_integer(value_named(words, count, "seq"), &number))
        return error_set(error, "it lacks a file or a number");
    if (memchr(file.data, '/', file.len) || memchr(file.data, '\0', file.len))
        return error_set(error, "the file's name has a path");
    if (slice_is(type, "h")) return true; /* History, which the base has replaced. */
    bool is_base = slice_is(type, "b");
    if (!is_base && !slice_is(type, "i")) return error_set(error, "the file's type is not known");
    if (is_base && listing->base.count > 0) return error_set(error, "there is a second base");
    if (!is_base && number <= listing->last_number)
        return error_set(error, "the files' numbers do not rise");
    if (!is_base) listing->last_number = number;
    return word_list_add(is_base ? &listing->base : &listing->increments, file) ||
           error_set(error, "out of memory");
}

static bool append_all(struct word_list *out, const struct word_list *names, struct error *error) {
    for (size_t i = 0; i < names->count; i++)
        if (!word_list_add(out, slice_of(names->words[i])))
            return error_set(error, "out of memory");
    return true;
}

bool manifest_parse(const char *name, struct slice text, struct word_list *out,
                    struct error *error) {
    struct listing listing = {0};
    bool parsed = text_read_lines(name, text, read_line, &listing, error) &&
                  (listing.base.count + listing.increments.count > 0 ||
                   error_set(error, "%s lists no file", name)) &&
                  append_all(out, &listing.base, error) &&
                  append_all(out, &listing.increments, error);
    word_list_release(&listing.base);
    word_list_release(&listing.increments);
    return parsed;
}
