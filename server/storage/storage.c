/* Joins the write log and the saver to the loop, and decides when a snapshot is due. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/storage/format.h"
#include "server/storage/state.h"

enum { TICK_MS = 100, SECOND_US = 1000 * 1000, RETRY_STEP_SECONDS = 5, RETRY_MOST_SECONDS = 60 };

/* The error that writes get now, or NULL. */
static const char *refusal_of(struct storage *storage) {
    const struct settings *settings = storage->settings;
    bool snapshots_fail = storage->saver.last_status != 0 && settings->save.count > 0 &&
                          !settings->appendonly && settings->stop_writes_on_bgsave_error;
    if (storage->log.error == 0 && !snapshots_fail) return NULL;
    snprintf(storage->refusal, sizeof storage->refusal, "MISCONF Errors %s: %s",
             snapshots_fail ? "saving the snapshot" : "writing to the AOF file",
             strerror(snapshots_fail ? storage->saver.last_status : storage->log.error));
    return storage->refusal;
}

/* Brings the acknowledged offset, the gate and the stepper in line with what has happened. */
static void settle(void *context) {
    struct storage *storage = context;
    uint64_t safe = write_log_safe_offset(&storage->log);
    if (safe > storage->journal->logged && !saver_is_behind(&storage->saver))
        journal_set_logged(storage->journal, safe);

    gates_set(storage->gates, GATE_LOG_FAILING, refusal_of(storage));
    if (saver_has_work(&storage->saver)) jobs_start(storage->jobs, &storage->stepper);
}

static void on_step(struct job *job, int64_t deadline_us) {
    struct storage *storage = CONTAINER_OF(job, struct storage, stepper);
    saver_step(&storage->saver, deadline_us);
    settle(storage);
}

static void on_batch(struct journal_subscriber *subscriber, struct slice batch, bool gap) {
    struct storage *storage = CONTAINER_OF(subscriber, struct storage, subscriber);
    storage->saved_at_finish = false;
    write_log_append(&storage->log, batch, gap);
    settle(storage);
}

static bool save_rule_is_met(const struct storage *storage) {
    const struct save_rules *save = &storage->settings->save;
    uint64_t changes = storage->journal->changes - storage->saver.saved_changes;
    int64_t seconds = (clock_steady_us() - storage->saver.saved_us) / SECOND_US;
    for (size_t i = 0; i < save->count; i++)
        if (changes >= (uint64_t)save->rules[i].changes && seconds >= save->rules[i].seconds)
            return true;
    return false;
}

static bool log_is_too_long(const struct storage *storage) {
    const struct settings *settings = storage->settings;
    double bytes = (double)storage->log.bytes;
    double percentage = (double)settings->auto_aof_rewrite_percentage;
    return percentage > 0 && bytes > (double)settings->auto_aof_rewrite_min_size &&
           bytes >= (double)storage->saver.saved_size * percentage / 100;
}

static bool disk_lacks_data(const struct storage *storage) {
    return write_log_needs_snapshot(&storage->log) || !storage_adoption_is_saved(storage);
}

/* A failing disk is left alone at least half of the time, and longer unless writes are waiting. */
static bool may_retry(const struct saver *saver, bool urgent) {
    if (saver->failures_in_a_row == 0) return true;
    uint64_t seconds = urgent ? 1 : saver->failures_in_a_row * RETRY_STEP_SECONDS;
    if (seconds > RETRY_MOST_SECONDS) seconds = RETRY_MOST_SECONDS;
    int64_t waited = clock_steady_us() - saver->ended_us;
    return waited >= (int64_t)seconds * SECOND_US && waited >= saver->last_duration_us;
}

static void save_if_due(struct storage *storage) {
    bool urgent = disk_lacks_data(storage);
    if (storage->saver.is_barred) return;
    if (saver_is_active(&storage->saver) || !may_retry(&storage->saver, urgent)) return;
    if (log_is_too_long(storage) || write_log_needs_snapshot(&storage->log))
        storage_request_snapshot(storage, &storage->rewrite);
    else if (urgent || save_rule_is_met(storage))
        storage->saver.wanted = true;
}

static void on_tick(uv_timer_t *handle) {
    struct storage *storage = handle->data;
    write_log_tick(&storage->log);
    save_if_due(storage);
    settle(storage);
}

static void tick_soon(struct storage *storage) {
    uv_timer_start(&storage->ticker, on_tick, 0, TICK_MS);
}

/* The change takes effect outside the command, when it can no longer be undone. */
static bool on_settings(void *context, struct error *error) {
    (void)error;
    tick_soon(context);
    return true;
}

