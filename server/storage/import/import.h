/* server/storage/import/import.h: takes in Redis's or Valkey's files at start-up.
 *
 * Those are the files that --import names, or else the ones that lie in the data folder. The latter
 * are taken once. Until the server has stored keys of its own there, each start takes them afresh,
 * so a start that is interrupted loses nothing. After that a small file records the fact, so that
 * they do not come back when every key has been deleted. Redis's files are only ever read. */
#pragma once

#include "server/base/error.h"
#include "server/config/settings.h"
#include "server/keyspace/keyspace.h"

struct dispatcher;

/* Whether a data folder that holds no keys of ours has Redis's files to be taken. `has_snapshot`
 * says whether it has a snapshot of ours. */
bool import_is_due(const struct settings *settings, bool has_snapshot);

/* Fills an empty keyspace that has no journal, and logs what was taken and skipped. Blocks. A
 * failure leaves some of the keys in it. */
bool import_run(const struct settings *settings, struct dispatcher *dispatcher,
                struct keyspace *into, struct error *error);

/* Call it once the data folder durably holds an import, or keys of the server's own. */
void import_settle(const struct settings *settings);
