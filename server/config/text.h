/* server/config/text.h: text files in the syntax of settings, which ACL files share.
 * Nothing here keeps state. Slices point into the text that they were taken from. */
#pragma once

#include "protocol/buffer.h"
#include "server/base/error.h"
#include "server/base/memory.h"
#include "server/config/settings.h"

enum { TEXT_FILE_LIMIT = 16 << 20 };

/* Appends the whole file to `out`. */
bool text_read_file(const char *path, struct buffer *out, struct error *error);
/* Replaces the file in one step, keeping its mode, its owner if allowed, and any link to it. */
bool text_replace_file(const char *path, struct slice text, struct error *error);

/* Takes the next line off *text, without its LF, CRLF or CR. False at the end. */
bool text_next_line(struct slice *text, struct slice *line);
struct slice text_without_bom(struct slice text);
/* Whether it is blank or a comment. */
bool text_is_remark(struct slice line);

/* Where a line came from, such as "a.conf, line 3", is `place`. */
typedef bool text_line_reader(void *context, const struct slice *words, size_t count,
                              const char *place, struct error *error);
/* Passes on each line that has words, up to the first that fails. The error gains `name` and the
 * line's number. */
bool text_read_lines(const char *name, struct slice text, text_line_reader *read, void *context,
                     struct error *error);

/* Errors, one a line. The owner releases `lines`. */
struct mistakes {
    struct buffer lines;
    size_t count;
};

#define NO_MISTAKES ((struct mistakes){EMPTY_BUFFER})

void mistakes_add(struct mistakes *mistakes, const struct error *error);
/* True if there are none. Otherwise the error holds as many as fit, on one line.
 * Releases `lines`. */
bool mistakes_conclude(struct mistakes *mistakes, struct error *error);
/* As text_read_lines, but it goes on after a bad line. It gives up at a hundred mistakes, since
 * such a file is hardly one of settings. */
void text_read_every_line(const char *name, struct slice text, text_line_reader *read,
                          void *context, struct mistakes *mistakes);
/* Puts "place: " before the cause. Returns false. */
bool text_blame(struct error *error, const char *place);

struct words {
    struct slice *at;
    size_t count;
};

/* Splits and unquotes. The caller passes out->at to memory_free, even on failure. */
bool text_split(struct slice line, struct words *out, struct error *error);
/* Appends `word` so that text_split gives it back, and always on one line. */
void text_quote(struct buffer *out, struct slice word);

/* Appends a copy. False without memory. */
bool word_list_add(struct word_list *list, struct slice word);
void word_list_release(struct word_list *list);
