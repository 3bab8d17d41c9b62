#include "server/replication/redis/migration.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/replication/redis/defaults.h"
#include "server/replication/redis/stream.h"
#include "server/values/types.h"

enum { LOAD_STEP_SIZE = 256 << 10 };

enum phase { PHASE_NONE, PHASE_SYNCING, PHASE_FOLLOWING, PHASE_STOPPED };

/* A snapshot on its way. Until it has loaded, what is known of the earlier copy stands. */
struct arrival {
    FILE *spool;
    uint64_t size;
    struct keyspace *keyspace; /* NULL until loading begins. */
    struct import import;
    struct skipped skipped;
};

struct migration {
    const struct replication_needs *server;
    enum phase phase;
    struct error stop_cause;
    struct arrival arrival;
    struct stream stream;
    struct mirror mirror;
};

static void discard_arrival(struct arrival *arrival) {
    if (arrival->spool) fclose(arrival->spool);
    import_end(&arrival->import);
    keyspace_destroy(arrival->keyspace);
    skipped_release(&arrival->skipped);
    *arrival = (struct arrival){0};
}

/* Returns false. */
static bool stop(struct migration *migration, const struct error *error) {
    migration->phase = PHASE_STOPPED;
    migration->stop_cause = *error;
    discard_arrival(&migration->arrival);
    return false;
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
    const struct skipped *skipped = &migration->mirror.skipped;
    buffer_printf(out, "migration_status:%s\r\n", phases[migration->phase]);
    if (migration->phase == PHASE_NONE) return;
    buffer_printf(out,
                  "migration_skipped_keys:%" PRIu64 "\r\nmigration_skipped_commands:%" PRIu64
                  "\r\nmigration_skipped_types:",
                  skipped->tally.keys, skipped->commands);
    tally_write(&skipped->tally, out);
    if (migration->phase == PHASE_STOPPED) {
        buffer_printf(out, "\r\nmigration_error:");
        write_escaped(out, migration->stop_cause.text);
    }
    buffer_printf(out, "\r\n");
}

struct migration *migration_create(const struct replication_needs *server) {
    struct migration *migration = memory_allocate(sizeof *migration);
    if (!migration) return NULL;
    migration->server = server;
    stream_init(&migration->stream);
    mirror_open(&migration->mirror, server);
    registry_add_info(server->registry, (struct info_section){"Migration", write_info, migration});
    return migration;
}

void migration_reset(struct migration *migration) {
    migration->phase = PHASE_NONE;
    migration->mirror.defaults = (struct filter_defaults){0};
    discard_arrival(&migration->arrival);
    stream_reset(&migration->stream);
    skipped_release(&migration->mirror.skipped);
    buffer_release(&migration->mirror.words);
}

void migration_destroy(struct migration *migration) {
    if (!migration) return;
    migration_reset(migration);
    mirror_close(&migration->mirror);
    memory_free(migration);
}

bool migration_set_defaults(struct migration *migration, const struct slice *pairs, size_t count,
                            bool *changed, struct error *error) {
    struct filter_defaults defaults;
    *changed = true;
    if (!source_defaults_read(pairs, count, &migration->server->settings->migration_source_defaults,
                              &defaults, error))
        return stop(migration, error);
    *changed = migration->phase != PHASE_FOLLOWING ||
               !source_defaults_equal(&defaults, &migration->mirror.defaults);
    migration->mirror.defaults = defaults;
    if (*changed) migration->phase = PHASE_SYNCING;
    return true;
}

bool migration_has_defaults(const struct migration *migration, const struct slice *pairs,
                            size_t count) {
    struct filter_defaults defaults;
    struct error unused;
    return source_defaults_read(pairs, count,
                                &migration->server->settings->migration_source_defaults, &defaults,
                                &unused) &&
           source_defaults_equal(&defaults, &migration->mirror.defaults);
}

static bool fail_spool(struct migration *migration, struct error *error) {
    error_set(error, "cannot keep the source's snapshot in %s: %s",
              migration->server->settings->dir, strerror(errno));
    return stop(migration, error);
}

