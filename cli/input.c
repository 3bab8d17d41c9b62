#include "cli/input.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/column.h"
#include "cli/lines.h"
#include "cli/outcome.h"
#include "cli/text.h"
#include "server/base/memory.h"

enum { SAMPLE_LINES = 100, SAMPLE_BYTES = 1 << 18, BATCH_BYTES = 1 << 20 };

struct input_reader {
    const char *wanted_column, *delimiter;
    bool trim, raw;
    uint64_t not_utf8, quoted;

    /* The first lines, which are judged once there are enough or the input ends. */
    struct buffer sample;
    uint64_t sample_start; /* The number of its first line. */
    bool is_judged, has_column;
    struct column column;

    /* A batch's cells, since a row does not outlast the next. A batch ends once it has BATCH_BYTES,
     * so there is room for one more row and for the sample. */
    size_t cells_size;
    char cells[BATCH_BYTES + ROW_LONGEST + SAMPLE_BYTES];
    struct lines lines;
};

bool input_check_options(const struct options *options) {
    return layout_check_options(options->values[OPTION_COLUMN], options->values[OPTION_DELIMITER]);
}

struct input *input_open(const struct options *options) {
    const char *const *given = options->values;
    struct input *input = calloc(1, sizeof *input);
    struct input_reader *reader = calloc(1, sizeof *reader);
    if (input && reader) {
        input->reader = reader;
        reader->wanted_column = given[OPTION_COLUMN];
        reader->delimiter = given[OPTION_DELIMITER];
        reader->trim = given[OPTION_TRIM];
        reader->raw = given[OPTION_RAW];
        reader->sample = EMPTY_BUFFER;
        reader->lines.source = given[OPTION_EXEC] ? source_run(given[OPTION_EXEC])
                                                  : source_open(options_operand(options, 1));
        if (reader->lines.source) return input;
    } else {
        fail_memory();
    }
    free(reader);
    free(input);
    return NULL;
}

static void forget_layout(struct input_reader *reader) {
    if (reader->has_column) column_release(&reader->column);
    buffer_release(&reader->sample);
    reader->is_judged = reader->has_column = false;
}

void input_close(struct input *input) {
    if (!input) return;
    forget_layout(input->reader);
    source_close(input->reader->lines.source);
    free(input->reader);
    free(input);
}

/* What a spreadsheet makes of a long id, such as 1.23457E+17. R and awk write a small "e". */
static bool is_rounded_number(struct slice text) {
    if (text.len < 5 || !slice_is((struct slice){text.data + text.len - 4, 2}, "e+")) return false;
    for (size_t i = 0; i < text.len; i++) {
        bool is_point = i == 1 && (text.data[i] == '.' || text.data[i] == ',');
        bool is_marker = i == text.len - 4 || i == text.len - 3;
        if (!isdigit((unsigned char)text.data[i]) && !is_point && !is_marker) return false;
    }
    return true;
}

static bool is_wrapped(struct slice text, struct slice opening) {
    return text.len > opening.len && text.data[text.len - 1] == '"' &&
           memcmp(text.data, opening.data, opening.len) == 0;
}

/* A CSV writer quotes every text, or those that need it. One other line in quotes is just text. */
static bool is_quoted_as_in_csv(struct input *input, struct slice line) {
    if (!is_wrapped(line, SLICE("\""))) return false;
    bool needs_quotes = false;
    for (size_t i = 1; i + 1 < line.len; i++)
        needs_quotes |= strchr(",;\t\"", line.data[i]) != NULL;
    return ++input->reader->quoted > 1 || needs_quotes || input->total == 0;
}

/* Why the text may not be the item itself, with what to do about it; or NULL. */
static const char *doubt_about(struct input *input, struct slice item) {
    if (text_trim(item).len != item.len)
        return "has spaces or tabs at an end: give --trim to drop them, or --raw to keep them";
    if (!input->reader->wanted_column && is_quoted_as_in_csv(input, item))
        return "is in quotes: give --column to read the file as CSV, or --raw to keep them";
    if (is_rounded_number(item))
        return "is a number that a spreadsheet has rounded: export the column as text, or give "
               "--raw if that is the item";
    return NULL;
}

static bool take_item(struct input *input, struct slice item, uint64_t line) {
    struct input_reader *reader = input->reader;
    if (reader->trim || (!reader->raw && text_trim(item).len == 0)) item = text_trim(item);
    if (item.len == 0) {
        input->blank++;
        return true;
    }
    const char *doubt = reader->raw ? NULL : doubt_about(input, item);
    if (doubt)
        return fail(EXIT_FAILED, "'%s' in line %" PRIu64 " of %s %s", text_excerpt(item).text, line,
                    source_name(reader->lines.source), doubt);
    if (reader->wanted_column || !reader->lines.is_ascii) reader->not_utf8 += !text_is_utf8(item);
    input->items[input->count++] = item;
    input->total++;
    return true;
}

