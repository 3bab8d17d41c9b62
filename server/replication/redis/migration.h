/* server/replication/redis/migration.h: following a Redis or Valkey primary.
 *
 * Redis streams commands, not bits, and what a command does to a filter depends on the module's
 * version and settings, which the stream does not tell. So the link asks for them before each
 * PSYNC, and the migration keeps asking on a connection of its own while the link is up.
 *
 *   none -> syncing    the source has answered the questions
 *        -> following  its snapshot has loaded
 *        -> syncing    its answers have changed, or it has sent a new snapshot
 *        -> stopped    some data or command cannot be copied exactly
 *
 * Every failure of the migration's source stops it, because asking again would bring the same data.
 * INFO shows the cause until migration_reset. Only the loop's thread may use it. */
#pragma once

#include "server/replication/needs.h"
#include "server/storage/source.h"

struct migration;

/* Once, at start-up: it adds an INFO section. NULL without memory. */
struct migration *migration_create(const struct replication_needs *server);
void migration_destroy(struct migration *migration); /* Accepts NULL. */
/* Forgets the source. For when REPLICAOF names another, or none. */
void migration_reset(struct migration *migration);

/* It lives as long as the migration. Its `interrupt` also closes the second connection. */
struct source *migration_source(struct migration *migration);

enum migration_verdict {
    MIGRATION_UNDECIDED, /* More input is needed. */
    MIGRATION_UNCHANGED, /* The copy was made under these answers, so it may go on or resume. */
    MIGRATION_CHANGED,   /* Sync in full. If the link could have resumed, disown the copy. */
    MIGRATION_TRY_AGAIN, /* Close the link and open it again. */
    MIGRATION_STOPPED,   /* Trying again would not help. */
};

/* Whole requests, to send once the link has logged in. They are static. */
struct slice migration_questions(void);
/* Takes the answers off the front of *input, once all of them have come. The last two verdicts set
 * the error. */
enum migration_verdict migration_take_answers(struct migration *migration, struct slice *input,
                                              struct error *error);

/* Call it several times a second, from PSYNC's answer until the link closes. It gives
 * MIGRATION_UNCHANGED, or else MIGRATION_CHANGED or MIGRATION_TRY_AGAIN with the error set; the
 * link closes for both. */
enum migration_verdict migration_watch(struct migration *migration, struct error *error);
/* How much of the stream had been applied when the answers were last found unchanged. UINT64_MAX
 * if they cannot change, or cannot be asked for. */
uint64_t migration_checked_offset(const struct migration *migration);
