/* filters/loading.h: which parts of a filter LOADCHUNK has delivered so far. Private to filters/.
 *
 * This is part of the filter's stored state, so that a restart or a replica never takes a partial
 * filter for a whole one. The filter owns it, and has none once the load is complete. */
#pragma once

#include "filters/body.h"

/* The first byte of an effect that loading_replay applies. */
enum { LOADING_EFFECT = 0x40 };

struct body_range {
    uint64_t begin, end;
};

struct filter_loading {
    bool closed;                 /* The body's final size is known. */
    uint64_t dump_id;            /* Native chunks of one filter all carry this. */
    uint64_t pass;               /* And those taken in one generation, this. */
    struct body_range *received; /* Sorted; no two touch. */
    uint32_t received_count, received_room;
};

/* The part of a header that only a loading filter has. */
void loading_encode(const struct filter *filter, struct encoder *encoder);
enum filter_status loading_decode(struct filter *filter, struct decoder *decoder);
void loading_release(struct filter *filter);
/* `effect` starts after the LOADING_EFFECT byte. */
enum filter_status loading_replay(struct filter *filter, struct decoder *effect);

/* Makes a whole filter a loading one that has received nothing. NULL if memory is refused. */
struct filter_loading *loading_attach(struct filter *filter);

/* Writes a piece, and ends the load if nothing is then missing. FILTER_FULL if it would leave too
 * many gaps. A completed body that its engine rejects leaves the filter loading although it has
 * every byte. */
enum filter_status loading_store(struct filter *filter, const struct body_piece *piece,
                                 struct filter_journal *journal);
bool loading_has_every_byte(struct filter *filter);
