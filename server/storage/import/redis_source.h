/* server/storage/import/redis_source.h: Redis's data as a source: a snapshot, and then commands. A
 * primary's link and an append-only file both have that form. */
#pragma once

#include "server/storage/import/mirror/stream.h"
#include "server/storage/import/rdb_import.h"

/* A snapshot on its way. Until it has loaded, what is known of the earlier copy stands. */
struct arrival {
    FILE *input; /* NULL for a copy that has no keys. */
    bool is_spool;
    uint64_t size, offset;
    struct keyspace *keyspace; /* NULL until loading begins. */
    struct rdb_import import;
    struct skipped skipped;
};

/* Its driver sets the mirror's traits before `apply`, and may read the rest. */
struct redis_source {
    struct source source;
    const struct settings *settings;
    struct mirror mirror;
    struct stream stream;
    struct arrival arrival;
    uint64_t offset;
    /* These two are of the snapshot that loaded last. */
    struct import_report report;
    struct rdb_notes notes;
};

/* Commands go to `keyspace`, which the driver may name later, in mirror.keyspace. Received bytes
 * wait in a nameless file in the data folder. */
void redis_source_open(struct redis_source *redis, const struct settings *settings,
                       struct dispatcher *dispatcher, struct keyspace *keyspace);
/* Frees all that it holds. It may begin again. */
void redis_source_release(struct redis_source *redis);

/* In place of `receive`: the snapshot starts at the present position of `file`, which has `size`
 * bytes left and stays the caller's. Once it has loaded, the file stands just after it. */
void redis_source_borrow_file(struct redis_source *redis, FILE *file, uint64_t size);
