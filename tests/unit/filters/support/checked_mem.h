/* An allocator that counts, refuses on demand, and notices when sizes do not add up. */
#pragma once

#include <stdint.h>

#include "filters/support/mem.h"

struct checked_mem {
    struct filter_mem mem; /* Hand this to the filters. */
    size_t bytes, blocks;  /* Held now. */
    size_t limit;          /* Requests that would hold more than this are refused. */
    size_t granted;        /* This many more requests succeed, and all later ones are refused. */
    size_t refusals;
};

/* Refuses nothing until `limit` or `granted` is lowered. */
struct checked_mem checked_mem_make(void);
/* Fails the test unless every block has come back. */
void checked_mem_assert_empty(const struct checked_mem *mem);
