/* server/replication/redis/stream.h: cuts a Redis primary's stream into commands, and holds back a
 * transaction until all of it has come. */
#pragma once

#include "server/replication/redis/migration.h"
#include "server/replication/redis/mirror.h"

struct stream {
    struct request_batch batch;
    struct request_progress progress; /* Of the request at `held`. */
    size_t held; /* Bytes at the start of the input that are known to be an open transaction. */
};

void stream_init(struct stream *stream);
/* Forgets the input seen so far, and frees its memory. The stream stays usable. */
void stream_reset(struct stream *stream);
/* As migration_apply, adding to *progress. */
bool stream_apply(struct stream *stream, struct mirror *mirror, struct slice input,
                  struct migration_progress *progress, struct error *error);
