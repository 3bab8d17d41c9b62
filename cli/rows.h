/* cli/rows.h: lines of CSV or TSV as rows of cells, by way of libcsv. It reports nothing itself. */
#pragma once

#include <csv.h>

#include "protocol/buffer.h"

enum { ROW_LONGEST = 1 << 20 };

/* As a delimiter, it makes each row one cell, since no text holds this byte. */
#define NO_DELIMITER '\0'

struct rows {
    struct csv_parser parser;
    struct buffer cells, ends; /* The cells' bytes, and the size_t at which each one ends. */
    size_t fed;                /* Bytes of a row that is not whole yet. */
    bool is_whole;
};

enum row_status {
    ROW_WHOLE,     /* Its cells can be read until the next call. */
    ROW_CONTINUES, /* A quoted cell goes on in the next line. */
    ROW_STRAY_QUOTE,
    ROW_TOO_LARGE, /* Longer than ROW_LONGEST, or memory ran out. */
};

/* With `trim`, spaces around cells and their quotes are dropped. */
void rows_init(struct rows *rows, char delimiter, bool trim);
void rows_release(struct rows *rows);
/* Takes a line without its ending. After a bad row, the next line starts a new one. */
enum row_status rows_feed(struct rows *rows, struct slice line);

size_t rows_width(const struct rows *rows);
struct slice rows_cell(const struct rows *rows, size_t index);
