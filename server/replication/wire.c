#include "server/replication/wire.h"

#include <ctype.h>

enum { LONGEST_LINE = 4096, LONGEST_BULK = 64 * 1024 };

static struct slice take(struct slice *input, size_t size) {
    struct slice front = {input->data, size};
    if (size > 0) *input = (struct slice){input->data + size, input->len - size};
    return front;
}

bool wire_take_prefix(struct slice *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->len < size || memcmp(text->data, prefix, size) != 0) return false;
    take(text, size);
    return true;
}

static void skip_keepalives(struct slice *input) {
    while (wire_take_prefix(input, "\n")) continue;
}

/* A line is never empty. */
static enum wire_status read_line(struct slice *input, struct slice *line) {
    size_t window = input->len < LONGEST_LINE ? input->len : LONGEST_LINE;
    const char *newline = window > 0 ? memchr(input->data, '\n', window) : NULL;
    if (!newline) return window < LONGEST_LINE ? WIRE_INCOMPLETE : WIRE_BAD;
    if (newline - input->data < 2 || newline[-1] != '\r') return WIRE_BAD;
    *line = take(input, (size_t)(newline - 1 - input->data));
    take(input, 2);
    return WIRE_DONE;
}

static bool parse_number(struct slice text, uint64_t most, uint64_t *out) {
    int64_t value;
    if (!slice_to_integer(text, &value) || value < 0 || (uint64_t)value > most) return false;
    *out = (uint64_t)value;
    return true;
}

static enum wire_status read_string(struct slice *input, struct slice *out) {
    struct slice line;
    uint64_t size;
    enum wire_status status = read_line(input, &line);
    if (status != WIRE_DONE) return status;
    if (!wire_take_prefix(&line, "$") || !parse_number(line, LONGEST_BULK, &size)) return WIRE_BAD;
    if (input->len < size + 2) return WIRE_INCOMPLETE;
    *out = take(input, size);
    return wire_take_prefix(input, "\r\n") ? WIRE_DONE : WIRE_BAD;
}

enum wire_status wire_read_bulk(struct slice *input, struct slice *out) {
    struct slice rest = *input;
    enum wire_status status = read_string(&rest, out);
    if (status == WIRE_DONE) *input = rest;
    return status;
}

enum wire_status wire_read_reply(struct slice *input, struct wire_reply *out) {
    skip_keepalives(input);
    struct slice rest = *input;
    enum wire_status status = read_line(&rest, &out->text);
    if (status != WIRE_DONE) return status;
    out->kind = *take(&out->text, 1).data;
    if (out->kind != '+' && out->kind != '-') return WIRE_BAD;
    *input = rest;
    return WIRE_DONE;
}

bool wire_parse_sync(struct slice text, struct wire_sync *out) {
    *out = (struct wire_sync){.full = wire_take_prefix(&text, "FULLRESYNC ")};
    if (!out->full && !wire_take_prefix(&text, "CONTINUE ")) return false;
    struct field_reader reader = {.rest = text};
    out->id = fields_take_id(&reader);
    if (!out->full) return fields_are_done(&reader);
    out->offset = fields_take_number(&reader, FIELD_MOST / 2);
    out->charter = reader.rest;
    return !reader.failed;
}

static enum wire_status start_transfer(struct wire_transfer *transfer, struct slice *input) {
    skip_keepalives(input);
    struct slice line;
    enum wire_status status = read_line(input, &line);
    if (status != WIRE_DONE) return status;
    transfer->marked = wire_take_prefix(&line, "$EOF:");
    if (transfer->marked) {
        if (line.len != WIRE_MARK_SIZE) return WIRE_BAD;
        memcpy(transfer->mark, line.data, WIRE_MARK_SIZE);
    } else if (!wire_take_prefix(&line, "$") || !parse_number(line, INT64_MAX, &transfer->left)) {
        return WIRE_BAD;
    }
    transfer->started = true;
    return WIRE_DONE;
}

static enum wire_status read_to_mark(const char *mark, struct slice *input, struct slice *bytes) {
    if (input->len < WIRE_MARK_SIZE) return WIRE_INCOMPLETE;
    const char *found = memmem(input->data, input->len, mark, WIRE_MARK_SIZE);
    /* The last bytes may be the start of the mark, so they stay. */
    *bytes = take(input, found ? (size_t)(found - input->data) : input->len - WIRE_MARK_SIZE + 1);
    if (!found) return WIRE_INCOMPLETE;
    take(input, WIRE_MARK_SIZE);
    return WIRE_DONE;
}

enum wire_status wire_read_transfer(struct wire_transfer *transfer, struct slice *input,
                                    struct slice *bytes) {
    *bytes = SLICE("");
    enum wire_status status = transfer->started ? WIRE_DONE : start_transfer(transfer, input);
    if (status != WIRE_DONE) return status;
    if (transfer->marked) return read_to_mark(transfer->mark, input, bytes);
    *bytes = take(input, input->len < transfer->left ? input->len : transfer->left);
    transfer->left -= bytes->len;
    return transfer->left == 0 ? WIRE_DONE : WIRE_INCOMPLETE;
}

bool wire_is_host(struct slice text) {
    for (size_t i = 0; i < text.len; i++)
        if (!isgraph((unsigned char)text.data[i]) || strchr(",=\"'", text.data[i])) return false;
    return text.len > 0 && text.len < WIRE_HOST_SIZE;
}
