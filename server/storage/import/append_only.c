#include "server/storage/import/append_only.h"

#include <errno.h>

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/storage/import/each_key.h"
#include "server/storage/import/redis_source.h"
#include "server/values/filter.h"

enum { READ_SIZE = 1 << 20, FIRST_REDIS_WITH_FILTER_SETTINGS = 8 };

struct replay {
    struct redis_source redis;
    const struct redis_files *log;
    struct keyspace *keyspace;
    struct buffer input;
};

static bool has_redisbloom_filter(const struct tally *taken) {
    for (size_t i = 0; i < taken->row_count; i++)
        if (strcmp(taken->rows[i].type, bloom_type.name) == 0 ||
            strcmp(taken->rows[i].type, cuckoo_type.name) == 0)
            return true;
    return false;
}

static bool guess_traits(struct replay *replay, struct error *error) {
    const struct settings *settings = replay->redis.settings;
    const struct rdb_notes *notes = &replay->redis.notes;
    struct redis_traits *traits = &replay->redis.mirror.traits;
    /* RedisBloom 8 goes with Redis 8, and a log without a manifest is from Redis 6 or earlier. */
    bool is_new = notes->redis_major >= FIRST_REDIS_WITH_FILTER_SETTINGS;
    bool is_old =
        !is_new && (notes->redis_major > 0 || notes->by_valkey || !replay->log->has_manifest);
    *traits = (struct redis_traits){.rate_cap = is_new   ? RATE_CAPPED
                                                : is_old ? RATE_UNCAPPED
                                                         : RATE_CAP_UNKNOWN,
                                    .defaults = is_old ? stock_filter_defaults : settings->filters,
                                    .guesses_bloom_defaults = true,
                                    .guesses_bloom_sizes = !is_new};
    traits->defaults.bf_initial_size = settings->filters.bf_initial_size;
    traits->defaults.bf_error_rate = settings->names_bf_error_rate
                                         ? settings->filters.bf_error_rate
                                         : stock_filter_defaults.bf_error_rate;
    /* Both modules log BF.* commands, and only the filters in a snapshot tell them apart. */
    if (notes->by_valkey && !has_redisbloom_filter(&replay->redis.report.taken))
        traits->module = MODULE_VALKEY_BLOOM;
    if (!filter_defaults_supply(&traits->defaults, settings, error)) return false;
    traits->guesses_cuckoo_defaults = !is_old || !has_stock_cuckoo_defaults(&traits->defaults);
    return true;
}

static bool load_start(struct replay *replay, FILE *file, uint64_t size, struct error *error) {
    struct source *source = &replay->redis.source;
    if (!source->kind->begin(source, 0, error)) return false;
    if (replay->log->has_snapshot) redis_source_borrow_file(&replay->redis, file, size);
    while (!replay->keyspace)
        if (!source->kind->load(source, &replay->keyspace, error)) return false;
    replay->redis.mirror.keyspace = replay->keyspace;
    return guess_traits(replay, error);
}

/* Leaves in the input whatever is unfinished at the end of the file. */
static bool apply_rest(struct replay *replay, FILE *file, struct error *error) {
    struct source *source = &replay->redis.source;
    struct buffer *input = &replay->input;
    for (;;) {
        char *room = buffer_reserve(input, READ_SIZE);
        if (!room) return error_set(error, "there is not enough memory");
        size_t size = fread(room, 1, READ_SIZE, file);
        if (size == 0) return !ferror(file) || error_set(error, "%s", strerror(errno));
        input->len += size;
        struct slice rest = buffer_slice(input);
        for (struct source_progress progress = {.more = true}; progress.more;) {
            if (!source->kind->apply(source, rest, &progress, error)) return false;
            rest = (struct slice){rest.data + progress.taken, rest.len - progress.taken};
        }
        if (rest.len < input->len) buffer_consume(input, input->len - rest.len);
    }
}

static bool replay_file(struct replay *replay, size_t index, struct error *error) {
    const char *path = replay->log->paths.words[index];
    uint64_t size;
    FILE *file = redis_file_open(path, &size, error);
    if (!file) return false;
    struct error cause;
    replay->redis.mirror.db = 0;
    bool replayed =
        (index > 0 || load_start(replay, file, size, &cause)) && apply_rest(replay, file, &cause);
    fclose(file);
    if (!replayed) return error_set(error, "%s: %s", path, cause.text);
    if (replay->input.len == 0) return true;
    if (index + 1 < replay->log->paths.count)
        return error_set(error, "%s is cut short, although other files follow it", path);
    log_write(LOG_WARNING,
              "%s ends in the middle of a command or a transaction, as after a crash. Left out its "
              "last %zu bytes.",
              path, replay->input.len);
    return true;
}

struct inventory {
    struct import_report *report;
    int64_t now_ms;
    struct error *error;
};

static bool take_stock(void *context, unsigned db, struct entry *entry) {
    struct inventory *inventory = context;
    if (entry->expires_ms < inventory->now_ms) {
        inventory->report->expired++;
        return true;
    }
    tally_add(&inventory->report->taken, entry->value.type->name);
    return !value_is_filter(&entry->value) || !filter_is_loading(entry->value.filter) ||
           error_set(inventory->error,
                     "the log lacks chunks of the filter '%.*s' in database %u, as when a client "
                     "sent them with LOADCHUNK. Import a snapshot from SAVE",
                     SLICE_PRINTF(entry_key(entry)), db);
}

struct keyspace *append_only_replay(const struct redis_files *log, const struct settings *settings,
                                    struct dispatcher *dispatcher, struct import_report *report,
                                    struct error *error) {
    struct replay replay = {.log = log, .input = EMPTY_BUFFER};
    redis_source_open(&replay.redis, settings, dispatcher, NULL);
    replay.redis.mirror.reads_file = true;
    bool replayed = true;
    for (size_t i = 0; replayed && i < log->paths.count; i++)
        replayed = replay_file(&replay, i, error);
    if (replayed) {
        struct inventory inventory = {report, clock_unix_ms(), error};
        *report = replay.redis.report;
        report->taken = (struct tally){0};
        report->skipped = skipped_remaining(&replay.redis.mirror.skipped, inventory.now_ms);
        replayed = each_key(replay.keyspace, take_stock, &inventory);
    }
    buffer_release(&replay.input);
    redis_source_release(&replay.redis);
    if (replayed) return replay.keyspace;
    keyspace_destroy(replay.keyspace);
    return NULL;
}
