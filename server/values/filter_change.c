#include "server/values/filter_change.h"

#include "server/base/memory.h"

static uint8_t *reserve_tagged(struct filter_journal *journal, size_t most) {
    struct filter_change *change = (struct filter_change *)journal;
    uint8_t *room = keyspace_reserve_change(change->keyspace, change->entry, 1 + most);
    if (!room) return NULL;
    *room = change->tag;
    return room + 1;
}

static void commit_tagged(struct filter_journal *journal, size_t size, size_t changes) {
    struct filter_change *change = (struct filter_change *)journal;
    keyspace_commit_change(change->keyspace, change->entry, 1 + size, changes);
}

struct filter_journal *filter_change_begin(struct filter_change *change, struct keyspace *keyspace,
                                           struct entry *entry, enum filter_change_tag tag) {
    keyspace_will_change(keyspace, entry);
    *change = (struct filter_change){{reserve_tagged, commit_tagged}, keyspace, entry, tag};
    return &change->journal;
}

void filter_header_append(const struct filter *filter, struct buffer *out) {
    size_t size = filter_header_size(filter);
    buffer_append_varint(out, size);
    uint8_t *room = (uint8_t *)buffer_reserve(out, size);
    if (!room) return;
    filter_header_write(filter, room);
    out->len += size;
}

enum filter_status filter_header_parse(struct slice header, enum filter_kind kind,
                                       struct filter **out) {
    enum filter_status status =
        filter_header_read((const uint8_t *)header.data, header.len, memory_for_data(), out);
    if (status != FILTER_OK || filter_kind(*out) == kind) return status;
    filter_destroy(*out);
    *out = NULL;
    return FILTER_BAD_DATA;
}
