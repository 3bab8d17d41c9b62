/* cli/lines.h: text from a source, one line at a time, in constant memory.
 *
 * LF, CRLF and CR all end a line, and byte-order marks are dropped. Text that is not in UTF-8 or
 * another superset of ASCII is refused. Every failure is reported here. */
#pragma once

#include "cli/source.h"
#include "protocol/slice.h"

enum { LINES_LONGEST = 1 << 20 };

/* It starts zeroed but for `source`, which it borrows. */
struct lines {
    struct source *source;
    uint64_t number;   /* Of the latest line. */
    bool is_ascii;     /* The latest line. */
    bool has_line_end; /* The latest line. */
    bool at_end, after_cr;
    size_t begin, end;
    char bytes[LINES_LONGEST + 1];
};

enum lines_status { LINE_TAKEN, LINES_USED_UP, LINES_FAILED };

/* Takes a line from what has been read, without waiting. It is borrowed until lines_make_room. */
enum lines_status lines_take(struct lines *lines, struct slice *line);
/* Forgets the lines that have been taken. */
void lines_make_room(struct lines *lines);
/* Waits for more, once the lines are used up and `at_end` is not set. If there is no room, the line
 * is too long. */
bool lines_refill(struct lines *lines);
/* Goes back to the start of a source that allows it. */
bool lines_rewind(struct lines *lines);
