/* server/storage/import/import.h: loads a Redis snapshot at start-up. */
#pragma once

#include "server/base/error.h"
#include "server/keyspace/keyspace.h"

/* The whole of a file, leaving out expired keys, and logs what was taken and skipped. A failure
 * leaves some of the keys in `into`. */
bool import_rdb(struct keyspace *into, const char *path, struct error *error);
