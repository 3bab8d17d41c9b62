/* server/replication/primary/lag.h: how much of the backlog the feeds may tie up. It judges and
 * trims; dropping a replica is left to the caller. */
#pragma once

#include "server/replication/primary/feeds.h"

/* repl-backlog-size, unless that would crowd out the data. */
uint64_t lag_backlog_size(const struct feeds *feeds);
/* Whether the feed has a place in the stream yet. */
bool lag_holds_backlog(const struct feed *feed);
/* Call it for each record, with where it will end. */
void lag_note_record(struct feeds *feeds, uint64_t end, uint64_t span);
/* Whether it is past client-output-buffer-limit, or the memory there is. Call it often, since it
 * also times the soft limit. */
bool lag_is_too_much(struct feed *feed);
/* Frees what is beyond the backlog's size and needed by no feed. */
void lag_trim_backlog(struct feeds *feeds);
