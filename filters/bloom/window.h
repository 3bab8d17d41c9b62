/* filters/bloom/window.h: what a sliding window can do beyond an engine. Private to filters/.
 *
 * A window counts milliseconds of its own, its "age", and stamps each add with it. The age must
 * never run faster than real time, or an item would lapse early. There are two ways to tell it:
 *
 *   - The window is tied to the clock of whoever added to it last, by a stored offset. A reader of
 *     that same clock knows the age exactly, even after a restart.
 *   - Anyone else, such as a replica or the same server after a reboot, takes the age of the latest
 *     change and adds what has passed since the change arrived. That can only be too little.
 *
 * Only adds move the stored age, and they are journalled. Lookups work it out and keep nothing. */
#pragma once

#include "filters/engine.h"

struct window_tie {
    uint64_t clock; /* 0 if there is none. */
    int64_t offset; /* The age, less that clock's reading. */
};

static inline bool is_window(const struct filter *filter) {
    return filter->engine->id == ENGINE_WINDOW;
}

/* Every function below needs a window. */

/* With FILTER_NO_TIME, the age at the latest change. */
int64_t window_age(const struct filter *filter, struct filter_time now);
/* Notes when the latest change arrived, unless that is known already. */
void window_note_arrival(struct filter *filter, struct filter_time now);
void window_copy_arrival(struct filter *copy, const struct filter *filter);

struct window_tie window_tie(const struct filter *filter);
/* Ties it to a clock, as a change made at `age`. False if a number is out of range. */
bool window_set_tie(struct filter *filter, struct window_tie tie, int64_t age);

/* The age that the next inserts get. With `replayed`, they are changes that have just arrived. */
void window_date_inserts(struct filter *filter, int64_t age, bool replayed);
int64_t window_insert_age(const struct filter *filter);

/* As the engine's lookup, info and estimated_rate, which answer for the latest change's age. */
void window_lookup(const struct filter *filter, int64_t age, const struct filter_hash *hashes,
                   size_t count, uint8_t *found);
struct filter_info window_info(const struct filter *filter, int64_t age);
double window_estimated_rate(const struct filter *filter, int64_t age);
