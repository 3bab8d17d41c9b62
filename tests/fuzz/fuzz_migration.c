/* The commands that Redis streams or logs. However the bytes are cut up, the same ones must be
 * applied, with the same verdict. */
#undef NDEBUG
#include <assert.h>

#include "server/base/memory.h"
#include "server/storage/import/redis_source.h"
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
                                                       .cf_expansion_factor = 1};

struct verdict {
    bool followed, short_of_memory;
    size_t applied, keys;
};

static struct verdict follow(struct slice input, size_t piece) {
    struct rig rig;
    rig_create(&rig, "databases 4");
    struct redis_source redis;
    struct source *source = &redis.source;
    struct keyspace *keyspace;
    struct error error;
    redis_source_open(&redis, rig.core.settings, rig.core.dispatcher, NULL);
    redis.mirror.reads_file = true; /* So that it may start without a snapshot. */
    assert(source->kind->begin(source, 0, &error) && source->kind->load(source, &keyspace, &error));
    redis.mirror.keyspace = keyspace;
    redis.mirror.reads_file = input.len % 2;
    redis.mirror.traits = (struct redis_traits){.rate_cap = (enum rate_cap)(input.len % 3),
                                                .defaults = source_defaults,
                                                .guesses_bloom_defaults = input.len % 5 < 2,
                                                .guesses_cuckoo_defaults = input.len % 5 < 1};

    struct verdict verdict = {.followed = true};
    struct source_progress progress = {0};
    for (size_t end = 0; verdict.followed && (end < input.len || progress.more);) {
        end = input.len - end > piece ? end + piece : input.len;
        struct slice pending = {input.data + verdict.applied, end - verdict.applied};
        verdict.followed = source->kind->apply(source, pending, &progress, &error);
        verdict.applied += progress.taken;
        assert(verdict.applied <= end && verdict.applied == source->kind->offset(source));
    }
    verdict.short_of_memory = memory_take_refusal() > 0;
    for (unsigned db = 0; db < DATABASES; db++) verdict.keys += keyspace_counts(keyspace, db).keys;
    redis_source_release(&redis);
    keyspace_destroy(keyspace);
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
