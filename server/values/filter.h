/* server/values/filter.h: filters as values. A value owns its filter. Every call here that changes
 * one journals the change, and only the thread that owns the keyspace may make it. */
#pragma once

#include "server/values/filter_change.h"
#include "server/values/rebuild.h"
#include "server/values/types.h"

const struct value_type *filter_value_type(enum filter_kind kind);
/* The value takes the filter over. */
struct value filter_value_of(struct filter *filter);

/* As filter_insert. During a rebuild every item also goes to rebuild_insert. */
void filter_value_insert(struct keyspace *keyspace, struct entry *entry, const struct slice *items,
                         size_t count, bool only_absent, uint8_t *outcomes);

/* As filter_merge, with the sources named by keys in the entry's database. */
enum filter_status filter_value_merge(struct keyspace *keyspace, struct entry *entry,
                                      const struct slice *keys, size_t count, const char **reason);

/* Marks the entry's filter as one that may lack items, or lifts the mark; see
 * filter_is_incomplete. Marking also aborts a rebuild, which may lack items too. Cannot fail. */
void filter_value_set_incomplete(struct keyspace *keyspace, struct entry *entry, bool incomplete);
/* Stands in for a filter that was lost whole, whose missing key would read as "absent": stores an
 * empty, marked one that can grow. NULL without memory. */
struct entry *filter_value_put_lost(struct keyspace *keyspace, unsigned db, struct slice key,
                                    enum filter_kind kind);

static inline bool value_is_filter(const struct value *value) {
    return value->type->id <= VALUE_CUCKOO;
}
