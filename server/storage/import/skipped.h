/* server/storage/import/skipped.h: the source's keys of types that we lack.
 *
 * Their names are kept so that each is counted once, and so that a command which would carry
 * something of one into our keys is noticed. The source does not say when a collection has lost
 * its last element, so a name may outlast its key. */
#pragma once

#include "server/storage/import/tally.h"

/* Redis keeps a HyperLogLog in a string, but changes it with commands that we lack. */
#define HYPERLOGLOG_TYPE "hyperloglog"

bool value_is_hyperloglog(const struct value *value);

struct skipped {
    /* Each holds the name of its type, as a string, and has its key's expiry. Nothing expires. */
    struct keyspace *names;
    struct tally met; /* Keys, whether or not they still exist. */
    uint64_t commands;
};

bool skipped_init(struct skipped *skipped, unsigned databases); /* False without memory. */
void skipped_release(struct skipped *skipped);                  /* Leaves it zeroed. */

/* NULL if the name is not known. */
struct entry *skipped_find(const struct skipped *skipped, unsigned db, struct slice key);
bool skipped_is(const struct skipped *skipped, unsigned db, struct slice key, const char *type);
void skipped_forget(struct skipped *skipped, unsigned db, struct slice key);
void skipped_flush(struct skipped *skipped, unsigned db);

/* These return false without memory. skipped_remember replaces what was known and counts nothing;
 * skipped_notice counts and remembers a name that is new. */
bool skipped_remember(struct skipped *skipped, unsigned db, struct slice key, const char *type,
                      int64_t expires_ms);
bool skipped_notice(struct skipped *skipped, unsigned db, struct slice key, const char *type);

struct type_name {
    char text[TYPE_NAME_SIZE];
};

/* "unknown" for NULL. */
struct type_name skipped_type(const struct entry *entry);
/* The keys that are known, and have not expired by `now_ms`. */
struct tally skipped_remaining(const struct skipped *skipped, int64_t now_ms);
