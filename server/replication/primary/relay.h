/* server/replication/primary/relay.h: takes in records that another server wrote, and passes them
 * on to this one's log and replicas at the same offsets. A replica's stream and a candidate's tail
 * both come through here. */
#pragma once

#include "server/replication/primary/feeds.h"

/* Applies the record that comes next in the history. The journal must be flushed, and is flushed
 * again, so that each batch is one record of the write log and a restart can count them.
 *
 * Returns NULL, or what is wrong. If part of the record may have been applied, the data has been
 * disowned by then. */
const char *relay_apply(struct feeds *feeds, struct record record);

/* For data that may differ from its source's. Nothing can resume from it afterwards. */
void relay_disown(struct feeds *feeds);
