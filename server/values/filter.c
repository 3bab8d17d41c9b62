#include "server/values/filter.h"

#include "filters/dump/chunks.h"
#include "server/base/memory.h"

/* Stored in logs, as the first byte of a change. */
enum change_tag {
    CHANGE_FILTER = 1,    /* The filter's own effect. */
    CHANGE_REPLACEMENT,   /* The replacement's own effect. */
    CHANGE_MERGE,         /* Sized source keys. */
    CHANGE_REBUILD_START, /* The replacement's header. */
    CHANGE_REBUILD_COMMIT,
    CHANGE_REBUILD_ABORT,
};

enum { REBUILD_PART = 1024 };

const struct value_type *filter_value_type(enum filter_kind kind) {
    if (kind == FILTER_BLOOM) return &bloom_type;
    return kind == FILTER_COUNTING ? &counting_type : &cuckoo_type;
}

struct value filter_value_of(struct filter *filter) {
    return (struct value){.type = filter_value_type(filter_kind(filter)), .filter = filter};
}

static enum value_status value_status_of(enum filter_status status) {
    if (status == FILTER_OK) return VALUE_OK;
    return status == FILTER_NO_MEMORY ? VALUE_NO_MEMORY : VALUE_BAD_DATA;
}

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

static struct filter_journal *begin_change(struct filter_change *change, struct keyspace *keyspace,
                                           struct entry *entry, enum change_tag tag) {
    keyspace_will_change(keyspace, entry);
    *change = (struct filter_change){{reserve_tagged, commit_tagged}, keyspace, entry, tag};
    return &change->journal;
}

struct filter_journal *filter_value_change(struct filter_change *change, struct keyspace *keyspace,
                                           struct entry *entry) {
    return begin_change(change, keyspace, entry, CHANGE_FILTER);
}

void rebuild_start(struct keyspace *keyspace, struct entry *entry, struct filter *replacement) {
    struct filter_change change;
    struct filter_journal *journal = begin_change(&change, keyspace, entry, CHANGE_REBUILD_START);
    entry->value.replacement = replacement;
    size_t size = filter_header_size(replacement);
    uint8_t *room = reserve_tagged(journal, size);
    if (!room) return;
    filter_header_write(replacement, room);
    commit_tagged(journal, size, 1);
}

void rebuild_end(struct keyspace *keyspace, struct entry *entry, bool commit) {
    struct filter_change change;
    struct filter_journal *journal = begin_change(
        &change, keyspace, entry, commit ? CHANGE_REBUILD_COMMIT : CHANGE_REBUILD_ABORT);
    struct value *value = &entry->value;
    filter_destroy(commit ? value->filter : value->replacement);
    if (commit) value->filter = value->replacement;
    value->replacement = NULL;
    if (reserve_tagged(journal, 0)) commit_tagged(journal, 0, 1);
}

bool rebuild_insert(struct keyspace *keyspace, struct entry *entry, const struct slice *items,
                    size_t count, size_t *added) {
    struct filter_change change;
    struct filter_journal *journal = begin_change(&change, keyspace, entry, CHANGE_REPLACEMENT);
    struct filter *replacement = entry->value.replacement;
    filter_advance(replacement, keyspace_time(keyspace));
    uint8_t outcomes[REBUILD_PART];
    *added = 0;
    for (size_t done = 0; done < count; done += REBUILD_PART) {
        size_t part = count - done < REBUILD_PART ? count - done : REBUILD_PART;
        filter_insert(replacement, filter_items(items + done), part, false, outcomes, journal);
        if (first_refusal(outcomes, part) < part) {
            rebuild_end(keyspace, entry, false);
            return false;
        }
        for (size_t i = 0; i < part; i++) *added += outcomes[i];
    }
    return true;
}

void filter_value_insert(struct keyspace *keyspace, struct entry *entry, const struct slice *items,
                         size_t count, bool only_absent, uint8_t *outcomes) {
    struct filter_change change;
    struct filter_journal *journal = filter_value_change(&change, keyspace, entry);
    filter_insert(entry->value.filter, filter_items(items), count, only_absent, outcomes, journal);
    size_t added;
    if (entry->value.replacement) rebuild_insert(keyspace, entry, items, count, &added);
}

/* `keys` holds sized names. */
static enum filter_status merge_keys(struct keyspace *keyspace, struct entry *entry,
                                     struct decoder keys, bool force, const char **reason) {
    struct buffer sources = EMPTY_BUFFER;
    enum filter_status status = FILTER_OK;
    while (status == FILTER_OK && keys.left > 0) {
        const struct entry *source = keyspace_peek(keyspace, entry->db, decode_sized(&keys));
        if (keys.failed || !source || source->value.type != entry->value.type)
            status = FILTER_BAD_DATA;
        else
            buffer_append(&sources, &source->value.filter, sizeof(struct filter *));
    }
    if (sources.failed) status = FILTER_NO_MEMORY;
    if (status == FILTER_OK)
        status = filter_merge(entry->value.filter, (const void *)sources.data,
                              sources.len / sizeof(struct filter *), force, reason);
    buffer_release(&sources);
    return status;
}

enum filter_status filter_value_merge(struct keyspace *keyspace, struct entry *entry,
                                      const struct slice *keys, size_t count, const char **reason) {
    struct buffer names = EMPTY_BUFFER;
    for (size_t i = 0; i < count; i++) buffer_append_sized(&names, keys[i]);
    struct filter_change change;
    struct filter_journal *journal = begin_change(&change, keyspace, entry, CHANGE_MERGE);
    enum filter_status status =
        names.failed ? FILTER_NO_MEMORY
                     : merge_keys(keyspace, entry, decoder_of(buffer_slice(&names)), false, reason);
    uint8_t *room = status == FILTER_OK ? reserve_tagged(journal, names.len) : NULL;
    if (room) {
        if (names.len > 0) memcpy(room, names.data, names.len);
        commit_tagged(journal, names.len, 1);
    }
    buffer_release(&names);
    return status;
}

