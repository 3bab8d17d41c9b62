/* filters/body.h: a filter's body, which is its regions laid end to end. Private to filters/.
 * Nothing here allocates or can fail. */
#pragma once

#include "filters/engine.h"

/* Part of a body, borrowed. */
struct body_piece {
    uint64_t offset;
    const uint8_t *bytes;
    size_t size;
    uint64_t pass;
    bool closes;
};

uint64_t body_size(struct filter *filter);
/* Bytes from `offset` to the end of the region that holds it; 0 past the body's end. */
uint64_t body_run_at(struct filter *filter, uint64_t offset);
/* These three need a range inside the body. */
void body_read(struct filter *filter, uint64_t offset, uint8_t *out, size_t size);
void body_write(struct filter *filter, const struct body_piece *piece);
bool body_holds(struct filter *filter, const struct body_piece *piece);
