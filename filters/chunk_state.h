/* filters/chunk_state.h: what a filter remembers while it is loaded or dumped in chunks. Private to
 * filters/.
 *
 * A filter's body is its regions laid end to end. A load's progress is part of the filter's
 * stored state, so that a restart or a replica never takes a partial filter for a whole one. */
#pragma once

#include "filters/engine.h"

/* The first byte of an effect that transfer_replay applies. */
enum { TRANSFER_EFFECT = 0x40 };

struct body_range {
    uint64_t begin, end;
};

struct filter_transfer {
    bool loading;
    bool closed;                 /* The body's final size is known. */
    uint64_t dump_id;            /* Native chunks of one filter all carry this. */
    uint64_t pass;               /* And those taken in one generation, this. */
    struct body_range *received; /* Sorted; no two touch. */
    uint32_t received_count, received_room;
    /* Not stored, and zero while loading. */
    uint64_t stamp; /* Tells this filter from any other that its key holds, before or after. */
    uint64_t dumpers;
};

/* Part of a body, borrowed. */
struct body_piece {
    uint64_t offset;
    const uint8_t *bytes;
    size_t size;
    uint64_t pass;
    bool closes;
};

/* The part of a header that only a loading filter has. */
void transfer_encode(const struct filter *filter, struct encoder *encoder);
enum filter_status transfer_decode(struct filter *filter, struct decoder *decoder);
void transfer_release(struct filter *filter);
/* `effect` starts after the TRANSFER_EFFECT byte. */
enum filter_status transfer_replay(struct filter *filter, struct decoder *effect);

/* Gives the filter a zeroed transfer if it has none. NULL if memory is refused. */
struct filter_transfer *transfer_attach(struct filter *filter);

/* Writes a piece, and ends the load if nothing is then missing. FILTER_FULL if it would leave too
 * many gaps. A completed body that its engine rejects leaves the filter loading although it has
 * every byte. */
enum filter_status transfer_store(struct filter *filter, const struct body_piece *piece,
                                  struct filter_journal *journal);
bool transfer_has_every_byte(struct filter *filter);

uint64_t body_size(struct filter *filter);
/* Bytes from `offset` to the end of the region that holds it; 0 past the body's end. */
uint64_t body_run_at(struct filter *filter, uint64_t offset);
/* These three need a range inside the body. */
void body_read(struct filter *filter, uint64_t offset, uint8_t *out, size_t size);
void body_write(struct filter *filter, const struct body_piece *piece);
bool body_holds(struct filter *filter, const struct body_piece *piece);