static enum filter_status replay_rebuild_start(struct value *value, const struct decoder *header) {
    if (value->replacement || value->type != &bloom_type) return FILTER_BAD_DATA;
    struct filter *replacement;
    enum filter_status status =
        filter_header_read(header->at, header->left, memory_for_data(), &replacement);
    if (status != FILTER_OK) return status;
    if (filter_kind(replacement) != FILTER_BLOOM || filter_seal(replacement) != FILTER_OK) {
        filter_destroy(replacement);
        return FILTER_BAD_DATA;
    }
    value->replacement = replacement;
    return FILTER_OK;
}

static enum value_status replay(struct keyspace *keyspace, struct entry *entry,
                                struct decoder *change) {
    struct value *value = &entry->value;
    enum change_tag tag = (enum change_tag)decode_uint(change, 1);
    const char *reason;
    switch (tag) {
    case CHANGE_FILTER:
        return value_status_of(chunk_replay(&value->filter, change->at, change->left));
    case CHANGE_MERGE: return value_status_of(merge_keys(keyspace, entry, *change, true, &reason));
    case CHANGE_REBUILD_START: return value_status_of(replay_rebuild_start(value, change));
    case CHANGE_REPLACEMENT:
        if (!value->replacement) return VALUE_BAD_DATA;
        return value_status_of(filter_replay(value->replacement, change->at, change->left));
    case CHANGE_REBUILD_COMMIT:
    case CHANGE_REBUILD_ABORT:
        if (!value->replacement) return VALUE_BAD_DATA;
        rebuild_end(keyspace, entry, tag == CHANGE_REBUILD_COMMIT);
        return VALUE_OK;
    default: return VALUE_BAD_DATA;
    }
}

static void release(struct value *value) {
    filter_destroy(value->filter);
    filter_destroy(value->replacement);
}

/* A rebuild belongs to its key; a copy has none. */
static enum value_status copy(const struct value *value, struct value *out) {
    *out = (struct value){.type = value->type};
    return value_status_of(filter_copy(value->filter, &out->filter));
}

static size_t memory(const struct value *value) {
    return filter_info(value->filter).memory +
           (value->replacement ? filter_info(value->replacement).memory : 0);
}

static void append_header(const struct filter *filter, struct buffer *out) {
    size_t size = filter_header_size(filter);
    buffer_append_varint(out, size);
    uint8_t *room = (uint8_t *)buffer_reserve(out, size);
    if (!room) return;
    filter_header_write(filter, room);
    out->len += size;
}

static void encode(const struct value *value, struct buffer *header) {
    append_header(value->filter, header);
    if (value->replacement) append_header(value->replacement, header);
}

static enum filter_status read_header(struct decoder *in, enum filter_kind kind,
                                      struct filter **out) {
    struct slice header = decode_sized(in);
    enum filter_status status =
        filter_header_read((const uint8_t *)header.data, header.len, memory_for_data(), out);
    return status == FILTER_OK && filter_kind(*out) != kind ? FILTER_BAD_DATA : status;
}

static enum value_status decode(enum filter_kind kind, struct slice header, struct value *out) {
    struct decoder in = decoder_of(header);
    *out = (struct value){.type = filter_value_type(kind)};
    enum filter_status status = read_header(&in, kind, &out->filter);
    if (status == FILTER_OK && in.left > 0 && kind == FILTER_BLOOM)
        status = read_header(&in, kind, &out->replacement);
    if (status == FILTER_OK && in.left > 0) status = FILTER_BAD_DATA;
    if (status != FILTER_OK) release(out);
    return value_status_of(status);
}

static enum value_status decode_bloom(struct slice header, struct value *out) {
    return decode(FILTER_BLOOM, header, out);
}

static enum value_status decode_counting(struct slice header, struct value *out) {
    return decode(FILTER_COUNTING, header, out);
}

static enum value_status decode_cuckoo(struct slice header, struct value *out) {
    return decode(FILTER_CUCKOO, header, out);
}

static size_t region_count(const struct value *value) {
    return filter_region_count(value->filter) +
           (value->replacement ? filter_region_count(value->replacement) : 0);
}

static struct region *region(struct value *value, size_t index) {
    size_t own = filter_region_count(value->filter);
    return index < own ? filter_region(value->filter, index)
                       : filter_region(value->replacement, index - own);
}

static bool seal(struct value *value) {
    return filter_seal(value->filter) == FILTER_OK &&
           (!value->replacement || filter_seal(value->replacement) == FILTER_OK);
}

#define FILTER_TYPE(type_id, type_name, decode_kind)                                               \
    {                                                                                              \
        .id = (type_id), .name = (type_name), .release = release, .copy = copy, .memory = memory,  \
        .encode = encode, .decode = (decode_kind), .region_count = region_count, .region = region, \
        .seal = seal, .replay = replay                                                             \
    }

const struct value_type bloom_type = FILTER_TYPE(VALUE_BLOOM, "MBbloom--", decode_bloom);
const struct value_type counting_type = FILTER_TYPE(VALUE_COUNTING, "BloomeryC", decode_counting);
const struct value_type cuckoo_type = FILTER_TYPE(VALUE_CUCKOO, "MBbloomCF", decode_cuckoo);
