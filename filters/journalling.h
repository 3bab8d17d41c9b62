/* filters/journalling.h: writes the records that filter_replay applies. Private to filters/.
 * Every function accepts a NULL journal. */
#pragma once

#include "filters/engine.h"

/* An effect's first byte. Stored: a changed format takes a new number. Those from
 * LOADING_EFFECT up belong to chunked loads. */
enum effect_type {
    EFFECT_INSERT = 1,    /* Hashes. */
    EFFECT_INSERT_AT = 2, /* A window's age in 8 bytes, then hashes. */
    EFFECT_REMOVE = 3,    /* One hash. */
    EFFECT_COMPACT = 4,
    EFFECT_CLEAR = 5,
    EFFECT_EXCLUDE = 6,    /* The item. */
    EFFECT_READMIT = 7,    /* The item. */
    EFFECT_INCOMPLETE = 8, /* One byte: 1 sets the mark and 0 lifts it. */
    EFFECT_TIE = 9,        /* A window's new clock, its offset and the age, in 8 bytes each. */
};

enum { EFFECT_AGE_SIZE = 8 };

void effect_record(struct filter_journal *journal, enum effect_type type, const void *payload,
                   size_t size);
/* Records those of one batch's hashes whose outcomes say that they changed the filter. */
void effect_record_inserts(struct filter_journal *journal, const struct filter *filter,
                           const struct filter_hash *hashes, const uint8_t *outcomes, size_t count);
