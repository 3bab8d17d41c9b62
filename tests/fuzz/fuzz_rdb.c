/* A Redis snapshot, as --import and a migration read it. */
#undef NDEBUG
#include <assert.h>

#include "server/base/memory.h"
#include "server/storage/import/rdb_import.h"
#include "server/values/types.h"

enum { DATABASES = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    memory_set_limit(16 << 20);
    FILE *file = fmemopen((void *)data, size, "rb");
    struct keyspace *keyspace = keyspace_create(DATABASES, NULL, value_type_by_id);
    struct rdb_import import;
    struct error error;
    struct skipped names;
    assert(skipped_init(&names, DATABASES));
    bool commands_follow = size % 2;
    bool sound =
        rdb_import_begin(&import, keyspace, file, size, commands_follow ? &names : NULL, &error);
    while (sound && !import.done) sound = rdb_import_step(&import, 64, &error);

    size_t keys = 0;
    for (unsigned db = 0; db < DATABASES; db++) keys += keyspace_counts(keyspace, db).keys;
    assert(keys == import.taken.keys);
    rdb_import_end(&import);
    skipped_release(&names);
    keyspace_destroy(keyspace);
    fclose(file);
    return 0;
}