struct storage *storage_open_disk(const struct storage_needs *needs, struct disk *disk,
                                  struct error *error) {
    struct storage *storage = memory_allocate(sizeof *storage);
    if (!storage) {
        error_set(error, "out of memory");
        return NULL;
    }
    uv_loop_t *loop = needs->loop;
    storage->settings = config_settings(needs->config);
    storage->keyspace = needs->keyspace;
    storage->journal = needs->journal;
    storage->jobs = needs->jobs;
    storage->gates = needs->gates;
    storage->dispatcher = needs->dispatcher;
    storage->disk = disk;
    storage->subscriber.receive = on_batch;
    list_init(&storage->subscriber.link);
    uv_timer_init(loop, &storage->ticker);
    storage->ticker.data = storage;
    job_init(&storage->stepper, on_step);
    storage->log_worker = worker_start(loop, settle, storage);
    storage->snapshot_worker = worker_start(loop, settle, storage);
    write_log_init(&storage->log, disk, storage->log_worker, storage->settings, storage->journal);
    saver_init(&storage->saver, storage->keyspace, storage->journal, &storage->log,
               storage->snapshot_worker);
    bool started = (storage->log_worker && storage->snapshot_worker) ||
                   error_set(error, "cannot start the threads that write to the disk");
    if (!started || !storage_load(storage, error)) {
        storage_close(storage);
        return NULL;
    }
    worker_run_in_background(storage->snapshot_worker);
    list_append(&storage->journal->subscribers, &storage->subscriber.link);
    storage_register_commands(storage, needs->registry);
    tick_soon(storage);
    settle(storage);
    return storage;
}

struct disk *storage_open_folder(const char *path, enum disk_access access, struct error *error) {
    struct disk *disk;
    int status = disk_open_folder(path, access, &disk);
    if (status == EWOULDBLOCK)
        error_set(error, "the data folder %s is in use by another process", path);
    else if (status != 0)
        error_set(error, "cannot open the data folder %s: %s", path, strerror(status));
    return disk;
}

static void announce_weak_settings(const struct settings *settings) {
    if (!settings->appendonly)
        log_write(LOG_WARNING, "`appendonly no`: a crash loses every add since the last snapshot, "
                               "and filters then call those items absent.");
    else if (settings->appendfsync != FSYNC_ALWAYS)
        log_write(LOG_WARNING,
                  "`appendfsync %s`: a power cut can lose about %s of acknowledged adds, and "
                  "filters then call those items absent. The default, `always`, loses none.",
                  settings->appendfsync == FSYNC_NO ? "no" : "everysec",
                  settings->appendfsync == FSYNC_NO ? "30 seconds" : "one second");
}

struct storage *storage_open(const struct storage_needs *needs, struct error *error) {
    /* A limit on file size should fail the write, like a full disk, and not end the process. */
    signal(SIGXFSZ, SIG_IGN);
    struct disk *disk = storage_open_folder(config_settings(needs->config)->dir, DISK_OWN, error);
    if (!disk) return NULL;
    struct storage *storage = storage_open_disk(needs, disk, error);
    if (!storage) {
        disk->destroy(disk);
        return NULL;
    }
    storage->owns_disk = true;
    announce_weak_settings(storage->settings);
    config_listen(needs->config, on_settings, storage);
    return storage;
}

bool storage_save_now(struct storage *storage, struct error *error) {
    saver_cancel(&storage->saver);
    storage->saver.wanted = true;
    saver_run(&storage->saver);
    settle(storage);
    return storage->saver.last_status == 0 ||
           error_set(error, "cannot save the snapshot %s/" SNAPSHOT_NAME ": %s",
                     storage->settings->dir, strerror(storage->saver.last_status));
}

static bool make_safe(struct storage *storage, enum final_save save, struct error *error) {
    const struct settings *settings = storage->settings;
    /* Half a script must reach neither the log nor a snapshot. */
    bool mid_script = storage->journal->mid_command;
    if (!mid_script) journal_flush(storage->journal);
    bool logged = write_log_flush(&storage->log);
    settle(storage);
    if (save == FINAL_SAVE_NEVER || storage->saver.is_barred) return true;
    bool asked = save == FINAL_SAVE_ALWAYS || settings->save.count > 0;
    if (!asked && (logged || !settings->appendonly)) return true;
    bool saved = mid_script ? error_set(error, "cannot save while a script is running")
                            : storage_save_now(storage, error);
    storage->saved_at_finish = saved;
    return saved || (logged && save != FINAL_SAVE_ALWAYS);
}

bool storage_finish(struct storage *storage, enum final_save save, struct error *error) {
    storage->finished = make_safe(storage, save, error);
    return storage->finished;
}

/* Without a log, the last snapshot is followed by one that says only that the server has stopped.
 * The snapshot cannot say so itself, because it would go on saying it as a backup. */
