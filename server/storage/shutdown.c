/* What storage does as the server stops: make the data safe, and record that the stop was clean. */
#include "server/storage/format.h"
#include "server/storage/state.h"

static bool make_safe(struct storage *storage, enum final_save save, struct error *error) {
    const struct settings *settings = storage->settings;
    /* Half a script must reach neither the log nor a snapshot. */
    bool mid_script = storage->journal->mid_command;
    if (!mid_script) journal_flush(storage->journal);
    bool logged = write_log_flush(&storage->log);
    storage_settle(storage);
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
void storage_note_stop(struct storage *storage) {
    journal_flush(storage->journal);
    if (storage->log.state != WRITE_LOG_OFF)
        write_log_note_stop(&storage->log);
    else if (storage->saved_at_finish)
        note_stop_after_snapshot(storage);
}
