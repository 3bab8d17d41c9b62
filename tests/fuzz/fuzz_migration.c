/* The commands that a Redis primary streams. However the bytes are cut up, the same ones must be
 * applied, with the same verdict. */
#undef NDEBUG
#include <assert.h>

#include "server/base/memory.h"
#include "server/replication/redis/stream.h"
#include "tests/unit/support/storage_rig.h"

enum { DATABASES = 4, MEMORY = 8 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct filter_defaults source_defaults = {.filter_layout = FILTER_REDISBLOOM,
                                                       .bf_error_rate = 0.01,
                                                       .bf_initial_size = 4,
                                                       .bf_expansion_factor = 2,
                                                       .cf_initial_size = 4,
                                                       .cf_bucket_size = 2,
                                                       .cf_max_iterations = 20,
                                                       .cf_expansion_factor = 1,
                                                       .cf_max_expansions = 3};

struct verdict {
    bool followed, short_of_memory;
    size_t applied, keys;
};

static struct verdict follow(struct slice input, size_t piece) {
    struct rig rig;
    rig_create(&rig, "databases 4");
    struct replication_needs server = core_for_replication(&rig.core, NULL, NULL);
    struct keyspace *keyspace = rig.core.keyspace;
    keyspace_set_journal(keyspace, NULL);
    struct mirror mirror;
    struct stream stream;
    struct error error;
    keyspace_set_follower(keyspace, true);
    mirror_open(&mirror, &server);
    mirror.defaults = source_defaults;
    assert(skipped_init(&mirror.skipped, DATABASES));
    stream_init(&stream);

    struct verdict verdict = {.followed = true};
    struct migration_progress progress = {0};
    for (size_t end = 0; verdict.followed && (end < input.len || progress.more);) {
        end = input.len - end > piece ? end + piece : input.len;
        progress = (struct migration_progress){0};
        struct slice pending = {input.data + verdict.applied, end - verdict.applied};
        verdict.followed = stream_apply(&stream, &mirror, pending, &progress, &error);
        verdict.applied += progress.applied;
        assert(verdict.applied <= end);
    }
    verdict.short_of_memory = memory_take_refusal() > 0;
    for (unsigned db = 0; db < DATABASES; db++) verdict.keys += keyspace_counts(keyspace, db).keys;
    stream_reset(&stream);
    mirror_close(&mirror);
    rig_destroy(&rig);
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    memory_set_limit(MEMORY);
    struct slice input = {(const char *)data, size};
    struct verdict whole = follow(input, size), pieces = follow(input, 1 + size % 7);
    if (whole.short_of_memory || pieces.short_of_memory) return 0;
    assert(whole.followed == pieces.followed && whole.applied == pieces.applied &&
           whole.keys == pieces.keys);
    return 0;
}
