/* server/storage/import/import.h: takes in Redis's or Valkey's files at start-up: those that
 * --import names, or else those in the data folder. They are only ever read. */
#pragma once

#include "server/base/error.h"
#include "server/config/settings.h"
#include "server/keyspace/keyspace.h"

struct dispatcher;

/* Fills an empty keyspace that has no journal, and logs what was taken and skipped. Blocks. A
 * failure leaves some of the keys in it. */
bool import_run(const struct settings *settings, struct dispatcher *dispatcher,
                struct keyspace *into, struct error *error);
