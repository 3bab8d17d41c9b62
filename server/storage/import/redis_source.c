#include "server/storage/import/redis_source.h"

#include <errno.h>

#include "server/base/memory.h"
#include "server/storage/spool.h"

enum { LOAD_STEP_SIZE = 256 << 10 };

static struct redis_source *redis_of(const struct source *source) {
    return (struct redis_source *)source;
}

static void discard_arrival(struct arrival *arrival) {
    if (arrival->is_spool) fclose(arrival->input);
    rdb_import_end(&arrival->import);
    keyspace_destroy(arrival->keyspace);
    skipped_release(&arrival->skipped);
    *arrival = (struct arrival){0};
}

static void interrupt(struct source *source) {
    discard_arrival(&redis_of(source)->arrival);
    stream_reset(&redis_of(source)->stream);
}

static bool begin(struct source *source, uint64_t offset, struct error *error) {
    (void)error;
    interrupt(source);
    redis_of(source)->arrival.offset = offset;
    return true;
}

/* A snapshot's values carry no sizes, so it cannot be read before all of it has come. */
static bool receive(struct source *source, struct slice bytes, struct error *error) {
    const char *folder = redis_of(source)->settings->dir;
    struct arrival *arrival = &redis_of(source)->arrival;
    if (!arrival->input) arrival->input = spool_open(folder);
    arrival->is_spool = arrival->input != NULL;
    arrival->size += bytes.len;
    if (arrival->input &&
        (bytes.len == 0 || fwrite(bytes.data, 1, bytes.len, arrival->input) == bytes.len))
        return true;
    return error_set(error, "it cannot be kept in %s: %s", folder, strerror(errno));
}

void redis_source_borrow_file(struct redis_source *redis, FILE *file, uint64_t size) {
    redis->arrival.input = file;
    redis->arrival.size = size;
}

static bool begin_loading(struct redis_source *redis, unsigned databases, struct error *error) {
    struct arrival *arrival = &redis->arrival;
    if (arrival->is_spool && fseek(arrival->input, 0, SEEK_SET) != 0)
        return error_set(error, "%s", strerror(errno));
    arrival->keyspace = keyspace_create(databases, NULL, value_type_by_id);
    if (!arrival->keyspace || !skipped_init(&arrival->skipped, databases))
        return error_set(error, "there is not enough memory");
    /* Only a file may start with commands. */
    arrival->import.done = !arrival->input && redis->mirror.reads_file;
    return arrival->import.done ||
           rdb_import_begin(&arrival->import, arrival->keyspace, arrival->input, arrival->size,
                            &arrival->skipped, error);
}

static bool load(struct source *source, struct keyspace **loaded, struct error *error) {
    struct redis_source *redis = redis_of(source);
    struct arrival *arrival = &redis->arrival;
    struct rdb_import *import = &arrival->import;
    unsigned databases = (unsigned)redis->settings->databases;
    *loaded = NULL;
    if (!arrival->keyspace && !begin_loading(redis, databases, error)) return false;
    if (!import->done && !rdb_import_step(import, LOAD_STEP_SIZE, error)) return false;
    if (!import->done) return true;

    redis->notes = import->file.notes;
    if (redis->notes.stream_db >= databases)
        return error_set(error, "the source uses more databases; raise the 'databases' setting");
    arrival->skipped.met = import->skipped;
    if (!mirror_restart(&redis->mirror, &arrival->skipped, (unsigned)redis->notes.stream_db))
        return error_set(error, "there is not enough memory");
    redis->report = rdb_import_report(import);
    redis->offset = arrival->offset;
    *loaded = arrival->keyspace;
    arrival->keyspace = NULL;
    discard_arrival(arrival);
    return true;
}

static bool apply(struct source *source, struct slice input, struct source_progress *progress,
                  struct error *error) {
    struct redis_source *redis = redis_of(source);
    bool applied = stream_apply(&redis->stream, &redis->mirror, input, progress, error);
    redis->offset += progress->taken;
    return applied;
}

static uint64_t offset(const struct source *source) {
    return redis_of(source)->offset;
}

void redis_source_open(struct redis_source *redis, const struct settings *settings,
                       struct dispatcher *dispatcher, struct keyspace *keyspace) {
    static const struct source_kind kind = {begin, receive, load, apply, interrupt, offset};
    *redis = (struct redis_source){.source.kind = &kind,
                                   .settings = settings,
                                   .mirror = {.dispatcher = dispatcher, .keyspace = keyspace}};
    stream_init(&redis->stream);
}

void redis_source_release(struct redis_source *redis) {
    interrupt(&redis->source);
    mirror_release(&redis->mirror);
    redis->offset = 0;
}
