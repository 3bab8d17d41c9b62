/* server/replication/redis/migration.h: following a Redis primary. The link does the talking, and
 * hands over the source's settings, its snapshot and then its commands.
 *
 * A call that fails with an error means that the migration must stop: asking again would bring the
 * same data. The error says why, and INFO shows it until the next migration_reset. */
#pragma once

#include "server/base/error.h"
#include "server/replication/needs.h"

/* Ask these one at a time, each as CONFIG GET <pattern>, before every PSYNC. */
#define MIGRATION_CONFIG_PATTERNS                                                                  \
    { "bf-*", "cf-*" }

struct migration;

/* Once, at start-up: it adds an INFO section. NULL without memory. */
struct migration *migration_create(const struct replication_needs *server);
void migration_destroy(struct migration *migration); /* Accepts NULL. */
/* Forgets the source. For when REPLICAOF names another, or none. */
void migration_reset(struct migration *migration);

/* Takes the names and values that the source answered, in turn; none if it refused. The setting
 * migration-source-defaults fills any gaps. *changed says that there is no copy yet that was made
 * with these, in which case the link must ask for a full sync. */
bool migration_set_defaults(struct migration *migration, const struct slice *pairs, size_t count,
                            bool *changed, struct error *error);
/* Whether such an answer still gives the defaults that were last set. */
bool migration_has_defaults(const struct migration *migration, const struct slice *pairs,
                            size_t count);

/* The snapshot is spooled to a nameless file in the data folder, then loaded in steps. Beginning
 * again, as after a broken connection, discards what had come. */
bool migration_snapshot_begin(struct migration *migration, struct error *error);
/* The RDB bytes alone, without the transfer's framing. */
bool migration_snapshot_write(struct migration *migration, struct slice bytes, struct error *error);
/* Call it once a turn of the loop after the last byte, until *loaded is not NULL. The caller then
 * owns that keyspace, and must adopt it before migration_apply. */
bool migration_snapshot_load(struct migration *migration, struct keyspace **loaded,
                             struct error *error);

struct migration_progress {
    size_t applied;  /* Drop these bytes, and add them to the replication offset. */
    bool ack_wanted; /* REPLCONF GETACK was among them. */
    bool more;       /* It stopped for time's sake: call again next turn, even with no new input. */
};

/* Applies the whole commands and whole transactions at the start of `input`, which must begin with
 * the first byte not yet applied. *progress is set on failure too. */
bool migration_apply(struct migration *migration, struct slice input,
                     struct migration_progress *progress, struct error *error);
/* The link dropped the input that had not been applied, as it does when a connection breaks. */
void migration_drop_input(struct migration *migration);
