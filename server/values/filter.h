/* server/values/filter.h: filters as values, and their changes as effects. */
#pragma once

#include "server/values/types.h"

const struct value_type *filter_value_type(enum filter_kind kind);
/* The value takes the filter over. */
struct value filter_value_of(struct filter *filter);

/* Passes a filter's effects on to the keyspace. */
struct filter_change {
    struct filter_journal journal;
    struct keyspace *keyspace;
    struct entry *entry;
    uint8_t tag;
};

/* Call before changing entry->value.filter, and pass the result to the call that does. It lives
 * in `change`. */
struct filter_journal *filter_value_change(struct filter_change *change, struct keyspace *keyspace,
                                           struct entry *entry);

/* As filter_insert. During a rebuild every item also goes to rebuild_insert. */
void filter_value_insert(struct keyspace *keyspace, struct entry *entry, const struct slice *items,
                         size_t count, bool only_absent, uint8_t *outcomes);

/* As filter_merge, with the sources named by keys in the entry's database. */
enum filter_status filter_value_merge(struct keyspace *keyspace, struct entry *entry,
                                      const struct slice *keys, size_t count, const char **reason);

/* Takes over `replacement`, which is new and empty. */
void rebuild_start(struct keyspace *keyspace, struct entry *entry, struct filter *replacement);
/* False if the replacement could not take an item. The rebuild has been aborted then, so that it
 * can never be committed without that item. */
bool rebuild_insert(struct keyspace *keyspace, struct entry *entry, const struct slice *items,
                    size_t count, size_t *added);
void rebuild_end(struct keyspace *keyspace, struct entry *entry, bool commit);

_Static_assert(sizeof(struct slice) == sizeof(struct filter_item) &&
                   offsetof(struct slice, len) == offsetof(struct filter_item, len),
               "arguments are passed to filters as they are");

static inline const struct filter_item *filter_items(const struct slice *arguments) {
    return (const struct filter_item *)arguments;
}

/* The index of the first item that was not taken, or `count`. */
static inline size_t first_refusal(const uint8_t *outcomes, size_t count) {
    uint8_t seen = 0;
    for (size_t i = 0; i < count; i++) seen |= outcomes[i];
    if (seen <= FILTER_ITEM_ADDED) return count;
    size_t i = 0;
    while (outcomes[i] <= FILTER_ITEM_ADDED) i++;
    return i;
}

static inline bool value_is_filter(const struct value *value) {
    return value->type->id <= VALUE_CUCKOO;
}
