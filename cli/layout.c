#include "cli/layout.h"

#include <ctype.h>
#include <stdlib.h>

#include "cli/outcome.h"
#include "cli/rows.h"
#include "cli/text.h"

enum { MOST_ROWS = 128, MOST_TITLE_ROWS = 20 };

static const struct delimiter {
    char byte;
    const char *plural;
} delimiters[] = {{'\t', "tabs"}, {',', "commas"}, {';', "semicolons"}, {'|', "bars"}, {0}};

bool sample_next_line(struct slice *sample, struct slice *line) {
    if (sample->len == 0) return false;
    const char *end = memchr(sample->data, '\n', sample->len);
    *line = (struct slice){sample->data, (size_t)(end - sample->data)};
    *sample = (struct slice){end + 1, sample->len - line->len - 1};
    return true;
}

/* A walk over the rows of a sample that are neither blank nor bad. */
struct walk {
    struct rows rows;
    struct slice rest, line; /* The row's last line. */
    size_t lines, row_count, bad_rows;
};

static void walk_start(struct walk *walk, struct slice sample, char delimiter) {
    *walk = (struct walk){.rest = sample};
    rows_init(&walk->rows, delimiter, true);
}

static bool walk_next(struct walk *walk, size_t most_rows) {
    while (walk->row_count < most_rows && sample_next_line(&walk->rest, &walk->line)) {
        walk->lines++;
        enum row_status status = rows_feed(&walk->rows, walk->line);
        walk->bad_rows += status == ROW_STRAY_QUOTE;
        if (status != ROW_WHOLE || walk->rows.cells.len == 0) continue;
        walk->row_count++;
        return true;
    }
    rows_release(&walk->rows);
    return false;
}

/* "https://host/a,b", "host.org/a,b" and "/a,b". */
static bool is_url(struct slice line, char delimiter) {
    size_t slash = 0;
    while (slash < line.len && line.data[slash] != '/' && line.data[slash] != delimiter) slash++;
    if (slash == line.len || line.data[slash] != '/') return false;
    if (memchr(line.data, '\t', line.len) || memchr(line.data, '"', line.len)) return false;
    return slash == 0 || line.data[slash - 1] == ':' ||
           (isalpha((unsigned char)line.data[slash - 1]) && memchr(line.data, '.', slash));
}

static bool is_json(struct slice line) {
    if (line.len < 2) return false;
    char first = line.data[0], last = line.data[line.len - 1];
    return (first == '{' && last == '}') || (first == '[' && last == ']');
}

/* How the sample divides at one delimiter. `width` is the commonest above 1, or 1 without any. */
struct shape {
    size_t rows, divided_rows, bad_rows;
    size_t divided_plain_rows; /* Those that are neither a URL nor JSON. */
    size_t width, rows_of_width, rows_before;
    bool has_plain_row; /* One of that width is neither a URL nor JSON. */
};

static struct shape measure(struct slice sample, char delimiter) {
    size_t widths[MOST_ROWS];
    bool is_plain[MOST_ROWS];
    struct shape shape = {.width = 1};
    struct walk walk;
    for (walk_start(&walk, sample, delimiter); walk_next(&walk, MOST_ROWS); shape.rows++) {
        widths[shape.rows] = rows_width(&walk.rows);
        is_plain[shape.rows] = !is_url(walk.line, delimiter) && !is_json(walk.line);
        shape.divided_rows += widths[shape.rows] > 1;
        shape.divided_plain_rows += widths[shape.rows] > 1 && is_plain[shape.rows];
    }
    for (size_t first = 0; first < shape.rows; first++) {
        size_t equals = 0;
        bool has_plain_row = false;
        for (size_t i = first; i < shape.rows; i++) {
            equals += widths[i] == widths[first];
            has_plain_row |= widths[i] == widths[first] && is_plain[i];
        }
        if (widths[first] == 1 || equals <= shape.rows_of_width) continue;
        shape.width = widths[first];
        shape.rows_of_width = equals;
        shape.rows_before = first;
        shape.has_plain_row = has_plain_row;
    }
    shape.bad_rows = walk.bad_rows;
    return shape;
}

/* Below a title, three rows in four have one width. One more, such as a total, may differ. */
static bool is_regular(struct shape shape) {
    return shape.rows_of_width >= 2 && shape.rows_before <= MOST_TITLE_ROWS &&
           shape.rows_before <= shape.rows_of_width &&
           4 * (shape.rows_of_width + 1) >= 3 * (shape.rows - shape.rows_before);
}

/* Some programs leave out a row's last cells when they are empty, so that the widths differ. */
static bool is_ragged(struct shape shape) {
    return shape.divided_plain_rows >= 2 && 4 * shape.divided_plain_rows >= 3 * shape.rows;
}

const char *layout_recognise(struct slice sample) {
    for (const struct delimiter *each = delimiters; each->byte; each++) {
        struct shape shape = measure(sample, each->byte);
        if ((is_regular(shape) && shape.has_plain_row) || is_ragged(shape)) return each->plural;
    }
    return NULL;
}

/* Takes the delimiter that divides the largest share of the rows alike. A tab wins a tie, since
 * cells seldom hold one. */
