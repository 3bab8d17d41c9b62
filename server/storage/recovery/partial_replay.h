/* server/storage/recovery/partial_replay.h: replays effects over data that has gaps. */
#pragma once

#include "server/keyspace/keyspace.h"

/* `harmed` is a set of names, held as a keyspace with as many databases. False without memory. */
bool salvage_note_harm(struct keyspace *harmed, unsigned db, struct slice key);

/* Applies those of a batch's effects that fit. A key that misses one joins `harmed`, and leaves it
 * when it is deleted or replaced. VALUE_BAD_DATA: the rest of the batch could not be read. */
enum value_status salvage_replay(struct keyspace *keyspace, struct keyspace *harmed,
                                 struct slice batch);
