/* server/replication/backlog.h: the latest bytes of a stream, by offset.
 *
 * It owns its bytes, which lie in blocks so that neither growing nor trimming moves any. Start it
 * zeroed. A slice that it returns lasts until the next change. */
#pragma once

#include "protocol/buffer.h"

struct backlog {
    uint64_t start, end; /* It holds the bytes from `start` up to `end`. */

    struct buffer blocks; /* Pointers. Those before `first` have been freed. */
    size_t first;
};

/* Frees every byte, and goes on from `offset`. */
void backlog_reset(struct backlog *backlog, uint64_t offset);
/* `end` always moves past the bytes. Without memory (false), everything up to there is lost. */
bool backlog_append(struct backlog *backlog, struct slice bytes);
/* Frees the whole blocks that lie before `offset`. */
void backlog_trim(struct backlog *backlog, uint64_t offset);
/* Some of the bytes from `offset` on, which is from `start` to `end`; none only at `end`. */
struct slice backlog_read(const struct backlog *backlog, uint64_t offset);
