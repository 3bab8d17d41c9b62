/* server/replication/primary/snapshot_source.h: reads the snapshot file off the loop, a piece
 * ahead of its sender.
 *
 * Only the loop's thread may call it. The first three fields may be read; the rest are private. */
#pragma once

#include <uv.h>

#include "protocol/slice.h"

struct storage;

struct snapshot_source {
    uint64_t size, taken;
    struct slice piece; /* Read and not yet taken. */
    int error;          /* An errno. */

    uv_loop_t *loop;
    uv_fs_t request;
    uv_work_t closing;
    int file;
    bool reading;
    void (*ready)(void *context); /* NULL once closed. */
    void *context;
    char bytes[];
};

/* Opens the latest snapshot. `ready` is called from the loop whenever `piece` or `error` has been
 * set. Returns 0 or an errno. */
int snapshot_source_open(uv_loop_t *loop, struct storage *storage, void (*ready)(void *context),
                         void *context, struct snapshot_source **out);
/* Drops the first `size` bytes of the piece. */
void snapshot_source_take(struct snapshot_source *source, size_t size);
/* The memory goes once the loop has run. Accepts NULL. */
void snapshot_source_close(struct snapshot_source *source);
