#include "server/replication/redis/migration.h"

#include <inttypes.h>

#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/replication/redis/answers.h"
#include "server/replication/redis/settings_poll.h"
#include "server/replication/redis/suspense.h"
#include "server/storage/import/redis_source.h"

enum phase { PHASE_NONE, PHASE_SYNCING, PHASE_FOLLOWING, PHASE_STOPPED };

struct migration {
    struct source source; /* Passes each call on to `redis`, and notes what came of it. */
    const struct replication_needs *server;
    enum phase phase;
    struct error stop_cause;
    struct redis_source redis;
    bool settings_can_change;
    struct settings_poll poll;
    struct suspense suspense;
};

static struct migration *migration_of(const struct source *source) {
    return (struct migration *)source;
}

static void interrupt(struct source *source) {
    struct migration *migration = migration_of(source);
    struct source *redis = &migration->redis.source;
    redis->kind->interrupt(redis);
    settings_poll_stop(&migration->poll);
}

/* Returns false. */
static bool stop(struct migration *migration, const struct error *error) {
    migration->phase = PHASE_STOPPED;
    migration->stop_cause = *error;
    suspense_end(&migration->suspense);
    interrupt(&migration->source);
    return false;
}

static bool stop_for_snapshot(struct migration *migration, struct error *error) {
    struct error cause = *error;
    error_set(error, "cannot load the source's snapshot: %s", cause.text);
    return stop(migration, error);
}

static bool begin(struct source *source, uint64_t offset, struct error *error) {
    struct source *redis = &migration_of(source)->redis.source;
    migration_of(source)->phase = PHASE_SYNCING;
    return redis->kind->begin(redis, offset, error) ||
           stop_for_snapshot(migration_of(source), error);
}

static bool receive(struct source *source, struct slice bytes, struct error *error) {
    struct source *redis = &migration_of(source)->redis.source;
    return redis->kind->receive(redis, bytes, error) ||
           stop_for_snapshot(migration_of(source), error);
}

static bool load(struct source *source, struct keyspace **loaded, struct error *error) {
    struct migration *migration = migration_of(source);
    struct source *redis = &migration->redis.source;
    if (!redis->kind->load(redis, loaded, error)) return stop_for_snapshot(migration, error);
    if (!*loaded) return true;
    import_report_log(&migration->redis.report, "the source's snapshot");
    if (migration->redis.mirror.traits.guesses_bloom_defaults)
        log_write(
            LOG_NOTICE,
            "The source does not show its filter settings. A filter that an add creates from "
            "now on takes those of migration-source-defaults, or else RedisBloom's defaults.");
    suspense_end(&migration->suspense);
    migration->phase = PHASE_FOLLOWING;
    return true;
}

static void note_doubts(struct migration *migration) {
    struct mirror *mirror = &migration->redis.mirror;
    if (mirror->relied_on_defaults)
        suspense_note_reliance(&migration->suspense, migration->redis.offset);
    if (mirror->met_full_filter)
        suspense_note_full_filter(&migration->suspense, migration_checked_offset(migration));
    mirror->relied_on_defaults = mirror->met_full_filter = false;
}

static bool apply(struct source *source, struct slice input, struct source_progress *progress,
                  struct error *error) {
    struct migration *migration = migration_of(source);
    struct source *redis = &migration->redis.source;
    /* A script that is running must see its keys stand still. */
    *progress = (struct source_progress){.more = migration->server->journal->mid_command};
    if (migration->phase == PHASE_STOPPED) {
        *error = migration->stop_cause;
        return false;
    }
    if (migration->phase != PHASE_FOLLOWING) {
        error_set(error, "the source sent commands where a snapshot was due");
        return stop(migration, error);
    }
    if (progress->more) return true;
    if (!redis->kind->apply(redis, input, progress, error)) return stop(migration, error);
    note_doubts(migration);
    return true;
}

static uint64_t offset(const struct source *source) {
    return migration_of(source)->redis.offset;
}

