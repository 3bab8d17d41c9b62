/* server/keyspace/internal.h: what the keyspace's own files share. */
#pragma once

#include "server/keyspace/expiry.h"

struct database {
    struct table keys;
    struct expiry_queue expiring;
    struct table watched;
};

/* The keys of a flushed database, waiting to be freed. */
struct retired_keys {
    struct retired_keys *next;
    struct table keys;
    uint64_t cursor;
    bool predates_walk; /* Flushed before the current walk began, so no part of it. */
};

/* An entry whose walk_mark differs from `mark` has not been shown to `visit` yet. */
struct walk {
    entry_visitor *visit; /* NULL when there is no walk. */
    void *context;
    unsigned db;
    uint64_t cursor;
    uint8_t mark;
};

struct keyspace {
    struct journal *journal;
    value_type_finder *find_type;
    int64_t now_ms;
    bool follower;
    struct walk walk;
    struct retired_keys *retired;
    bool behind;     /* keyspace_tidy left work undone. */
    size_t arrivals; /* Keys stored and expiries set since then. */
    struct keyspace_stats stats;
    struct {
        size_t size_at, bytes_at;
    } change; /* Where the reserved change lies in the journal's batch. */
    unsigned database_count;
    struct database databases[];
};

/* Stored in logs. Each effect is this byte, a database and, but for EFFECT_FLUSH, a key. */
enum effect {
    EFFECT_PUT = 1, /* Expiry, value. */
    EFFECT_DELETE,
    EFFECT_EXPIRY, /* Expiry. */
    EFFECT_MOVE,   /* Database, key. */
    EFFECT_COPY,   /* Database, key. */
    EFFECT_FLUSH,
    EFFECT_CHANGE, /* Sized bytes for the value's type. */
};

/* These journal an effect, before the entry goes or after it has been set. */
void effect_put(struct keyspace *keyspace, struct entry *entry, bool blank);
void effect_delete(struct keyspace *keyspace, const struct entry *entry);
void effect_expiry(struct keyspace *keyspace, const struct entry *entry);
void effect_transfer(struct keyspace *keyspace, enum effect effect, const struct entry *from,
                     const struct entry *to);
void effect_flush(struct keyspace *keyspace, unsigned db);

void watch_disturb(struct keyspace *keyspace, const struct entry *entry);
/* Those who watch a key that the database holds, or with `missing_too` any key of it. */
void watch_disturb_database(struct keyspace *keyspace, unsigned db, bool missing_too);
void watch_init_database(struct database *database);

void entry_free(struct entry *entry);
/* Leaves the database empty. */
void retire_keys(struct keyspace *keyspace, struct database *database);
