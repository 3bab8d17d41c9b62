/* Numbered items, so that a test can name millions of them by range. */
#pragma once

#include "filters/filter.h"

/* Tests add no id from here up, so any of these that is found is a false positive. */
#define FIRST_STRANGER ((uint64_t)1 << 62)

/* The id's own eight bytes, borrowed. */
static inline struct filter_item id_item(const uint64_t *id) {
    return (struct filter_item){(const char *)id, sizeof *id};
}

/* The time of every call below. It starts as FILTER_NO_TIME. */
extern struct filter_time ids_now;

static inline void ids_set_time(int64_t ms) {
    ids_now = (struct filter_time){.clock = 1, .ms = ms};
}

struct id_outcomes {
    uint64_t present, added, full, no_memory;
};

struct id_outcomes ids_insert(struct filter *filter, uint64_t first, uint64_t count,
                              struct filter_journal *journal);
/* The same, but asserts that none is refused. */
void ids_add(struct filter *filter, uint64_t first, uint64_t count, struct filter_journal *journal);
uint64_t ids_found(struct filter *filter, uint64_t first, uint64_t count);
void ids_assert_present(struct filter *filter, uint64_t first, uint64_t count);
/* The share of `count` strangers that are found. */
double ids_false_rate(struct filter *filter, uint64_t count);
/* The first id from `first` on that is found. */
uint64_t id_next_found(struct filter *filter, uint64_t first);

enum filter_outcome id_insert(struct filter *filter, uint64_t id, struct filter_journal *journal);
bool id_found(struct filter *filter, uint64_t id);

/* A seeded generator: any starting state will do. */
uint64_t draw_below(uint64_t *state, uint64_t range);
