/* cli/lines.h: items from text, one a line, in batches and in constant memory.
 *
 * LF, CRLF and CR all end a line. Byte-order marks and blank lines are dropped; the rest of a line
 * is the item, byte for byte. Every failure is reported here. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "protocol/slice.h"

enum { LINES_BATCH = 8192, LINES_LONGEST = 1 << 20 };

struct lines {
    /* The latest batch, borrowed until the next call. */
    struct slice items[LINES_BATCH];
    size_t count;
    uint64_t total; /* Items so far, that batch included. */
    uint64_t blank;

    const char *name;
    int fd;
    pid_t command; /* 0 unless one is running. */
    bool trim, at_end, after_cr;
    uint64_t line, padded, not_utf8;
    size_t begin, end;
    char bytes[LINES_LONGEST + 1];
};

/* Standard input for NULL or "-". Both give NULL on failure. */
struct lines *lines_open(const char *path, bool trim);
/* From the output of a command for bash. The input ends well only if every part of it succeeds. */
struct lines *lines_run(const char *command, bool trim);
void lines_close(struct lines *lines); /* Accepts NULL. */

/* Moves to the next batch, which is empty at the end. It never waits for more input while it has
 * a whole line to give. */
bool lines_next(struct lines *lines);

/* Before the first batch: reads through a regular file, which also finds any fault in it, and goes
 * back. Other input, which can be read only once, counts as 0. */
bool lines_survey(struct lines *lines, uint64_t *count);
/* Tells the user of lines that may not be the items they meant. */
void lines_warn(const struct lines *lines);
