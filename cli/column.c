#include "cli/column.h"

#include <inttypes.h>

#include "cli/outcome.h"
#include "cli/text.h"

void column_init(struct column *column, const char *name, struct layout layout, bool trim) {
    *column = (struct column){name, layout, .lines_to_skip = layout.header_lines,
                              .below_title = layout.header_lines > 0};
    rows_init(&column->rows, layout.delimiter, trim);
}

void column_release(struct column *column) {
    rows_release(&column->rows);
}

static bool has_only(struct slice text, const char *bytes) {
    for (size_t i = 0; i < text.len; i++)
        if (!strchr(bytes, text.data[i])) return false;
    return true;
}

/* What a database's shell prints around its rows: rules, and a count such as "(3 rows)". */
static bool is_decoration(struct slice line) {
    line = text_trim(line);
    if (line.len > 2 && line.data[0] == '(' && line.data[line.len - 1] == ')')
        return has_only(line, "()0123456789 rows");
    return has_only(line, "-+= ");
}

static bool has_cells_beyond(const struct rows *rows, size_t width) {
    for (size_t i = width; i < rows_width(rows); i++)
        if (text_trim(rows_cell(rows, i)).len > 0) return true;
    return false;
}

static bool take_row(struct column *column, struct slice line, struct slice *cell) {
    size_t width = rows_width(&column->rows), wanted = column->layout.width;
    bool is_short = width < wanted;
    column->last_was_short = false;
    if (column->rows.cells.len == 0 || (is_short && is_decoration(line))) {
        if (column->rows.cells.len == 0) *cell = SLICE("");
        return true;
    }
    column->last_was_short = is_short;
    column->below_title |= width == wanted;
    bool has_cell = column->layout.column < width;
    if (column->below_title && (!has_cell || has_cells_beyond(&column->rows, wanted)))
        return fail(EXIT_FAILED,
                    "line %" PRIu64 " of %s has %zu column(s), and the table has %zu%s",
                    column->row_line, column->name, width, wanted,
                    has_cell ? "; a cell that holds the delimiter needs quotes" : "");
    if (has_cell) *cell = rows_cell(&column->rows, column->layout.column);
    return !has_cell || !memchr(cell->data, '\n', cell->len) ||
           fail(EXIT_FAILED, "the item in line %" PRIu64 " of %s has a line break in its quotes",
                column->row_line, column->name);
}

bool column_feed(struct column *column, struct slice line, uint64_t number, struct slice *cell) {
    *cell = (struct slice){0};
    if (column->lines_to_skip > 0) {
        column->lines_to_skip--;
        return true;
    }
    if (!column->inside_row) column->row_line = number;
    enum row_status status = rows_feed(&column->rows, line);
    column->inside_row = status == ROW_CONTINUES;
    if (status == ROW_STRAY_QUOTE)
        return fail(EXIT_FAILED,
                    "the row in line %" PRIu64 " of %s has a stray quote: inside quotes write it "
                    "twice, and for spaces around quotes give --trim",
                    column->row_line, column->name);
    if (status == ROW_TOO_LARGE)
        return fail(EXIT_FAILED,
                    "the row in line %" PRIu64 " of %s is longer than 1 MiB; is a quote left open?",
                    column->row_line, column->name);
    return column->inside_row || take_row(column, line, cell);
}

bool column_finish(const struct column *column, bool has_line_end) {
    if (!column->inside_row && (has_line_end || !column->last_was_short)) return true;
    return fail(EXIT_FAILED, "%s is cut short: the row in line %" PRIu64 " %s", column->name,
                column->row_line,
                column->inside_row ? "has a quote that never closes" : "lacks its last columns");
}