static FILE *open_spool(const char *folder) {
    struct buffer path = EMPTY_BUFFER;
    buffer_printf(&path, "%s/migration-XXXXXX", folder);
    int fd = path.failed ? -1 : mkostemp(path.data, O_CLOEXEC);
    FILE *spool = fd >= 0 && unlink(path.data) == 0 ? fdopen(fd, "w+b") : NULL;
    int cause = path.failed ? ENOMEM : errno;
    if (fd >= 0 && !spool) close(fd);
    buffer_release(&path);
    errno = cause;
    return spool;
}

bool migration_snapshot_begin(struct migration *migration, struct error *error) {
    discard_arrival(&migration->arrival);
    stream_reset(&migration->stream);
    migration->phase = PHASE_SYNCING;
    migration->arrival.spool = open_spool(migration->server->settings->dir);
    return migration->arrival.spool || fail_spool(migration, error);
}

bool migration_snapshot_write(struct migration *migration, struct slice bytes,
                              struct error *error) {
    struct arrival *arrival = &migration->arrival;
    arrival->size += bytes.len;
    return bytes.len == 0 || fwrite(bytes.data, 1, bytes.len, arrival->spool) == bytes.len ||
           fail_spool(migration, error);
}

static bool note_skipped(void *context, const struct rdb_key *key, const char *type) {
    struct skipped *skipped = context;
    return key->db >= keyspace_databases(skipped->names) ||
           skipped_remember(skipped, (unsigned)key->db, slice_of_rdb(key->name), type,
                            key->expires);
}

static bool begin_loading(struct arrival *arrival, unsigned databases, struct error *error) {
    if (fseek(arrival->spool, 0, SEEK_SET) != 0) return error_set(error, "%s", strerror(errno));
    arrival->keyspace = keyspace_create(databases, NULL, value_type_by_id);
    if (!arrival->keyspace || !skipped_init(&arrival->skipped, databases))
        return error_set(error, "there is not enough memory");
    if (!import_begin(&arrival->import, arrival->keyspace, arrival->spool, arrival->size, true,
                      error))
        return false;
    arrival->import.note_skipped = note_skipped;
    arrival->import.context = &arrival->skipped;
    return true;
}

static bool load_step(struct arrival *arrival, unsigned databases, struct error *error) {
    return (arrival->keyspace || begin_loading(arrival, databases, error)) &&
           import_step(&arrival->import, LOAD_STEP_SIZE, error) &&
           (arrival->import.file.stream_db < databases ||
            error_set(error, "the source uses more databases; raise the 'databases' setting"));
}

bool migration_snapshot_load(struct migration *migration, struct keyspace **loaded,
                             struct error *error) {
    struct arrival *arrival = &migration->arrival;
    struct mirror *mirror = &migration->mirror;
    struct error cause;
    *loaded = NULL;
    if (!load_step(arrival, keyspace_databases(migration->server->keyspace), &cause)) {
        error_set(error, "cannot load the source's snapshot: %s", cause.text);
        return stop(migration, error);
    }
    if (!arrival->import.done) return true;

    import_log_report(&arrival->import, "the source's snapshot");
    skipped_release(&mirror->skipped);
    mirror->skipped = (struct skipped){arrival->skipped.names, arrival->import.skipped, 0};
    mirror->session.db = (unsigned)arrival->import.file.stream_db;
    *loaded = arrival->keyspace;
    arrival->keyspace = arrival->skipped.names = NULL;
    discard_arrival(arrival);
    migration->phase = PHASE_FOLLOWING;
    return true;
}

bool migration_apply(struct migration *migration, struct slice input,
                     struct migration_progress *progress, struct error *error) {
    /* A script that is running must see its keys stand still. */
    *progress = (struct migration_progress){.more = migration->server->journal->mid_command};
    if (migration->phase == PHASE_STOPPED) {
        *error = migration->stop_cause;
        return false;
    }
    if (migration->phase != PHASE_FOLLOWING) {
        error_set(error, "the source sent commands where a snapshot was due");
        return stop(migration, error);
    }
    return stream_apply(&migration->stream, &migration->mirror, input, progress, error) ||
           stop(migration, error);
}

void migration_drop_input(struct migration *migration) {
    stream_reset(&migration->stream);
}
