/* server/replication/redis/skipped.h: the source's keys of types that we lack.
 *
 * Their names are kept so that each is counted once, and so that a command which would carry
 * something of one into our keys is noticed. The source does not say when a collection has lost
 * its last element, so a name may outlast its key. */
#pragma once

#include "server/storage/import/import.h"

struct skipped {
    struct keyspace *names; /* Each holds the name of its type, as a string. */
    struct tally tally;     /* Keys met, whether or not they still exist. */
    uint64_t commands;
};

bool skipped_init(struct skipped *skipped, unsigned databases); /* False without memory. */
void skipped_release(struct skipped *skipped);                  /* Leaves it zeroed. */

/* NULL if the name is not known. */
struct entry *skipped_find(const struct skipped *skipped, unsigned db, struct slice key);
void skipped_forget(struct skipped *skipped, unsigned db, struct slice key);
void skipped_flush(struct skipped *skipped, unsigned db);

/* These return false without memory. skipped_remember replaces what was known and counts nothing;
 * skipped_notice counts and remembers a name that is new. */
bool skipped_remember(struct skipped *skipped, unsigned db, struct slice key, const char *type,
                      bool expires);
bool skipped_notice(struct skipped *skipped, unsigned db, struct slice key, const char *type);

struct type_name {
    char text[TYPE_NAME_SIZE];
};

/* "unknown" for NULL. */
struct type_name skipped_type(const struct entry *entry);
