/* server/keyspace/effect_reader.h: takes a journal's batch apart into its effects.
 *
 * This is the only code that parses effects, so replay and salvage cannot disagree about them. It
 * trusts none of the bytes and looks at no keyspace: whether an effect fits the data, and whether
 * its databases exist, is for the caller to decide. docs/formats.md gives the encoding. */
#pragma once

#include "server/keyspace/value.h"

#define NO_EXPIRY INT64_MAX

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

struct key_place {
    unsigned db;
    struct slice key; /* Empty for an effect on a whole database. */
};

/* Its slices are borrowed from the batch. */
struct parsed_effect {
    enum effect type;
    struct key_place subject;
    struct key_place target; /* The same as the subject, unless the effect names a second place. */
    int64_t expires_ms;      /* Of EFFECT_PUT and EFFECT_EXPIRY. */
    struct value value;      /* Of EFFECT_PUT. The caller stores it or releases it. */
    struct slice change;     /* Of EFFECT_CHANGE. */
};

/* Reads the effect at the start of `batch` and moves past it. After a failure there is nothing to
 * release, and the rest of the batch cannot be read. */
enum value_status effect_read(struct decoder *batch, value_type_finder *find_type,
                              struct parsed_effect *out);
