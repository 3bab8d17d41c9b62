/* server/replication/primary/waits.h: clients that are blocked in WAIT.
 *
 * The caller owns the list. A wait leaves it when it is answered or its client has gone. */
#pragma once

#include "server/dispatch/command.h"
#include "server/replication/primary/feeds.h"

/* Defers the call until `replicas` have confirmed `offset` or the time is up (0: never), and then
 * replies with how many have. */
void waits_add(struct list *waits, struct feeds *feeds, struct call *call, uint64_t offset,
               size_t replicas, uint64_t timeout_ms);
/* Answers those that have what they wait for. */
void waits_review(struct list *waits);
/* Answers all of them with an error. */
void waits_fail(struct list *waits, const char *error);
