#include "cli/lines.h"

#include <inttypes.h>

#include "cli/outcome.h"

void lines_make_room(struct lines *lines) {
    memmove(lines->bytes, lines->bytes + lines->begin, lines->end - lines->begin);
    lines->end -= lines->begin;
    lines->begin = 0;
}

bool lines_refill(struct lines *lines) {
    size_t room = sizeof lines->bytes - lines->end, size;
    if (room == 0)
        return fail(EXIT_FAILED, "line %" PRIu64 " of %s is longer than 1 MiB", lines->number + 1,
                    source_name(lines->source));
    if (!source_read(lines->source, lines->bytes + lines->end, room, &size)) return false;
    lines->end += size;
    lines->at_end = size == 0;
    return true;
}

static bool starts_with(struct slice line, struct slice mark) {
    return line.len >= mark.len && memcmp(line.data, mark.data, mark.len) == 0;
}

static bool refuse_encoding(const struct lines *lines, const char *encoding) {
    return fail(EXIT_FAILED,
                "%s is in %s; save it as UTF-8, or pipe it through iconv -f %s -t UTF-8",
                source_name(lines->source), encoding, encoding);
}

/* Marks are looked for on every line, since files get joined together. */
static bool check_encoding(const struct lines *lines, struct slice *line) {
    const struct slice mark = SLICE("\xef\xbb\xbf");
    if (starts_with(*line, SLICE("\xff\xfe\0\0")) || starts_with(*line, SLICE("\0\0\xfe\xff")))
        return refuse_encoding(lines, "UTF-32");
    if (starts_with(*line, SLICE("\xff\xfe")) || starts_with(*line, SLICE("\xfe\xff")))
        return refuse_encoding(lines, "UTF-16");
    if (lines->number == 1 && starts_with(*line, SLICE("PK\3\4")))
        return fail(EXIT_FAILED, "%s is a spreadsheet or a zip file; save it as CSV, or unpack it",
                    source_name(lines->source));
    if (memchr(line->data, '\0', line->len))
        return fail(EXIT_FAILED,
                    "line %" PRIu64 " of %s has a zero byte: it is UTF-16 or binary, and must be "
                    "plain text such as UTF-8, or that in gzip",
                    lines->number, source_name(lines->source));
    for (; starts_with(*line, mark); line->len -= mark.len) line->data += mark.len;
    return true;
}

enum lines_status lines_take(struct lines *lines, struct slice *line) {
    if (lines->after_cr && lines->begin < lines->end) {
        lines->begin += lines->bytes[lines->begin] == '\n';
        lines->after_cr = false;
    }
    const char *start = lines->bytes + lines->begin, *end = lines->bytes + lines->end, *at = start;
    bool is_ascii = true;
    for (; at < end && *at != '\n' && *at != '\r'; at++) is_ascii &= (signed char)*at > 0;
    if (at == end && (!lines->at_end || start == end)) return LINES_USED_UP;
    *line = (struct slice){start, (size_t)(at - start)};
    lines->number++;
    lines->is_ascii = is_ascii;
    lines->has_line_end = at < end;
    lines->after_cr = at < end && *at == '\r';
    lines->begin += line->len + (at < end);
    return is_ascii || check_encoding(lines, line) ? LINE_TAKEN : LINES_FAILED;
}

bool lines_rewind(struct lines *lines) {
    lines->number = lines->begin = lines->end = 0;
    lines->at_end = lines->after_cr = false;
    return source_rewind(lines->source);
}
