/* server/keyspace/effect_reader.h: takes a journal's batch apart into its effects.
 *
 * This is the only code that parses effects, so replay and salvage cannot disagree about them. It
 * trusts none of the bytes and looks at no keyspace: whether an effect fits the data, and whether
 * its databases exist, is for the caller to decide. docs/formats.md gives the encoding. */
#pragma once

#include "server/keyspace/keyspace.h"

/* Stored in logs, as the first byte of an effect. */
enum effect_kind {
    EFFECT_PUT = 1, /* The subject gets `value` and `expires_ms`. */
    EFFECT_DELETE,
    EFFECT_EXPIRY,
    EFFECT_MOVE,
    EFFECT_COPY,
    EFFECT_FLUSH,  /* Of the subject's database. */
    EFFECT_CHANGE, /* `payload` is for the `replay` of the subject's type. */
    EFFECT_SWAP,   /* Of the subject's database and the target's. */
    /* The subject gets `expires_ms` and the value of the recipe in `payload`: see recipe.h. */
    EFFECT_DERIVE,
    /* These two change nothing and have no subject. They say that an EFFECT_DERIVE with the recipe
     * in `payload` is coming, and that it is not coming after all. */
    EFFECT_ANNOUNCE,
    EFFECT_RETRACT,
};

/* Slices are borrowed from the batch. Fields that its kind does not name are undefined. */
struct effect {
    enum effect_kind kind;
    struct place subject, target; /* The same, except in a move, a copy or a swap. */
    int64_t expires_ms;
    struct value value;
    struct slice payload;
    struct slice bytes; /* All of it, which is a batch too. */
};

/* Reads the next effect; `in` must have bytes left. After VALUE_OK the caller owns the value of an
 * EFFECT_PUT, and passes the effect to effect_release or to keyspace_apply. */
enum value_status effect_read(struct decoder *in, value_type_finder *find_type, struct effect *out);
void effect_release(struct effect *effect);