static void note_stop_after_snapshot(struct storage *storage) {
    const struct saver *saver = &storage->saver;
    worker_drain(storage->log_worker);
    struct file_header header = saver->file.header;
    header.flags = 0;
    struct encoded_note note = note_encode(&storage->log.note);
    struct encoded_terms terms = terms_encode(TERMS_STOPPED);
    struct record records[] = {{RECORD_TYPE_NOTE, note.bytes, note.size},
                               {RECORD_TYPE_TERMS, terms.bytes, sizeof terms.bytes}};
    int file, status = folder_create_log(storage->disk, &header, &file);
    uint64_t size = FILE_HEADER_SIZE;
    for (size_t i = 0; i < 2 && status == 0; i++)
        status = record_write(storage->disk, file, header.log.id, &size, records[i]);
    if (status == 0) storage->disk->sync(storage->disk, file);
    disk_close(storage->disk, &file);
}

/* A failure only makes the next start more careful. */
static void note_stop(struct storage *storage) {
    journal_flush(storage->journal);
    if (storage->log.state != WRITE_LOG_OFF)
        write_log_note_stop(&storage->log);
    else if (storage->saved_at_finish)
        note_stop_after_snapshot(storage);
}

static void on_closed(uv_handle_t *handle) {
    memory_free(handle->data);
}

void storage_close(struct storage *storage) {
    if (!storage) return;
    if (storage->finished) note_stop(storage);
    list_remove(&storage->subscriber.link);
    if (storage->snapshot_worker) saver_stop(&storage->saver);
    /* Detached, so that nothing more is acknowledged while the workers finish. */
    write_log_detach(&storage->log);
    worker_stop(storage->snapshot_worker);
    worker_stop(storage->log_worker);
    commits_trim(&storage->log.commits);
    job_stop(&storage->stepper);
    gates_set(storage->gates, GATE_LOG_FAILING, NULL);
    if (storage->owns_disk) storage->disk->destroy(storage->disk);
    uv_close((uv_handle_t *)&storage->ticker, on_closed);
}

void storage_request_snapshot(struct storage *storage, struct snapshot_request *request) {
    list_append(&storage->saver.waiting, &request->link);
    storage->saver.wanted = true;
    settle(storage);
}

void storage_cancel_request(struct snapshot_request *request) {
    if (request->link.next) list_remove(&request->link);
}

int storage_open_snapshot(struct storage *storage, int *fd, uint64_t *size) {
    *size = storage->saver.saved_size;
    return storage->disk->open(storage->disk, SNAPSHOT_NAME, DISK_READ, fd);
}

void storage_vacate(struct storage *storage) {
    journal_flush(storage->journal);
    saver_cancel(&storage->saver);
    write_log_detach(&storage->log);
    storage->saver.is_barred = true;
    struct journal *journal = keyspace_set_journal(storage->keyspace, NULL);
    for (unsigned db = 0; db < keyspace_databases(storage->keyspace); db++)
        keyspace_flush(storage->keyspace, db);
    keyspace_set_journal(storage->keyspace, journal);
    settle(storage);
}

void storage_adopt(struct storage *storage, struct keyspace *copy) {
    struct journal *journal = storage->journal;
    journal_flush(journal);
    saver_cancel(&storage->saver);
    write_log_detach(&storage->log);
    keyspace_adopt(storage->keyspace, copy);
    journal->flushed++; /* So that even a write that changes nothing waits for the new data. */
    storage->changes_to_save = ++journal->changes;
    storage->saver.is_barred = storage->saved_at_finish = false;
    storage->log.note = (struct stored_note){0};
    storage->saver.holds_copy = storage->saver.wanted = true;
    settle(storage);
}

bool storage_adoption_is_saved(const struct storage *storage) {
    return storage->saver.saved_changes >= storage->changes_to_save;
}

bool storage_holds_copy(const struct storage *storage) {
    return storage->saver.holds_copy;
}

void storage_forget_copy(struct storage *storage) {
    if (storage->saver.holds_copy) write_log_note_promotion(&storage->log);
    storage->saver.holds_copy = false;
    settle(storage);
}

void storage_set_note(struct storage *storage, struct slice note) {
    struct journal *journal = storage->journal;
    /* Effects that wait in the batch give the journal an offset past the note already. */
    if (journal_offset(journal) == journal->flushed) journal->flushed++;
    write_log_set_note(&storage->log, note);
    jobs_start(storage->jobs, &storage->stepper);
}

const struct stored_note *storage_note(const struct storage *storage) {
    return &storage->log.note;
}

enum completeness storage_completeness(const struct storage *storage) {
    return storage->completeness;
}

bool storage_is_behind(const struct storage *storage) {
    return write_log_is_behind(&storage->log) || saver_is_behind(&storage->saver);
}
