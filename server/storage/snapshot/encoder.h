/* server/storage/snapshot/encoder.h: turns the keyspace, as it stood at one instant, into blocks
 * of snapshot items, while commands go on changing it. Only the keyspace's thread may use it, and
 * the keyspace must outlive snapshot_encoder_stop. */
#pragma once

#include "server/keyspace/walk.h"

/* A block is handed over once it has this many bytes. */
enum { SNAPSHOT_BLOCK_SIZE = 256 << 10 };

struct snapshot_encoder {
    /* Takes the bytes of `block` and leaves it empty, or sets block.failed. It may be called in
     * the middle of a command, so it must not touch the keyspace or this encoder's progress. */
    void (*emit)(struct snapshot_encoder *encoder);
    struct buffer block; /* Once `failed` is set, the snapshot is void. */
    uint64_t keys;

    struct keyspace *keyspace; /* NULL unless it is running. */
    struct walk *walk;         /* NULL once every key has been seen. */
    struct list open_values;
    uint64_t values_opened;
};

/* This instant is the cut. */
void snapshot_encoder_start(struct snapshot_encoder *encoder, struct keyspace *keyspace,
                            void (*emit)(struct snapshot_encoder *encoder));
/* Does some tens of microseconds of work. True once the last block has been emitted. */
bool snapshot_encoder_step(struct snapshot_encoder *encoder);
/* Finished or not. Harmless for one that is zeroed or stopped. */
void snapshot_encoder_stop(struct snapshot_encoder *encoder);
