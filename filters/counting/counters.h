/* filters/counting/counters.h: one array of 4-bit counters, laid out in cache lines.
 *
 *     | bank 0: `rows` lines | bank 1 | ... |        line: | sector | sector | sector | sector |
 *
 * An item has one line in each bank, and one of the 32 counters in each sector of those lines, so
 * it never counts twice in one place. A counter that reaches 15 has lost count and stays there.
 * Any contents are safe to use. */
#pragma once

#include "filters/hash.h"
#include "filters/support/prefetch.h"

enum {
    COUNTERS_LINE = 64,
    COUNTERS_SECTORS = 4,
    COUNTERS_PICK_BITS = 5,
    COUNTERS_PER_SECTOR = 1 << COUNTERS_PICK_BITS,
    COUNTERS_SATURATED = 15,
    COUNTERS_MAX_BANKS = 32,
};
#define COUNTERS_MAX_ROWS (UINT64_C(1) << 40)

struct counters_shape {
    uint64_t rows; /* 0 if nothing can be built. */
    /* With more counters above zero than this, the error rate might not hold. */
    uint64_t most_in_use;
    uint8_t banks;
};

struct counters {
    struct region lines;
    struct counters_shape shape;
    uint64_t in_use; /* Counters above zero. */
    uint64_t salt;   /* Makes an item's counters independent of those in other arrays. */
};

/* The smallest array whose `most_in_use` is out of reach of `capacity` items. */
struct counters_shape counters_plan(uint64_t capacity, double error_rate);
bool counters_shape_is_valid(struct counters_shape shape);
uint64_t counters_shape_bytes(struct counters_shape shape);
/* The chance that a new item matches, now. */
double counters_rate(const struct counters *counters);
/* Moves a count of different items by one, if the counters in use speak against it. */
uint64_t counters_correct(const struct counters *counters, uint64_t items);

/* The least of the item's counters. */
unsigned counters_least(const struct counters *counters, struct filter_hash hash);
/* True if the item did not match before. */
bool counters_add(struct counters *counters, struct filter_hash hash);
/* For an item that matches. True if it no longer does. */
bool counters_remove(struct counters *counters, struct filter_hash hash);

struct counters_probe {
    size_t line; /* Its offset in bytes. */
    uint32_t picks;
};

static inline struct counters_probe counters_probe(const struct counters *counters,
                                                   struct filter_hash hash, uint64_t bank) {
    uint64_t mixed = hash.low + hash.high * (2 * bank + 1) +
                     (counters->salt * COUNTERS_MAX_BANKS + bank) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    uint64_t row = bank * counters->shape.rows + hash_to_range(mixed, counters->shape.rows);
    return (struct counters_probe){row * COUNTERS_LINE, (uint32_t)(mixed ^ mixed >> 32)};
}

/* The counter that `picks` chooses in a sector, as a count of nibbles from the line's start. */
static inline unsigned counters_nibble(uint32_t picks, unsigned sector) {
    return sector * COUNTERS_PER_SECTOR +
           (picks >> sector * COUNTERS_PICK_BITS) % COUNTERS_PER_SECTOR;
}

static inline unsigned counters_get(const uint8_t *line, unsigned nibble) {
    return line[nibble / 2] >> nibble % 2 * 4 & COUNTERS_SATURATED;
}

/* Over the banks [first, end), as below. */
static inline void counters_prefetch(const struct counters *counters, struct filter_hash hash,
                                     unsigned first, unsigned end) {
    for (unsigned bank = first; bank < end; bank++)
        prefetch_line(counters->lines.bytes + counters_probe(counters, hash, bank).line);
}

static inline bool counters_match(const struct counters *counters, struct filter_hash hash,
                                  unsigned first, unsigned end) {
    unsigned product = 1;
    for (unsigned bank = first; bank < end && product != 0; bank++) {
        struct counters_probe probe = counters_probe(counters, hash, bank);
        product = 1;
        for (unsigned sector = 0; sector < COUNTERS_SECTORS; sector++)
            product *= counters_get(counters->lines.bytes + probe.line,
                                    counters_nibble(probe.picks, sector));
    }
    return product != 0;
}
