/* server/replication/redis/suspense.h: holds reads back while an add may have failed only here.
 *
 * A change of the source's filter settings is found a moment late. In that moment a filter may be
 * made smaller here than there, and refuse an item that the source took. So once an add has found a
 * filter full, reads wait until the settings have been checked as of the latest filter that relied
 * on them. Offsets are those of the source's stream. */
#pragma once

#include "server/dispatch/gates.h"

struct suspense {
    struct gates *gates;
    struct checkpoint checkpoint;
    struct list waiting;
    uint64_t relied_offset, awaited_offset;
    int64_t began_us;
};

/* The struct must not move afterwards, and needs suspense_end before it goes. */
void suspense_init(struct suspense *suspense, struct gates *gates);
/* A filter that relies on the settings has been made by this offset. */
void suspense_note_reliance(struct suspense *suspense, uint64_t offset);
void suspense_note_full_filter(struct suspense *suspense, uint64_t checked_offset);
void suspense_note_check(struct suspense *suspense, uint64_t checked_offset);
/* Lets reads go on. For when the copy is given up, or is this server's own. */
void suspense_end(struct suspense *suspense);
