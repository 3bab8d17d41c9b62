/* What follows from the state of the write log and the saver: which replies may go, which writes
 * are refused, and which must wait. */
#include <stdio.h>

#include "server/dispatch/deferred.h"
#include "server/storage/state.h"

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

static bool is_behind(const struct storage *storage) {
    return write_log_is_behind(&storage->log) || saver_is_behind(&storage->saver);
}

bool storage_stops_write(struct checkpoint *checkpoint, struct call *call, unsigned flags) {
    struct storage *storage = CONTAINER_OF(checkpoint, struct storage, checkpoint);
    if (!(flags & CMD_WRITE) || !is_behind(storage)) return false;
    call_retry_later(call, &storage->waiting_writes, 0);
    return true;
}

void storage_settle(void *context) {
    struct storage *storage = context;
    struct journal *journal = storage->journal;
    journal->congested = is_behind(storage);
    /* A script passes the checkpoint, since it may only read.
     * Holding its reply slows its client. */
    uint64_t safe = write_log_safe_offset(&storage->log);
    if (safe > journal->logged && !saver_is_behind(&storage->saver))
        journal_set_logged(journal, safe);

    gates_set(storage->gates, GATE_LOG_FAILING, refusal_of(storage));
    /* While a snapshot reads the keyspace, any write may put it behind in the middle of a turn. */
    gates_post(storage->gates, &storage->checkpoint,
               journal->congested || storage->saver.phase == SAVER_WRITING);
    if (!journal->congested) calls_retry(&storage->waiting_writes);
    if (saver_has_work(&storage->saver)) jobs_start(storage->jobs, &storage->stepper);
}

bool storage_save_now(struct storage *storage, struct error *error) {
    saver_cancel(&storage->saver);
    storage->saver.wanted = true;
    saver_run(&storage->saver);
    storage_settle(storage);
    return storage->saver.last_status == 0 ||
           error_set(error, "cannot save the snapshot %s/" SNAPSHOT_NAME ": %s",
                     storage->settings->dir, strerror(storage->saver.last_status));
}