/* The cause may quote a key, which must not break INFO's lines. */
static void write_escaped(struct buffer *out, const char *text) {
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte > '~')
            buffer_printf(out, "\\x%02x", byte);
        else
            buffer_append(out, text, 1);
    }
}

static void write_info(void *context, struct buffer *out) {
    static const char *const phases[] = {"none", "syncing", "following", "stopped"};
    const struct migration *migration = context;
    const struct skipped *skipped = &migration->redis.mirror.skipped;
    buffer_printf(out, "migration_status:%s\r\n", phases[migration->phase]);
    if (migration->phase == PHASE_NONE) return;
    buffer_printf(out,
                  "migration_skipped_keys:%" PRIu64 "\r\nmigration_skipped_commands:%" PRIu64
                  "\r\nmigration_skipped_types:",
                  skipped->met.keys, skipped->commands);
    tally_write(&skipped->met, out);
    if (migration->phase == PHASE_STOPPED) {
        buffer_printf(out, "\r\nmigration_error:");
        write_escaped(out, migration->stop_cause.text);
    }
    buffer_printf(out, "\r\n");
}

struct migration *migration_create(const struct replication_needs *server) {
    static const struct source_kind kind = {begin, receive, load, apply, interrupt, offset};
    struct migration *migration = memory_allocate(sizeof *migration);
    if (!migration) return NULL;
    migration->source.kind = &kind;
    migration->server = server;
    redis_source_open(&migration->redis, server->settings, server->dispatcher, server->keyspace);
    migration->poll =
        (struct settings_poll){.server = server, .expected = &migration->redis.mirror.traits};
    suspense_init(&migration->suspense, server->gates);
    registry_add_info(server->registry, (struct info_section){"Migration", write_info, migration});
    return migration;
}

void migration_reset(struct migration *migration) {
    migration->phase = PHASE_NONE;
    migration->settings_can_change = false;
    settings_poll_stop(&migration->poll);
    suspense_end(&migration->suspense);
    redis_source_release(&migration->redis);
}

void migration_destroy(struct migration *migration) {
    if (!migration) return;
    migration_reset(migration);
    memory_free(migration);
}

struct source *migration_source(struct migration *migration) {
    return &migration->source;
}

struct slice migration_questions(void) {
    return questions_about_traits();
}

enum migration_verdict migration_take_answers(struct migration *migration, struct slice *input,
                                              struct error *error) {
    struct redis_traits told, *known = &migration->redis.mirror.traits;
    switch (answers_read_traits(input, migration->server->settings, &told,
                                &migration->settings_can_change, error)) {
    case ANSWERS_INCOMPLETE: return MIGRATION_UNDECIDED;
    case ANSWERS_UNFIT: return MIGRATION_TRY_AGAIN;
    case ANSWERS_HOPELESS: stop(migration, error); return MIGRATION_STOPPED;
    case ANSWERS_READ: break;
    }
    bool is_unchanged = migration->phase == PHASE_FOLLOWING && redis_traits_equal(&told, known);
    *known = told;
    if (is_unchanged) return MIGRATION_UNCHANGED;
    migration->phase = PHASE_SYNCING;
    return MIGRATION_CHANGED;
}

enum migration_verdict migration_watch(struct migration *migration, struct error *error) {
    suspense_note_check(&migration->suspense, migration_checked_offset(migration));
    if (!migration->settings_can_change) return MIGRATION_UNCHANGED;
    uint64_t applied = migration->phase == PHASE_FOLLOWING ? migration->redis.offset : 0;
    switch (settings_poll_tick(&migration->poll, applied)) {
    case POLL_CHANGED:
        migration->phase = PHASE_SYNCING;
        error_set(error, "the source's filter settings have changed, so a new snapshot is needed");
        return MIGRATION_CHANGED;
    case POLL_SILENT:
        error_set(error, "the source has not told its filter settings for repl-timeout");
        return MIGRATION_TRY_AGAIN;
    default: return MIGRATION_UNCHANGED;
    }
}

uint64_t migration_checked_offset(const struct migration *migration) {
    return migration->settings_can_change ? migration->poll.checked_offset : UINT64_MAX;
}
