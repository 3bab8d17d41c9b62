/* server/keyspace/expiry.h: the keys of one database that expire, soonest first. */
#pragma once

#include "server/keyspace/keyspace.h"

/* A binary heap; each entry remembers its slot. Starts zeroed. */
struct expiry_queue {
    struct entry **entries;
    size_t count, capacity;
};

/* Makes sure that the next expiry_set cannot fail. */
bool expiry_reserve(struct expiry_queue *queue);
/* Sets entry->expires_ms, and adds, moves or removes the entry to match. */
void expiry_set(struct expiry_queue *queue, struct entry *entry, int64_t expires_ms);
/* Leaves it empty, and the entries as they are. */
void expiry_release(struct expiry_queue *queue);
