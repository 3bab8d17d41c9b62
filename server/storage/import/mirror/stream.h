/* server/storage/import/mirror/stream.h: cuts Redis's bytes into commands for a mirror, and holds
 * back a transaction until all of it has come. */
#pragma once

#include "protocol/request.h"
#include "server/storage/import/mirror/mirror.h"
#include "server/storage/source.h"

struct stream {
    struct request_batch batch;
    struct request_progress progress; /* Of the request at `held`. */
    size_t held; /* Bytes at the start of the input that are known to be an open transaction. */
};

void stream_init(struct stream *stream);
/* Forgets the input seen so far, and frees its memory. The stream stays usable. */
void stream_reset(struct stream *stream);
/* As a source's `apply`. */
bool stream_apply(struct stream *stream, struct mirror *mirror, struct slice input,
                  struct source_progress *progress, struct error *error);
