/* persistence/rdb/packed.h: the elements of a listpack, or of a ziplist, which Redis used before
 * version 7. The bytes are untrusted, and borrowed throughout. */
#pragma once

#include "persistence/rdb/reader.h"

struct packed_list {
    struct rdb_reader bytes; /* Its `problem` says whether the list was malformed. */
    bool is_ziplist;
};

struct packed_element {
    struct rdb_bytes text; /* An integer's text is in `digits`, so do not move the struct. */
    char digits[21];
};

struct packed_list packed_open(struct rdb_bytes bytes, bool is_ziplist);
/* False at the end, or at a problem. */
bool packed_next(struct packed_list *list, struct packed_element *element);
