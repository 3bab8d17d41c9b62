/* A journal that keeps its effects, to replay them into another filter. */
#pragma once

#include "filters/filter.h"

struct tape {
    struct filter_journal journal; /* Hand this to the filters. */
    uint8_t *bytes;                /* Each effect follows its size, which takes four bytes. */
    size_t size, room;
    size_t effects, changes;
};

struct tape tape_make(void);
/* Replays every effect, asserting success, and leaves the tape empty. */
void tape_play(struct tape *tape, struct filter *filter);
void tape_release(struct tape *tape);
