/* server/storage/source.h: somewhere that data comes from: a Bloomery primary, a Redis primary, or
 * Redis's append-only file. A source decodes and applies. Its driver moves the bytes.
 *
 * A source gives one whole copy, and then the changes that followed it:
 *
 *   begin -> receive... -> load... -> (the driver adopts the copy) -> apply...
 *
 * The copy is built beside the server's keyspace, so a failure before the adoption loses nothing.
 * A failure of `apply` means that the data may differ from the source's. `begin` starts afresh from
 * any state. Only the loop's thread may use a source. */
#pragma once

#include "server/base/error.h"
#include "server/keyspace/keyspace.h"

struct source;

struct source_progress {
    size_t taken; /* The driver drops this many bytes from the front of its input. */
    bool more;    /* It stopped for time's sake: call again soon, even with no new input. */
};

struct source_kind {
    /* A copy follows, which stands at `offset` in the source's stream of changes. */
    bool (*begin)(struct source *source, uint64_t offset, struct error *error);
    /* The copy's next bytes, without the framing of the transfer. */
    bool (*receive)(struct source *source, struct slice bytes, struct error *error);
    /* Does a short step of work. Call it after the last byte, until *loaded is not NULL. The driver
     * then owns that keyspace. */
    bool (*load)(struct source *source, struct keyspace **loaded, struct error *error);
    /* Applies the whole changes at the start of `input`, which begins with the first byte that has
     * not been taken. Sets *progress, also on failure. */
    bool (*apply)(struct source *source, struct slice input, struct source_progress *progress,
                  struct error *error);
    /* The bytes have stopped coming, and the driver has dropped those that were not taken. Frees an
     * unfinished copy or change. Changes may go on later from `offset`. */
    void (*interrupt)(struct source *source);
    /* How far the source's stream has been applied. */
    uint64_t (*offset)(const struct source *source);
};

/* An implementation embeds it. */
struct source {
    const struct source_kind *kind;
};
