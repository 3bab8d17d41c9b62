#include "server/storage/import/mirror/stream.h"

#include "server/base/clock.h"
#include "server/base/memory.h"

enum { TIME_SHARE_US = 2000 };

/* The source has accepted these requests already, under its own limits. */
static const struct request_limits limits = {INT32_MAX, UINT32_MAX};

void stream_init(struct stream *stream) {
    *stream = (struct stream){.batch = {.arguments = EMPTY_BUFFER, .unquoted = EMPTY_BUFFER}};
}

void stream_reset(struct stream *stream) {
    request_batch_release(&stream->batch);
    stream_init(stream);
}

/* What stands at the start of some input. */
struct piece {
    struct request request; /* Its `size` is 0 if it is incomplete, or malformed. */
    const char *fault;      /* NULL unless it is malformed. */
};

/* Between its commands, a file may have lines of annotation and a link may have empty lines.
 * Anything else would pass for an inline command, but can only be damage. */
static struct piece piece_at(struct stream *stream, struct slice input, size_t offset) {
    struct slice rest = {input.data + offset, input.len - offset};
    if (rest.data[0] == '#' || rest.data[0] == '\r' || rest.data[0] == '\n') {
        size_t window = rest.len < REQUEST_INLINE_LIMIT ? rest.len : REQUEST_INLINE_LIMIT;
        const char *end = memchr(rest.data, '\n', window);
        if (end) return (struct piece){.request.size = (size_t)(end - rest.data) + 1};
        return (struct piece){.fault = window < REQUEST_INLINE_LIMIT ? NULL : "a line has no end"};
    }
    if (rest.data[0] != '*') return (struct piece){.fault = "there are bytes that are no command"};
    request_parse(&stream->batch, &stream->progress, rest, &limits, 1);
    if (stream->batch.count == 0) return (struct piece){.fault = stream->batch.error};
    return (struct piece){.request = stream->batch.requests[0]};
}

static bool is_named(struct request request, const char *name) {
    return request.argc > 0 && slice_is(request.argv[0], name);
}

static bool apply_request(struct mirror *mirror, struct request request, struct error *error) {
    return request.argc == 0 || mirror_apply(mirror, request.argv, request.argc, error);
}

/* Nothing else runs meanwhile, and the journal is not flushed, so this is atomic as it is. */
static bool apply_transaction(struct stream *stream, struct mirror *mirror, struct slice bytes,
                              struct error *error) {
    for (size_t at = 0; at < bytes.len;) {
        struct request request = piece_at(stream, bytes, at).request;
        if (request.size == 0)
            return error_set(error, "there is not enough memory for a transaction");
        if (!apply_request(mirror, request, error)) return false;
        at += request.size;
    }
    return true;
}

bool stream_apply(struct stream *stream, struct mirror *mirror, struct slice input,
                  struct source_progress *progress, struct error *error) {
    int64_t deadline_us = clock_steady_us() + TIME_SHARE_US;
    *progress = (struct source_progress){0};
    while (progress->taken + stream->held < input.len && !progress->more) {
        struct piece piece = piece_at(stream, input, progress->taken + stream->held);
        if (piece.fault) return error_set(error, "the commands are malformed: %s", piece.fault);
        if (piece.request.size == 0) return true;
        size_t size = stream->held + piece.request.size;
        if (stream->held == 0 && !is_named(piece.request, "multi")) {
            if (!apply_request(mirror, piece.request, error)) return false;
            progress->taken += size;
        } else if (is_named(piece.request, "exec")) {
            struct slice transaction = {input.data + progress->taken, size};
            stream->held = 0;
            if (!apply_transaction(stream, mirror, transaction, error)) return false;
            progress->taken += size;
        } else {
            stream->held = size;
        }
        progress->more =
            progress->taken + stream->held < input.len && clock_steady_us() > deadline_us;
    }
    return true;
}