static bool take_cell(struct input *input, struct slice line, uint64_t number) {
    struct input_reader *reader = input->reader;
    struct slice cell;
    if (!column_feed(&reader->column, line, number, &cell)) return false;
    if (!cell.data) return true;
    /* Exports write ="007" to keep a spreadsheet from dropping the zeros. */
    if (!reader->raw && is_wrapped(cell, SLICE("=\"")))
        cell = (struct slice){cell.data + 2, cell.len - 3};
    cell.data = memcpy(reader->cells + reader->cells_size, cell.data, cell.len);
    reader->cells_size += cell.len;
    return take_item(input, cell, reader->column.row_line);
}

static bool refuse_table(const struct input_reader *reader) {
    const char *delimiters = reader->raw ? NULL : layout_recognise(buffer_slice(&reader->sample));
    return delimiters &&
           !fail(EXIT_FAILED,
                 "%s looks like a table with %s between its columns: give --column NAME or "
                 "--column N for the one that holds the items, or --raw to take whole lines",
                 source_name(reader->lines.source), delimiters);
}

/* With --column, the sample's lines have been held back, and are taken now. */
static bool judge_sample(struct input *input) {
    struct input_reader *reader = input->reader;
    struct slice rest = buffer_slice(&reader->sample), line;
    reader->is_judged = true;
    if (reader->sample.failed) return fail_memory();
    if (rest.len == 0) return true;
    if (!reader->wanted_column) return !refuse_table(reader);
    const char *name = source_name(reader->lines.source);
    struct layout layout;
    if (!layout_find(rest, name, reader->wanted_column, reader->delimiter, &layout)) return false;
    column_init(&reader->column, name, layout, reader->trim);
    reader->has_column = true;
    for (uint64_t number = reader->sample_start; sample_next_line(&rest, &line); number++)
        if (!take_cell(input, line, number)) return false;
    return true;
}

static bool add_to_sample(struct input *input, struct slice line) {
    struct input_reader *reader = input->reader;
    if (reader->sample.len == 0 && text_trim(line).len == 0) return true;
    if (reader->sample.len == 0) reader->sample_start = reader->lines.number;
    buffer_append(&reader->sample, line.data, line.len);
    buffer_append(&reader->sample, "\n", 1);
    bool is_full = reader->lines.number + 1 - reader->sample_start == SAMPLE_LINES ||
                   reader->sample.len >= SAMPLE_BYTES;
    return !is_full || judge_sample(input);
}

static bool take_line(struct input *input, struct slice line) {
    struct input_reader *reader = input->reader;
    if (reader->has_column) return take_cell(input, line, reader->lines.number);
    if (!reader->is_judged && !add_to_sample(input, line)) return false;
    return reader->wanted_column || take_item(input, line, reader->lines.number);
}

static bool finish(struct input *input) {
    struct input_reader *reader = input->reader;
    return (reader->is_judged || judge_sample(input)) &&
           (!reader->has_column || column_finish(&reader->column, reader->lines.has_line_end));
}

bool input_next(struct input *input) {
    struct input_reader *reader = input->reader;
    input->count = reader->cells_size = 0;
    while (input->count < INPUT_BATCH && reader->cells_size < BATCH_BYTES) {
        struct slice line;
        enum lines_status status = lines_take(&reader->lines, &line);
        if (status == LINES_FAILED) return false;
        if (status == LINE_TAKEN) {
            if (!take_line(input, line)) return false;
            if (input->count == 0) reader->cells_size = 0; /* So far, only blank cells. */
            continue;
        }
        if (reader->lines.at_end) return finish(input);
        /* Reading on in a file costs no wait, and a short table is best refused before any use. */
        bool reads_on = !reader->is_judged && source_can_rewind(reader->lines.source) &&
                        reader->lines.end < LINES_LONGEST;
        if (input->count > 0 && !reads_on) return true;
        if (input->count == 0) lines_make_room(&reader->lines);
        if (!lines_refill(&reader->lines)) return false;
    }
    return true;
}

bool input_survey(struct input *input, uint64_t *count) {
    *count = 0;
    if (!source_can_rewind(input->reader->lines.source)) return true;
    do {
        if (!input_next(input)) return false;
    } while (input->count > 0);
    *count = input->total;
    input->total = input->blank = input->reader->not_utf8 = input->reader->quoted = 0;
    forget_layout(input->reader);
    return lines_rewind(&input->reader->lines);
}

void input_warn(const struct input *input) {
    if (input->reader->not_utf8 > 0)
        notify("warning: %s line(s) are not UTF-8, so they will not match the same text in UTF-8",
               text_count(input->reader->not_utf8).text);
}
