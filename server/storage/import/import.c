#include "server/storage/import/import.h"

#include <sys/stat.h>

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/storage/import/append_only.h"
#include "server/storage/import/each_key.h"
#include "server/storage/import/rivals.h"

/* A snapshot that a replica received may end with the mark that ended its transfer. */
enum { TRANSFER_MARK_SIZE = 40 };

struct importer {
    const struct settings *settings;
    struct dispatcher *dispatcher;
    struct keyspace *into;
    bool may_skip;
};

/* One data set. A log is replayed in a keyspace of its own, since it may flush or rename keys. */
struct data_set {
    struct redis_files files;
    struct keyspace *replayed;
    struct import_report report;
};

static void release_set(struct data_set *set) {
    redis_files_release(&set->files);
    keyspace_destroy(set->replayed);
}

static bool check_end(FILE *input, uint64_t left, struct error *error) {
    if (left == 0 || (left == TRANSFER_MARK_SIZE && getc(input) != '*')) return true;
    return error_set(error, "more data follows its end, as in an append-only file");
}

static bool load_snapshot(struct data_set *set, struct keyspace *into, struct error *error) {
    const char *path = set->files.paths.words[0];
    uint64_t size;
    FILE *input = redis_file_open(path, &size, error);
    if (!input) return false;
    struct rdb_import import;
    struct error cause;
    bool loaded = rdb_import_begin(&import, into, input, size, NULL, &cause) &&
                  rdb_import_step(&import, UINT64_MAX, &cause) &&
                  check_end(input, import.file.reader.left, &cause);
    set->report = rdb_import_report(&import);
    rdb_import_end(&import);
    fclose(input);
    return loaded || error_set(error, "%s: %s", path, cause.text);
}

static bool replay_log(const struct importer *importer, struct data_set *set, struct error *error) {
    if (!set->replayed)
        set->replayed = append_only_replay(&set->files, importer->settings, importer->dispatcher,
                                           &set->report, error);
    return set->replayed != NULL;
}

struct merger {
    struct keyspace *into;
    struct error *error;
};

static bool copy_key(void *context, unsigned db, struct entry *entry) {
    const struct merger *merger = context;
    if (entry->expires_ms < clock_unix_ms()) return true;
    const struct entry *earlier = keyspace_peek(merger->into, db, entry_key(entry));
    if (earlier && earlier->expires_ms >= clock_unix_ms())
        return error_set(merger->error, "key '%.*s' in database %u: the key appears twice",
                         SLICE_PRINTF(entry_key(entry)), db);
    struct value copy;
    return (entry->value.type->copy(&entry->value, &copy) == VALUE_OK &&
            keyspace_put(merger->into, db, entry_key(entry), copy, entry->expires_ms, false)) ||
           error_set(merger->error, "there is not enough memory");
}

static bool is_empty(const struct keyspace *keyspace) {
    for (unsigned db = 0; db < keyspace_databases(keyspace); db++)
        if (keyspace_counts(keyspace, db).keys > 0) return false;
    return true;
}

static bool merge_log(struct keyspace *into, struct data_set *set, struct error *error) {
    if (!is_empty(into)) return each_key(set->replayed, copy_key, &(struct merger){into, error});
    keyspace_adopt(into, set->replayed);
    set->replayed = NULL;
    return true;
}

static bool refuse_skipped(const struct data_set *set, struct error *error) {
    struct buffer types = EMPTY_BUFFER;
    tally_write(&set->report.skipped, &types);
    error_set(error,
              "%s has keys of types that Bloomery lacks: %s. Keep those in Redis, and add "
              "--import-skip-unsupported yes to go on without them",
              set->files.paths.words[0], types.failed ? "several" : types.data);
    buffer_release(&types);
    return false;
}

static bool take(const struct importer *importer, struct data_set *set, struct error *error) {
    const struct word_list *paths = &set->files.paths;
    if (set->files.is_log
            ? !replay_log(importer, set, error) || !merge_log(importer->into, set, error)
            : !load_snapshot(set, importer->into, error))
        return false;
    if (set->report.skipped.keys > 0 && !importer->may_skip) return refuse_skipped(set, error);
    struct buffer names = EMPTY_BUFFER;
    for (size_t i = 0; i < paths->count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? " and " : "", paths->words[i]);
    import_report_log(&set->report, names.failed ? paths->words[0] : names.data);
    buffer_release(&names);
    return true;
}

