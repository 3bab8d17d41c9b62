#include "server/replication/redis/stream.h"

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

/* The request at `offset`; NULL if it is incomplete, or malformed, which batch.error tells. */
static const struct request *parse_at(struct stream *stream, struct slice input, size_t offset) {
    request_parse(&stream->batch, &stream->progress,
                  (struct slice){input.data + offset, input.len - offset}, &limits, 1);
    return stream->batch.count > 0 ? stream->batch.requests : NULL;
}

static bool is_named(const struct request *request, const char *name) {
    return request->argc > 0 && slice_is(request->argv[0], name);
}

static bool apply_request(struct mirror *mirror, const struct request *request,
                          struct migration_progress *progress, struct error *error) {
    if (request->argc > 0 && !mirror_apply(mirror, request->argv, request->argc, error))
        return false;
    progress->ack_wanted |=
        request->argc > 1 && is_named(request, "replconf") && slice_is(request->argv[1], "getack");
    return true;
}

/* Nothing else runs meanwhile, and the journal is not flushed, so this is atomic as it is. */
static bool apply_transaction(struct stream *stream, struct mirror *mirror, struct slice bytes,
                              struct migration_progress *progress, struct error *error) {
    for (size_t at = 0; at < bytes.len;) {
        const struct request *request = parse_at(stream, bytes, at);
        if (!request) return error_set(error, "there is not enough memory for a transaction");
        if (!apply_request(mirror, request, progress, error)) return false;
        at += request->size;
    }
    return true;
}

bool stream_apply(struct stream *stream, struct mirror *mirror, struct slice input,
                  struct migration_progress *progress, struct error *error) {
    int64_t deadline_us = clock_steady_us() + TIME_SHARE_US;
    while (progress->applied + stream->held < input.len && !progress->more) {
        const struct request *request = parse_at(stream, input, progress->applied + stream->held);
        if (!request)
            return !stream->batch.error ||
                   error_set(error, "the source's stream is malformed: %s", stream->batch.error);
        size_t size = stream->held + request->size;
        if (stream->held == 0 && !is_named(request, "multi")) {
            if (!apply_request(mirror, request, progress, error)) return false;
            progress->applied += size;
        } else if (is_named(request, "exec")) {
            struct slice transaction = {input.data + progress->applied, size};
            stream->held = 0;
            if (!apply_transaction(stream, mirror, transaction, progress, error)) return false;
            progress->applied += size;
        } else {
            stream->held = size;
        }
        progress->more =
            progress->applied + stream->held < input.len && clock_steady_us() > deadline_us;
    }
    return true;
}
