/* What the snapshot and log fuzzers share. */
#pragma once

#include "persistence/folder.h"
#include "protocol/slice.h"

/* Makes a file of `kind` from the input, loads it as start-up would, and uses what it holds. What
 * start-up calls damaged is salvaged. It aborts if a loaded keyspace cannot be stored again.
 *
 * An input that starts with the file's magic is the file. Any other is a series of records, each
 * a type, a size in two bytes and a payload, and is given a header and right checksums. */
void storage_fuzz(enum file_kind kind, struct slice input);