/* NULL if the snapshot cannot be loaded. */
static struct keyspace *measure_snapshot(const struct importer *importer, struct data_set *snapshot,
                                         struct error *error) {
    struct keyspace *measures = NULL, *loaded = keyspace_create(keyspace_databases(importer->into),
                                                                NULL, value_type_by_id);
    error_set(error, "there is not enough memory");
    if (loaded && load_snapshot(snapshot, loaded, error)) measures = rivals_measure(loaded);
    keyspace_destroy(loaded);
    return measures;
}

/* WINNER_UNKNOWN comes with an error. */
static enum winner choose(const struct importer *importer, struct data_set *snapshot,
                          struct data_set *log, struct error *error) {
    const struct settings *settings = importer->settings;
    bool redis_had_no_log = !settings->appendonly || settings->redis_had_no_log;
    enum winner winner = rivals_judge_by_time(&snapshot->files, &log->files);
    if (winner != WINNER_UNKNOWN) return winner;

    struct error cause;
    struct keyspace *measures = measure_snapshot(importer, snapshot, &cause);
    if (measures && replay_log(importer, log, &cause)) {
        winner = rivals_judge_by_data(measures, log->replayed, redis_had_no_log);
        error_set(&cause, redis_had_no_log ? "the log has members that the snapshot lacks"
                                           : "the snapshot has members that the log lacks");
    } else if (measures && redis_had_no_log) {
        winner = WINNER_SNAPSHOT;
    }
    keyspace_destroy(measures);
    if (winner == WINNER_UNKNOWN)
        error_set(error,
                  "either %s or the log %s may be the current one, and %s. Name the right one with "
                  "--import, or move the other away",
                  snapshot->files.paths.words[0], log->files.paths.words[0], cause.text);
    return winner;
}

static bool take_current(const struct importer *importer, struct data_set *snapshot,
                         struct data_set *log, struct error *error) {
    if (snapshot->files.paths.count == 0) return take(importer, log, error);
    if (log->files.paths.count == 0) return take(importer, snapshot, error);
    enum winner winner = choose(importer, snapshot, log, error);
    if (winner == WINNER_UNKNOWN) return false;
    struct data_set *loser = winner == WINNER_LOG ? snapshot : log;
    log_write(LOG_NOTICE, "Passing over %s, which is not the current data.",
              loser->files.paths.words[0]);
    keyspace_destroy(loser->replayed);
    loser->replayed = NULL;
    return take(importer, winner == WINNER_LOG ? log : snapshot, error);
}

/* *found says whether there was anything. */
static bool take_folder(const struct importer *importer, const char *folder, bool *found,
                        struct error *error) {
    struct data_set snapshot = {0}, log = {0};
    bool taken = redis_files_in(folder, importer->settings, &snapshot.files, &log.files, error);
    *found = snapshot.files.paths.count + log.files.paths.count > 0;
    taken = taken && (!*found || take_current(importer, &snapshot, &log, error));
    release_set(&snapshot);
    release_set(&log);
    return taken;
}

static bool take_path(const struct importer *importer, const char *path, struct error *error) {
    struct stat status;
    bool found;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return take_folder(importer, path, &found, error) &&
               (found || error_set(error, "%s holds no snapshot or append-only file", path));
    struct data_set set = {0};
    bool taken = redis_files_at(path, &set.files, error) && take(importer, &set, error);
    release_set(&set);
    return taken;
}

bool import_run(const struct settings *settings, struct dispatcher *dispatcher,
                struct keyspace *into, struct error *error) {
    const struct word_list *paths = &settings->import;
    /* Whoever names a file sees the report. Whoever only swapped an image may not look. */
    struct importer importer = {settings, dispatcher, into,
                                .may_skip = paths->count > 0 || settings->import_skip_unsupported};
    struct error cause;
    memory_set_limit((size_t)settings->maxmemory); /* The files' sizes are not to be trusted. */
    for (size_t i = 0; i < paths->count; i++)
        if (!take_path(&importer, paths->words[i], &cause))
            return error_set(error, "cannot import: %s", cause.text);
    bool found;
    return paths->count > 0 || take_folder(&importer, settings->dir, &found, &cause) ||
           error_set(error, "cannot take over Redis's data in the data folder: %s", cause.text);
}
