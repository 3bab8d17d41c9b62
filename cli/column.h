/* cli/column.h: one column of a table, taken out line by line.
 *
 * A row that does not fit the table is refused, since its cell may not be the item. A row that fits
 * is never dropped, so without a header's name to go by, the header is taken as an item too. Every
 * failure is reported here. */
#pragma once

#include "cli/layout.h"
#include "cli/rows.h"

struct column {
    const char *name; /* Of the input, borrowed. */
    struct layout layout;
    struct rows rows;
    uint64_t row_line; /* Where the latest row starts. */
    size_t lines_to_skip;
    bool inside_row, below_title, last_was_short;
};

/* The first line to feed is the first of the sample that `layout` was found in. */
void column_init(struct column *column, const char *name, struct layout layout, bool trim);
void column_release(struct column *column);

/* Gives the cell, which is borrowed until the next call. Its data is NULL if this line ends no row
 * of data. */
bool column_feed(struct column *column, struct slice line, uint64_t number, struct slice *cell);
/* False if the table is cut short. `has_line_end` tells whether its last line had an ending. */
bool column_finish(const struct column *column, bool has_line_end);
