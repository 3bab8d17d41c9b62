/* server/keyspace/recipe.h: values that are computed from other keys.
 *
 * A recipe is a short run of bytes: a value type, a method that only that type understands, and the
 * names of the sources. Equal sources give equal values, so the journal carries the recipe instead
 * of the result. A derivation is one computing of it. It borrows the sources, so its slow part can
 * run on another thread. Everything else here belongs to the loop's thread. */
#pragma once

#include "server/keyspace/loan.h"

/* A recipe is one of these three, followed by its sources. The first is for the type's `derive`.
 * The second copies its only source. The third reads what value_write wrote into its only source,
 * which has one region. */
void recipe_begin(struct buffer *recipe, unsigned type_id, struct slice method);
void recipe_begin_copy(struct buffer *recipe);
void recipe_begin_unpack(struct buffer *recipe);
/* `source` is NULL for a key that is missing. */
void recipe_add_source(struct buffer *recipe, const struct keyspace *keyspace,
                       const struct entry *source);

/* For reading the names of a recipe's sources, which recipe_next_source gives in order. */
struct decoder recipe_sources(struct slice recipe);
/* False at the end or on bad data. A missing key has a `key.data` of NULL. */
bool recipe_next_source(struct decoder *sources, struct place *out);

/* Starts zeroed. */
struct derivation {
    enum value_status status;
    const char *reason; /* With VALUE_BAD_DATA, a static sentence or NULL. */

    /* The rest is private. */
    struct value value;
    struct buffer recipe;
    const struct value_type *type;
    value_type_finder *find_type;
    struct ingredients ingredients;
    struct loan *loan;
};

/* Copies the untrusted recipe and borrows its sources, as for loan_begin. False sets `status`.
 * Either way, call derivation_end. */
bool derivation_begin(struct derivation *derivation, struct keyspace *keyspace, struct slice recipe,
                      bool is_replay, loan_recall *recall, void *borrower);
/* The slow part, for any thread. It sets `status`. */
void derivation_run(struct derivation *derivation);
bool derivation_is_of(const struct derivation *derivation, struct slice recipe);
/* Whether its sources are still what their names hold now. */
bool derivation_is_current(const struct derivation *derivation, const struct keyspace *keyspace);
/* After a run with VALUE_OK, once. The caller owns the value. */
struct value derivation_take(struct derivation *derivation);
/* Returns the sources, and releases a value that was not taken. It is left zeroed. */
void derivation_end(struct derivation *derivation);

/* Lets a replica compute values ahead of the effects that store them. keyspace_replay calls it. */
struct forerunner {
    void (*announce)(struct forerunner *forerunner, struct slice recipe, bool is_coming);
    /* Gives up the recipe's value if it has that, made from the sources as they are now. */
    bool (*take)(struct forerunner *forerunner, struct slice recipe, struct value *out);
};

/* NULL for none. */
void keyspace_set_forerunner(struct keyspace *keyspace, struct forerunner *forerunner);
