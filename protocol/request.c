#include "protocol/request.h"

#include <stdio.h>

enum {
    /* Requests after the first must end within this, so a batch stays in cache and re-parsing the
     * part of it that did not run is cheap. */
    BATCH_WINDOW = 32 * 1024,
    BATCH_ROOM = 128 * 1024,
    REPEATED_ARGUMENTS = 3,
    SHORTEST_BULK = sizeof "$0\r\n\r\n" - 1,
};

enum step { STEP_DONE, STEP_INCOMPLETE, STEP_BAD };

struct parser {
    struct request_batch *batch;
    const struct request_limits *limits;
    struct request_progress *progress;
    const char *start, *end; /* Of the current request, and of the input. */
    size_t lead;             /* The previous request's bytes before its last argument, or 0. */
};

static enum step fail(const struct parser *parser, const char *why) {
    parser->batch->error = why;
    return STEP_BAD;
}

static const char *name_stray_byte(struct request_batch *batch, char byte) {
    snprintf(batch->error_text, sizeof batch->error_text, "expected '$', got '%c'",
             byte ? byte : ' ');
    return batch->error_text;
}

/* Reads the digits of a length line. On STEP_DONE, *at is on the CRLF that ends it. */
static inline enum step read_length(const char **at, const char *end, size_t *length) {
    const char *digit = *at;
    size_t value = 0;
    for (; digit < end && (unsigned)(*digit - '0') <= 9; digit++) {
        if (digit - *at == 18) return STEP_BAD;
        value = value * 10 + (size_t)(*digit - '0');
    }
    if (digit < end && (digit == *at || *digit != '\r')) return STEP_BAD;
    if (end - digit < 2) return STEP_INCOMPLETE;
    if (digit[1] != '\n') return STEP_BAD;
    *at = digit;
    *length = value;
    return STEP_DONE;
}

/* `at` is on the CRLF before a bulk string. Its own CRLF is there too on STEP_DONE, but unchecked:
 * it is the start of the next one. */
static inline enum step read_bulk(const struct parser *parser, const char *at, struct slice *bulk) {
    if (parser->end - at < 3) return STEP_INCOMPLETE;
    if (memcmp(at, "\r\n", 2) != 0) return fail(parser, "expected CRLF after a bulk string");
    if (at[2] != '$') return fail(parser, name_stray_byte(parser->batch, at[2]));
    at += 3;
    enum step step = read_length(&at, parser->end, &bulk->len);
    if (step == STEP_INCOMPLETE) return step;
    if (step == STEP_BAD || bulk->len > parser->limits->argument_size)
        return fail(parser, "invalid bulk length");
    bulk->data = at + 2;
    return (size_t)(parser->end - bulk->data) < bulk->len + 2 ? STEP_INCOMPLETE : STEP_DONE;
}

/* Checks how much of an array has arrived, and keeps nothing but the place. */
static enum step skim_bulks(const struct parser *parser) {
    struct request_progress *progress = parser->progress;
    for (; progress->arguments_left > 0; progress->arguments_left--) {
        struct slice bulk;
        enum step step = read_bulk(parser, parser->start + progress->checked, &bulk);
        if (step != STEP_DONE) return step;
        progress->checked = (size_t)(bulk.data + bulk.len - parser->start);
    }
    return STEP_DONE;
}

/* Items in a batch tend to have one length. Matching eight bytes against the previous header lets
 * the CPU run ahead, where decoding digits would make each argument wait for the one before. */
static enum step read_bulks(const struct parser *parser, const char *at, struct slice *argv,
                            size_t argc, size_t *size) {
    const char *end = parser->end;
    for (size_t i = 0; i < argc;) {
        struct slice bulk;
        enum step step = read_bulk(parser, at, &bulk);
        if (step != STEP_DONE) {
            *parser->progress = (struct request_progress){(size_t)(at - parser->start), argc - i};
            return step;
        }
        argv[i++] = bulk;
        size_t head = (size_t)(bulk.data - at), stride = head + bulk.len;
        const char *previous = at;
        at += stride;
        if (head > 8 || i == argc) continue;
        uint64_t header, next, mask = UINT64_MAX >> (64 - 8 * head);
        memcpy(&header, previous, 8);
        for (; i < argc && (size_t)(end - at) >= stride + 2; at += stride) {
            memcpy(&next, at, 8);
            if ((next ^ header) & mask) break;
            argv[i++] = (struct slice){at + head, bulk.len};
        }
    }
    if (memcmp(at, "\r\n", 2) != 0) return fail(parser, "expected CRLF after a bulk string");
    *size = (size_t)(at + 2 - parser->start);
    return STEP_DONE;
}

/* Earlier requests point into the buffer, so it may only move for the first. */
static enum step make_room(const struct parser *parser, struct buffer *buffer, size_t size) {
    if (buffer->capacity - buffer->len > size) return STEP_DONE;
    if (parser->batch->count > 0) return STEP_INCOMPLETE;
    if (buffer_grow(buffer, size + BATCH_ROOM)) return STEP_DONE;
    buffer->failed = false;
    return fail(parser, "out of memory for the request");
}

static struct slice *next_arguments(const struct request_batch *batch) {
    return (struct slice *)(void *)(batch->arguments.data + batch->arguments.len);
}