static bool choose_delimiter(struct slice sample, const char *name, char *out) {
    const struct delimiter *best = NULL, *rival = NULL;
    size_t best_share = 0;
    for (const struct delimiter *each = delimiters; each->byte; each++) {
        struct shape shape = measure(sample, each->byte);
        if (2 * shape.divided_rows <= shape.rows && !is_regular(shape)) continue;
        size_t share = 1000 * shape.rows_of_width / (shape.rows + shape.bad_rows);
        if (best && share == best_share && best->byte != '\t') rival = each;
        if (share <= best_share) continue;
        best = each;
        rival = NULL;
        best_share = share;
    }
    *out = (char)(best ? best->byte : NO_DELIMITER);
    return !rival || fail(EXIT_FAILED, "%s has both %s and %s in its rows; give --delimiter", name,
                          best->plural, rival->plural);
}

static bool find_by_number(struct slice sample, const char *name, const char *delimiter,
                           struct layout *out) {
    if (delimiter)
        out->delimiter = *delimiter;
    else if (!choose_delimiter(sample, name, &out->delimiter))
        return false;
    out->width = measure(sample, out->delimiter).width;
    return out->column < out->width || fail(EXIT_FAILED, "%s has %zu column(s), so no column %zu",
                                            name, out->width, out->column + 1);
}

/* A row that has the wanted name in a cell. It is a title rather than the header if that is its
 * only filled cell and a fuller row has the name too. */
struct heading {
    struct layout layout; /* Its width is 0 until one is found. */
    bool has_neighbours;
};

static bool is_better(struct heading found, struct heading best) {
    if (best.layout.width == 0) return true;
    if (found.has_neighbours != best.has_neighbours) return found.has_neighbours;
    return found.layout.header_lines == best.layout.header_lines &&
           found.layout.width > best.layout.width;
}

/* False if the name heads two different columns. */
static bool look_for_heading(struct slice sample, char delimiter, const char *wanted,
                             struct heading *best) {
    bool is_unique = true;
    struct walk walk;
    for (walk_start(&walk, sample, delimiter); walk_next(&walk, MOST_TITLE_ROWS + 1);) {
        size_t width = rows_width(&walk.rows);
        for (size_t i = 0; i < width; i++) {
            struct slice cell = rows_cell(&walk.rows, i);
            if (!slice_is(text_trim(cell), wanted)) continue;
            struct heading found = {{delimiter, width, i, walk.lines},
                                    walk.rows.cells.len > cell.len};
            bool is_same_column = delimiter == best->layout.delimiter && i == best->layout.column;
            if (found.has_neighbours && best->has_neighbours && !is_same_column) is_unique = false;
            /* An id may equal the column's name, and then the rows above it must not be lost. */
            if (is_same_column && width == best->layout.width) continue;
            if (is_better(found, *best)) *best = found;
        }
    }
    return is_unique;
}

static bool find_by_name(struct slice sample, const char *name, const char *wanted,
                         const char *delimiter, struct layout *out) {
    struct heading best = {0};
    bool is_unique = !delimiter || look_for_heading(sample, *delimiter, wanted, &best);
    for (const struct delimiter *each = delimiters; !delimiter && each->byte; each++)
        is_unique &= look_for_heading(sample, each->byte, wanted, &best);
    if (!is_unique)
        return fail(EXIT_FAILED, "%s has '%s' in more than one column; give --column a number",
                    name, wanted);
    *out = best.layout;
    if (out->width == 1 && !delimiter) {
        out->delimiter = NO_DELIMITER; /* Programs differ in what they quote in a lone column. */
        if (layout_recognise(sample)) out->width = 0; /* It was only the title. */
    }
    struct slice first_line = SLICE("");
    sample_next_line(&sample, &first_line);
    return out->width > 0 ||
           fail(EXIT_FAILED,
                "%s has no header with a column '%s'; it starts with '%s'. Without a header, give "
                "--column a number",
                name, wanted, text_excerpt(first_line).text);
}

static bool is_number(const char *text) {
    return strspn(text, "0123456789") == strlen(text);
}

bool layout_find(struct slice sample, const char *name, const char *column, const char *delimiter,
                 struct layout *out) {
    if (delimiter && strlen(delimiter) > 1) delimiter = "\t";
    if (!is_number(column)) return find_by_name(sample, name, column, delimiter, out);
    *out = (struct layout){.column = strtoul(column, NULL, 10) - 1};
    return find_by_number(sample, name, delimiter, out);
}

bool layout_check_options(const char *column, const char *delimiter) {
    if (column && is_number(column) && strtoul(column, NULL, 10) == 0)
        return fail(EXIT_USAGE, "--column takes a name from the header, or a number from 1");
    if (!delimiter) return true;
    if (!column) return fail(EXIT_USAGE, "--delimiter needs --column");
    bool is_tab = slice_is(slice_of(delimiter), "tab") || strcmp(delimiter, "\\t") == 0;
    return is_tab || (strlen(delimiter) == 1 && !strchr("\"\r\n", *delimiter)) ||
           fail(EXIT_USAGE, "--delimiter takes one character, or 'tab'");
}
