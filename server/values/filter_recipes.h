/* server/values/filter_recipes.h: the changes to a filter that read all of it, as recipes (see
 * keyspace/recipe.h). Each makes a new filter, so the old one goes on answering meanwhile. */
#pragma once

#include "server/values/types.h"

/* Stored in logs, as the first byte of the method. */
enum filter_method {
    FILTER_MERGE_INTO_FIRST = 1, /* A copy of the first source, with the others merged in. */
    FILTER_MERGE_INTO_NEW,       /* A new filter like the first source, with all merged in. */
    FILTER_COMPACT_COPY,         /* A copy of the only source, compacted. */
    FILTER_REMOVE_FROM_COPY,     /* The same, without the item that is the rest of the method. */
};

/* The `derive` of the filter types. */
enum value_status filter_derive(const struct ingredients *from, struct value *out,
                                const char **reason);
