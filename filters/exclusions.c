#include "filters/exclusions.h"

#include "filters/hash.h"

enum { FIRST_BUCKET_COUNT = 4 };

static size_t table_size(size_t bucket_count) {
    return sizeof(struct filter_exclusions) + bucket_count * sizeof(struct exclusion *);
}

static int compare(const struct exclusion *exclusion, uint64_t hash, struct filter_item item) {
    if (exclusion->hash != hash) return exclusion->hash < hash ? -1 : 1;
    if (exclusion->len != item.len) return exclusion->len < item.len ? -1 : 1;
    return item.len > 0 ? memcmp(exclusion->data, item.data, item.len) : 0;
}

/* The link that leads to the item, or to where it belongs. */
static struct exclusion **place_of(struct filter_exclusions *set, uint64_t hash,
                                   struct filter_item item) {
    struct exclusion **link = &set->buckets[hash_to_range(hash, set->bucket_count)];
    while (*link && compare(*link, hash, item) < 0) link = &(*link)->next;
    return link;
}

static void attach(struct filter_exclusions *set, struct exclusion *exclusion) {
    struct exclusion **link = place_of(set, exclusion->hash, exclusion_item(exclusion));
    exclusion->next = *link;
    *link = exclusion;
    set->count++;
    set->item_bytes += exclusion->len;
}

static bool make_room(struct filter_exclusions **set, struct filter_mem *mem) {
    struct filter_exclusions *old = *set;
    if (old && old->count < old->bucket_count) return true;
    size_t bucket_count = old ? old->bucket_count * 2 : FIRST_BUCKET_COUNT;
    struct filter_exclusions *grown = mem->allocate(mem, table_size(bucket_count));
    if (!grown) return false;
    grown->bucket_count = bucket_count;
    for (struct exclusion *at = exclusions_next(old, NULL), *next; at; at = next) {
        next = exclusions_next(old, at);
        attach(grown, at);
    }
    if (old) mem->release(mem, old, table_size(old->bucket_count));
    *set = grown;
    return true;
}

struct exclusion *exclusions_find(struct filter_exclusions *set, uint64_t hash,
                                  struct filter_item item) {
    struct exclusion *exclusion = set ? *place_of(set, hash, item) : NULL;
    return exclusion && compare(exclusion, hash, item) == 0 ? exclusion : NULL;
}

enum filter_status exclusions_add(struct filter_exclusions **set, struct filter_mem *mem,
                                  uint64_t hash, struct filter_item item) {
    if (exclusions_contain(*set, hash, item)) return FILTER_OK;
    size_t count = *set ? (*set)->count : 0, bytes = *set ? (*set)->item_bytes : 0;
    if (count == FILTER_MAX_EXCLUSIONS || item.len > FILTER_MAX_EXCLUDED_BYTES - bytes)
        return FILTER_FULL;
    struct exclusion *exclusion = mem->allocate(mem, sizeof *exclusion + item.len);
    if (!exclusion || !make_room(set, mem)) {
        mem->release(mem, exclusion, sizeof *exclusion + item.len);
        return FILTER_NO_MEMORY;
    }
    exclusion->hash = hash;
    exclusion->len = item.len;
    if (item.len > 0) memcpy(exclusion->data, item.data, item.len);
    attach(*set, exclusion);
    return FILTER_OK;
}

bool exclusions_remove(struct filter_exclusions **set, struct filter_mem *mem, uint64_t hash,
                       struct filter_item item) {
    if (!*set) return false;
    struct exclusion **link = place_of(*set, hash, item), *exclusion = *link;
    if (!exclusion || compare(exclusion, hash, item) != 0) return false;
    *link = exclusion->next;
    (*set)->item_bytes -= exclusion->len;
    mem->release(mem, exclusion, sizeof *exclusion + exclusion->len);
    if (--(*set)->count == 0) exclusions_release(set, mem);
    return true;
}

void exclusions_release(struct filter_exclusions **set, struct filter_mem *mem) {
    if (!*set) return;
    for (struct exclusion *at = exclusions_next(*set, NULL), *next; at; at = next) {
        next = exclusions_next(*set, at);
        mem->release(mem, at, sizeof *at + at->len);
    }
    mem->release(mem, *set, table_size((*set)->bucket_count));
    *set = NULL;
}

struct exclusion *exclusions_next(const struct filter_exclusions *set,
                                  const struct exclusion *previous) {
    if (!set) return NULL;
    if (previous && previous->next) return previous->next;
    size_t bucket = previous ? hash_to_range(previous->hash, set->bucket_count) + 1 : 0;
    for (; bucket < set->bucket_count; bucket++)
        if (set->buckets[bucket]) return set->buckets[bucket];
    return NULL;
}

size_t exclusions_memory(const struct filter_exclusions *set) {
    if (!set) return 0;
    return table_size(set->bucket_count) + set->count * sizeof(struct exclusion) + set->item_bytes;
}

bool filter_can_exclude(const struct filter *filter) {
    return filter->engine->kind == FILTER_BLOOM && filter->engine->layout == FILTER_NATIVE;
}

void exclusions_encode(const struct filter *filter, struct encoder *header) {
    const struct filter_exclusions *set = filter->exclusions;
    encode_varint(header, set ? set->count : 0);
    for (struct exclusion *at = exclusions_next(set, NULL); at; at = exclusions_next(set, at)) {
        encode_varint(header, at->len);
        encode_bytes(header, at->data, at->len);
    }
}

enum filter_status exclusions_decode(struct filter *filter, struct decoder *header) {
    uint64_t count = decode_varint(header);
    if (count > (filter_can_exclude(filter) ? FILTER_MAX_EXCLUSIONS : 0)) return FILTER_BAD_DATA;
    for (; count > 0; count--) {
        struct filter_item item = {.len = decode_varint(header)};
        item.data = (const char *)decode_bytes(header, item.len);
        if (header->failed) break;
        enum filter_status status =
            exclusions_add(&filter->exclusions, filter->mem, engine_hash(filter, item).low, item);
        if (status != FILTER_OK) return status == FILTER_FULL ? FILTER_BAD_DATA : status;
    }
    return header->failed ? FILTER_BAD_DATA : FILTER_OK;
}
