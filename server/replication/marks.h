/* server/replication/marks.h: pairs places in this server's journal with places in a stream.
 *
 * The write log and held replies go by the journal's offsets, and replicas by the stream's. Both
 * only grow. When there is no room, the latest marks are merged, and every answer below then errs
 * on the side that makes someone wait longer. Start it zeroed; it allocates nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MARKS_MOST = 256 };

struct mark {
    uint64_t journal, stream;
};

struct marks {
    struct mark ring[MARKS_MOST];
    size_t first, count;
};

void marks_clear(struct marks *marks);
/* Nothing will be asked about the journal before `settled`, so marks before it are dropped. */
void marks_add(struct marks *marks, struct mark mark, uint64_t settled);

/* How much of the stream the journal holds up to that offset, and the reverse. 0 if unknown. */
uint64_t marks_stream_within(const struct marks *marks, uint64_t journal);
uint64_t marks_journal_within(const struct marks *marks, uint64_t stream);
/* The least of the stream that holds all the journal up to that offset, or `otherwise`. */
uint64_t marks_stream_covering(const struct marks *marks, uint64_t journal, uint64_t otherwise);