static enum step parse_array(const struct parser *parser, struct request *request) {
    const char *at = parser->start + 1;
    bool negative = at < parser->end && *at == '-';
    at += negative;
    size_t argc;
    enum step step = read_length(&at, parser->end, &argc);
    if (step == STEP_INCOMPLETE) return step;
    if (step == STEP_BAD || argc > parser->limits->arguments)
        return fail(parser, "invalid multibulk length");
    if (negative) argc = 0;

    /* Room for arguments follows the bytes that have come, never the count that was declared. */
    if (parser->progress->checked == 0 && argc > (size_t)(parser->end - at) / SHORTEST_BULK)
        *parser->progress = (struct request_progress){(size_t)(at - parser->start), argc};
    if ((step = skim_bulks(parser)) != STEP_DONE) return step;
    step = make_room(parser, &parser->batch->arguments, argc * sizeof(struct slice));
    if (step != STEP_DONE) return step;
    struct slice *argv = next_arguments(parser->batch);
    *request = (struct request){.argv = argv, .argc = argc};
    return read_bulks(parser, at, argv, argc, &request->size);
}

/* A pipeline tends to repeat one command and key with another last argument. One comparison then
 * stands in for parsing, and the shared arguments keep pointing at the earlier bytes. */
static bool parse_repeat(const struct parser *parser, const struct request *previous,
                         struct request *request) {
    size_t lead = parser->lead, argc = previous->argc;
    const struct buffer *arguments = &parser->batch->arguments;
    if ((size_t)(parser->end - parser->start) < lead ||
        arguments->capacity - arguments->len <= argc * sizeof(struct slice) ||
        memcmp(parser->start, parser->start - previous->size, lead) != 0)
        return false;
    struct slice *argv = next_arguments(parser->batch), last;
    if (read_bulk(parser, parser->start + lead, &last) != STEP_DONE ||
        memcmp(last.data + last.len, "\r\n", 2) != 0)
        return false;
    for (size_t i = 0; i + 1 < argc; i++) argv[i] = previous->argv[i];
    argv[argc - 1] = last;
    *request = (struct request){argv, argc, (size_t)(last.data + last.len + 2 - parser->start)};
    return true;
}

static enum step parse_inline(const struct parser *parser, struct request *request) {
    struct request_batch *batch = parser->batch;
    size_t available = (size_t)(parser->end - parser->start), checked = parser->progress->checked;
    if (available > REQUEST_INLINE_LIMIT) available = REQUEST_INLINE_LIMIT;
    const char *newline = memchr(parser->start + checked, '\n', available - checked);
    if (!newline) {
        if (available == REQUEST_INLINE_LIMIT) return fail(parser, "too big inline request");
        parser->progress->checked = available;
        return STEP_INCOMPLETE;
    }
    struct slice line = {parser->start, (size_t)(newline - parser->start)}, word;
    enum step step = make_room(parser, &batch->unquoted, line.len);
    if (step == STEP_DONE)
        step = make_room(parser, &batch->arguments, (line.len / 2 + 1) * sizeof(struct slice));
    if (step != STEP_DONE) return step;

    struct slice *argv = next_arguments(batch);
    *request = (struct request){.argv = argv, .size = line.len + 1};
    enum word_status status;
    while ((status = word_next(&line, batch->unquoted.data + batch->unquoted.len, &word)) ==
           WORD_FOUND) {
        argv[request->argc++] = word;
        batch->unquoted.len += word.len;
    }
    return status == WORD_NONE ? STEP_DONE : fail(parser, "unbalanced quotes in request");
}

static enum step parse_next(struct parser *parser, struct request *request) {
    if (parser->lead > 0 && parse_repeat(parser, request - 1, request)) return STEP_DONE;
    parser->lead = 0;
    if (*parser->start != '*') return parse_inline(parser, request);
    enum step step = parse_array(parser, request);
    if (step == STEP_DONE && request->argc >= 2 && request->argc <= REPEATED_ARGUMENTS) {
        struct slice shared = request->argv[request->argc - 2];
        parser->lead = (size_t)(shared.data + shared.len - parser->start);
    }
    return step;
}

void request_parse(struct request_batch *batch, struct request_progress *progress,
                   struct slice input, const struct request_limits *limits, size_t most) {
    batch->count = batch->arguments.len = batch->unquoted.len = 0;
    batch->error = NULL;
    if (input.len == 0) return;
    struct request_progress forgotten;
    struct parser parser = {batch, limits, progress, input.data, input.data + input.len, 0};
    while (batch->count < most && parser.start < parser.end) {
        struct request *request = &batch->requests[batch->count];
        if (parse_next(&parser, request) != STEP_DONE) return;
        batch->count++;
        batch->arguments.len += request->argc * sizeof(struct slice);
        parser.start += request->size;
        *parser.progress = forgotten = (struct request_progress){0};
        parser.progress = &forgotten;
        if (input.len > BATCH_WINDOW) parser.end = input.data + BATCH_WINDOW;
    }
}

void request_batch_release(struct request_batch *batch) {
    buffer_release(&batch->arguments);
    buffer_release(&batch->unquoted);
}
