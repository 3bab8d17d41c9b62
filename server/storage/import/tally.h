/* server/storage/import/tally.h: counts keys by type, in a fixed amount of memory. */
#pragma once

#include "server/values/rdb.h"

enum { TALLY_TYPES = 16 };

/* Start it zeroed. Types that find no row count as "other". */
struct tally {
    struct {
        char type[TYPE_NAME_SIZE];
        uint64_t keys;
    } rows[TALLY_TYPES];
    size_t row_count;
    uint64_t keys;
};

void tally_add(struct tally *tally, const char *type);
/* Appends "type=keys,type=keys". */
void tally_write(const struct tally *tally, struct buffer *out);
