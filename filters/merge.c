/* What a merge needs whatever the engine: distinct sources of one layout, and safe exclusions. */
#include "filters/exclusions.h"
#include "filters/hash.h"

static const char *why_unsupported(const struct filter *filter) {
    if (filter_is_loading(filter)) return "a partly loaded filter cannot be merged";
    if (filter->engine->merge) return NULL;
    if (filter->engine->clock) return "sliding windows cannot be merged";
    if (filter->engine->kind != FILTER_BLOOM) return "only Bloom filters can be merged";
    return "filters in RedisBloom's layout cannot be merged";
}

/* Fills `parts` with `dest` and then each other source once, in order, and returns how many that
 * makes. `seen` is a zeroed hash table with room to spare. */
static size_t list_parts(const struct filter **parts, const struct filter **seen, size_t seen_room,
                         const struct filter *dest, const struct filter *const *sources,
                         size_t count) {
    size_t listed = 0;
    parts[listed++] = dest;
    for (size_t i = 0; i < count; i++) {
        size_t at = hash_to_range(XXH3_64bits(&sources[i], sizeof sources[i]), seen_room);
        while (seen[at] && seen[at] != sources[i]) at = (at + 1) % seen_room;
        if (!seen[at] && sources[i] != dest) parts[listed++] = seen[at] = sources[i];
    }
    return listed;
}

/* A part that answers "present" may really hold the item, so hiding it would be unsafe. */
static bool absent_from_all(const struct filter **parts, size_t count, struct filter_item item) {
    for (size_t i = 0; i < count; i++) {
        struct filter_hash hash = engine_hash(parts[i], item);
        if (!exclusions_contain(parts[i]->exclusions, hash.low, item) &&
            engine_matches(parts[i], hash))
            return false;
    }
    return true;
}

/* Those that do not fit the bound are dropped, which only brings back a false positive. */
static bool keep_safe_exclusions(struct filter_exclusions **kept, struct filter_mem *mem,
                                 const struct filter *from, const struct filter **parts,
                                 size_t count) {
    const struct filter_exclusions *set = from->exclusions;
    for (struct exclusion *at = exclusions_next(set, NULL); at; at = exclusions_next(set, at)) {
        if (*kept && (*kept)->count == FILTER_MAX_EXCLUSIONS) break;
        struct filter_item item = exclusion_item(at);
        if (!exclusions_contain(*kept, at->hash, item) && absent_from_all(parts, count, item) &&
            exclusions_add(kept, mem, at->hash, item) == FILTER_NO_MEMORY)
            return false;
    }
    return true;
}

enum filter_status filter_merge(struct filter *dest, const struct filter *const *sources,
                                size_t count, bool force, const char **reason) {
    *reason = why_unsupported(dest);
    for (size_t i = 0; i < count && !*reason; i++) *reason = why_unsupported(sources[i]);
    if (*reason) return FILTER_UNSUPPORTED;

    struct filter_mem *mem = dest->mem;
    size_t room = count + 1, scratch_size = 3 * room * sizeof dest;
    const struct filter **parts = mem->allocate(mem, scratch_size);
    size_t part_count = parts ? list_parts(parts, parts + room, 2 * room, dest, sources, count) : 0;
    struct filter_exclusions *kept = NULL;
    bool ready = parts != NULL;
    for (size_t i = 0; ready && i < part_count; i++)
        ready = keep_safe_exclusions(&kept, mem, parts[i], parts, part_count);

    enum filter_status status =
        ready ? dest->engine->merge(dest, parts + 1, part_count - 1, force, reason)
              : FILTER_NO_MEMORY;
    if (status == FILTER_OK) {
        exclusions_release(&dest->exclusions, mem);
        dest->exclusions = kept;
        dest->generation++;
        for (size_t i = 1; i < part_count; i++) dest->incomplete |= parts[i]->incomplete;
    } else {
        exclusions_release(&kept, mem);
    }
    if (status == FILTER_NO_MEMORY) *reason = "there is not enough memory for the union";
    mem->release(mem, parts, scratch_size);
    return status;
}
