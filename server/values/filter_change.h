/* server/values/filter_change.h: how filters and their changes reach the keyspace's journal and
 * files. Only the thread that owns the keyspace may use it. */
#pragma once

#include "server/keyspace/keyspace.h"

/* Stored in logs, as the first byte of a change. */
enum filter_change_tag {
    CHANGE_FILTER = 1,    /* The filter's own effect. */
    CHANGE_REPLACEMENT,   /* The replacement's own effect. */
    CHANGE_MERGE,         /* Sized source keys. */
    CHANGE_REBUILD_START, /* The replacement's header. */
    CHANGE_REBUILD_COMMIT,
    CHANGE_REBUILD_ABORT,
    CHANGE_REBUILD_START_WITH_TOKEN, /* The token in 8 bytes, and the replacement's header. */
    CHANGE_REBUILD_CONTEST,          /* An abort that leaves the key contested. */
    CHANGE_REBUILD_SETTLE,
};

/* Passes a filter's effects on to the keyspace, each behind the tag. */
struct filter_change {
    struct filter_journal journal;
    struct keyspace *keyspace;
    struct entry *entry;
    uint8_t tag;
};

/* Call before changing the entry's value. The result lives in `change`. */
struct filter_journal *filter_change_begin(struct filter_change *change, struct keyspace *keyspace,
                                           struct entry *entry, enum filter_change_tag tag);

/* The same for entry->value.filter: pass the result to the call that changes it. */
static inline struct filter_journal *
filter_value_change(struct filter_change *change, struct keyspace *keyspace, struct entry *entry) {
    return filter_change_begin(change, keyspace, entry, CHANGE_FILTER);
}

/* A filter's header, after its size. */
void filter_header_append(const struct filter *filter, struct buffer *out);
/* As filter_header_read, with the memory for data, for a filter that has to be of this kind. */
enum filter_status filter_header_parse(struct slice header, enum filter_kind kind,
                                       struct filter **out);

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
