#include "server/values/hash_fields.h"

#include "server/base/errand.h"
#include "server/base/memory.h"

/* Freeing this many takes a few times as long as starting a thread. */
enum { FREED_IN_PLACE = 4096 };

void field_free(struct field *field) {
    struct filter_mem *mem = memory_for_data();
    mem->release(mem, field, field_size(field));
}

void fields_free(struct list *fields) {
    LIST_FOR_EACH(link, fields) field_free(field_at(link));
}

static void free_hash(void *context) {
    struct hash *hash = context;
    struct filter_mem *mem = memory_for_data();
    fields_free(&hash->order);
    table_release(&hash->table);
    region_release(&hash->packed, mem);
    mem->release(mem, hash, sizeof *hash);
}

void hash_free_if_unused(struct hash *hash) {
    if (!hash->is_released || !list_is_empty(&hash->packers)) return;
    if (hash->table.count <= FREED_IN_PLACE)
        free_hash(hash);
    else
        errand_free(free_hash, hash);
}
