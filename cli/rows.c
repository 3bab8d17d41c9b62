#include "cli/rows.h"

#include "server/base/memory.h"

enum { GROWTH_STEP = 1 << 16 }; /* libcsv grows its cell by a fixed step, which must be large. */

static int is_space(unsigned char byte) {
    return byte == ' ';
}

static int is_never_space(unsigned char byte) {
    (void)byte;
    return false;
}

void rows_init(struct rows *rows, char delimiter, bool trim) {
    *rows = (struct rows){.cells = EMPTY_BUFFER, .ends = EMPTY_BUFFER};
    csv_init(&rows->parser, 0);
    csv_set_delim(&rows->parser, (unsigned char)delimiter);
    csv_set_space_func(&rows->parser, trim ? is_space : is_never_space);
    csv_set_blk_size(&rows->parser, GROWTH_STEP);
}

void rows_release(struct rows *rows) {
    csv_free(&rows->parser);
    buffer_release(&rows->cells);
    buffer_release(&rows->ends);
}

static void on_cell(void *bytes, size_t size, void *context) {
    struct rows *rows = context;
    buffer_append(&rows->cells, bytes, size);
    buffer_append(&rows->ends, &rows->cells.len, sizeof rows->cells.len);
}

static void on_row(int last, void *context) {
    (void)last;
    ((struct rows *)context)->is_whole = true;
}

static bool has_quoted_cell(struct slice line, char delimiter) {
    const char *end = line.data + line.len;
    for (const char *at = line.data; (at = memchr(at, '"', (size_t)(end - at))); at++) {
        const char *before = at;
        while (before > line.data && before[-1] == ' ') before--;
        if (before == line.data || before[-1] == delimiter) return true;
    }
    return false;
}

enum row_status rows_feed(struct rows *rows, struct slice line) {
    struct csv_parser *parser = &rows->parser;
    /* Databases write 5" disk into a TSV as it is. Where quotes do enclose a cell, though, leniency
     * would let a stray one swallow the rows after it. */
    bool strict = rows->fed > 0 || has_quoted_cell(line, (char)csv_get_delim(parser));
    csv_set_opts(parser, CSV_REPALL_NL | (strict ? CSV_STRICT : 0));
    if (rows->fed == 0) rows->cells.len = rows->ends.len = 0;
    rows->is_whole = false;
    rows->fed += line.len + 1;
    bool parsed = rows->fed <= ROW_LONGEST + 1 &&
                  csv_parse(parser, line.data, line.len, on_cell, on_row, rows) == line.len &&
                  csv_parse(parser, "\n", 1, on_cell, on_row, rows) == 1 && !rows->cells.failed &&
                  !rows->ends.failed;
    if (parsed && !rows->is_whole) return ROW_CONTINUES;
    rows->fed = 0;
    if (parsed) return ROW_WHOLE;
    enum row_status status = csv_error(parser) == CSV_EPARSE ? ROW_STRAY_QUOTE : ROW_TOO_LARGE;
    csv_fini(parser, NULL, NULL, NULL);
    return status;
}

size_t rows_width(const struct rows *rows) {
    return rows->ends.len / sizeof(size_t);
}

struct slice rows_cell(const struct rows *rows, size_t index) {
    size_t start = 0, end;
    if (index > 0) memcpy(&start, rows->ends.data + (index - 1) * sizeof start, sizeof start);
    memcpy(&end, rows->ends.data + index * sizeof end, sizeof end);
    return (struct slice){end > start ? rows->cells.data + start : "", end - start};
}
