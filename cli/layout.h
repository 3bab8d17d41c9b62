/* cli/layout.h: what the first lines of the input tell about the table that it may be. A `sample`
 * is those lines, each followed by LF, starting with the first that is not blank. */
#pragma once

#include "protocol/slice.h"

/* Takes the next line off a sample. False at its end. */
bool sample_next_line(struct slice *sample, struct slice *line);

/* "commas", "tabs" or the like if the sample looks like a table of several columns; else NULL.
 * URLs and JSON documents that hold delimiters do not look like one. */
const char *layout_recognise(struct slice sample);

struct layout {
    char delimiter;
    size_t width, column; /* The column counts from 0. */
    size_t header_lines;  /* Of the sample, up to the header's end. 0 if the column has a number. */
};

/* Finds the column that --column names or numbers. `delimiter` is that of --delimiter, or NULL.
 * A failure is reported here, and calls the input `name`. */
bool layout_find(struct slice sample, const char *name, const char *column, const char *delimiter,
                 struct layout *out);
/* Reports a usage error unless the two options' values could be valid. Both may be NULL. */
bool layout_check_options(const char *column, const char *delimiter);
