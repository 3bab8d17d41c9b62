/* server/values/rebuild.h: refilling a Bloom filter while the old one goes on answering.
 *
 * A value is either at rest or has a replacement. A start makes the replacement. From then on it
 * takes every add to the live filter, and the items that the rebuild's driver sends. A commit puts
 * it in the live filter's place, and an abort frees it.
 *
 * A commit is safe only if the replacement has had everything that its driver sent. So whatever
 * may have lost a step aborts the rebuild, and the driver of an aborted rebuild, who may not know
 * yet, must never be taken for the driver of a later one. A token tells them apart. Where a rebuild
 * without a token is aborted, its key is "contested": one that starts there without a token belongs
 * to the connection that started it. Nothing that the server sees proves the old driver gone, since
 * it may sleep through whole rebuilds, so only an operator's word settles the key.
 *
 * Every change is journalled. Only the thread that owns the keyspaces may use these calls, or
 * release a value that has a rebuild. */
#pragma once

#include "server/values/filter_change.h"

/* Who asks for a step. */
struct rebuild_driver {
    uint64_t token;      /* 0 for none. */
    uint64_t connection; /* Never 0. */
};

/* Takes over `replacement`, which is new and empty, even on failure (false: no memory). */
bool rebuild_start(struct keyspace *keyspace, struct entry *entry, struct filter *replacement,
                   struct rebuild_driver driver);
/* Whether `driver` may fill or commit the rebuild that is under way. */
bool rebuild_obeys(const struct entry *entry, struct rebuild_driver driver);
/* False if the replacement could not take an item. The rebuild has been aborted then, so that it
 * can never be committed without that item. */
bool rebuild_insert(struct keyspace *keyspace, struct entry *entry, const struct slice *items,
                    size_t count, size_t *added);
void rebuild_end(struct keyspace *keyspace, struct entry *entry, bool commit);
/* Makes the key uncontested. A rebuild under way goes on. */
void rebuild_settle(struct keyspace *keyspace, struct entry *entry);

/* Aborts every rebuild in the keyspace and returns how many there were. Call it after a promotion
 * or a recovery that may have lost writes, before any client's command and once the keyspace has
 * its journal. It takes time for each rebuild, not for each key, and cannot fail. */
size_t rebuild_abort_all(struct keyspace *keyspace);

/* The rebuild's share of the filter types' operations; see struct value_type. */
void rebuild_placed(struct entry *entry);
void rebuild_release(struct value *value);
void rebuild_encode(const struct value *value, struct buffer *header);
/* A failure may leave something for rebuild_release. */
enum filter_status rebuild_decode(struct value *value, struct decoder *header);
enum filter_status rebuild_replay(struct keyspace *keyspace, struct entry *entry,
                                  enum filter_change_tag tag, struct decoder *change);
