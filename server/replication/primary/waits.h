/* server/replication/primary/waits.h: clients that are blocked in WAIT, kept in a list. */
#pragma once

#include "server/replication/primary/feeds.h"

/* Blocks the session until `replicas` have confirmed `offset` or the time is up (0: never), and
 * then replies with how many have. False without memory. */
bool waits_add(struct list *waits, struct feeds *feeds, struct session *session, uint64_t offset,
               size_t replicas, uint64_t timeout_ms);
/* Answers those that have what they wait for. */
void waits_review(struct list *waits);
/* Answers all of them with an error. Their memory goes once the loop has run. */
void waits_fail(struct list *waits, const char *error);
