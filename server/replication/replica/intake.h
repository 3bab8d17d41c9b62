/* server/replication/replica/intake.h: takes in a source's snapshot and then its stream.
 *
 * The snapshot is built beside the keyspace, which it replaces only once it is whole. If both do
 * not fit, the old copy leaves the memory once the whole snapshot has arrived; the data folder
 * keeps it until the new one is saved. A failure closes the link. */
#pragma once

#include "server/replication/replica/link.h"

/* Acts on what PSYNC was granted with. Both return true if another step may follow at once. */
bool intake_begin(struct link *link);
/* Takes what it can off the front of *input. */
bool intake_step(struct link *link, struct slice *input);
