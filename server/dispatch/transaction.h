/* server/dispatch/transaction.h: MULTI and WATCH. */
#pragma once

#include "server/dispatch/command.h"

extern const struct command_family transaction_commands;

/* Copies the call into the session's transaction and replies. */
void transaction_queue(struct call *call);
/* Follows the error that refused a request, whose command is NULL if unknown. It makes EXEC fail;
 * if EXEC itself was refused, the transaction ends there. */
void transaction_refuse(struct call *call, const struct command *command);
/* Leaves MULTI and forgets every watched key. */
void transaction_reset(struct session *session, struct keyspace *keyspace);
/* Queued commands, or -1 outside MULTI. */
int64_t transaction_length(const struct session *session);
