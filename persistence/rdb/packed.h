/* persistence/rdb/packed.h: the elements of Redis's packed lists: the listpack, the ziplist that
 * came before version 7, and the zipmap that came before that. The bytes are untrusted, and
 * borrowed throughout. Nothing is allocated. */
#pragma once

#include "persistence/rdb/reader.h"

enum packing { PACKED_LISTPACK, PACKED_ZIPLIST, PACKED_ZIPMAP };

struct packed_list {
    struct rdb_reader bytes; /* Its `problem` says whether the list was malformed. */
    enum packing packing;
    uint64_t taken;
};

struct packed_element {
    struct rdb_bytes text; /* An integer's text is in `digits`, so do not move the struct. */
    char digits[21];
};

struct packed_list packed_open(struct rdb_bytes bytes, enum packing packing);
/* False at the end, or at a problem. */
bool packed_next(struct packed_list *list, struct packed_element *element);
