/* Compacting RedisBloom's cuckoo filter: each fingerprint goes to the oldest table with room. */
#include "filters/redisbloom/cuckoo_slots.h"

enum { FEW_TABLES = 8 };

_Static_assert(REDISBLOOM_MAX_DEPTH <= UINT16_MAX, "a count of tables must fit in full_tables");

struct compaction {
    struct rb_cuckoo *cuckoo;
    /* For each bucket, how many of the oldest tables are known to have no room in it. Older tables
     * only gain, so none needs a second look, and the work stays linear however many there are.
     * Only tables of one size can be many. NULL changes nothing but the time taken. */
    uint16_t *full_tables;
};

static uint32_t first_with_room(const struct compaction *compaction, uint64_t bucket,
                                uint32_t end) {
    const struct rb_cuckoo *cuckoo = compaction->cuckoo;
    if (!compaction->full_tables) return 0;
    uint16_t *full = &compaction->full_tables[bucket & cuckoo->tables[0].mask];
    while (*full < end && search_bucket(cuckoo, &cuckoo->tables[*full], bucket, FREE) == NOWHERE)
        ++*full;
    return *full;
}

static bool move_to_older(const struct compaction *compaction, uint32_t from, struct entry entry) {
    struct rb_cuckoo *cuckoo = compaction->cuckoo;
    uint32_t first = first_with_room(compaction, entry.bucket, from);
    uint32_t second = first_with_room(compaction, partner(entry), from);
    for (uint32_t i = first < second ? first : second; i < from; i++) {
        size_t at = search(cuckoo, &cuckoo->tables[i], entry, FREE);
        if (at == NOWHERE) continue;
        exchange(&cuckoo->tables[i], at, entry.fingerprint);
        return true;
    }
    return false;
}

/* True if the table ends up empty. */
static bool drain(const struct compaction *compaction, uint32_t index) {
    struct rb_table *table = &compaction->cuckoo->tables[index];
    bool empty = true;
    for (size_t at = 0; at < table->slots.size; at++) {
        if (table->slots.bytes[at] == FREE) continue;
        struct entry entry = {at / compaction->cuckoo->shape.width, table->slots.bytes[at]};
        if (move_to_older(compaction, index, entry))
            exchange(table, at, FREE);
        else
            empty = false;
    }
    return empty;
}

void rb_cuckoo_compact(struct rb_cuckoo *cuckoo, bool every_table) {
    struct filter_mem *mem = cuckoo->base.mem;
    struct compaction compaction = {cuckoo, NULL};
    size_t notes_size = cuckoo->shape.buckets * sizeof *compaction.full_tables;
    if (cuckoo->shape.expansion == 1 && cuckoo->table_count > FEW_TABLES)
        compaction.full_tables = mem->allocate(mem, notes_size);
    for (uint32_t i = cuckoo->table_count - 1; i > 0; i--) {
        bool empty = drain(&compaction, i);
        if (empty && i + 1 == cuckoo->table_count) drop_newest(cuckoo);
        if (!empty && !every_table) break;
    }
    mem->release(mem, compaction.full_tables, notes_size);
    cuckoo->deletes = 0;
    cuckoo->base.generation++;
}
