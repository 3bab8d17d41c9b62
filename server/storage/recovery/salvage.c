#include "server/storage/recovery/salvage.h"

#include "server/storage/format.h"
#include "server/storage/recovery/partial_replay.h"

struct salvage {
    struct recovery *recovery;
    struct inspection *out;
    struct log_identity link; /* The log that comes next, or zeros if that is not known. */
    uint64_t keys_named;
    bool out_of_memory;
};

static void note_left_out(void *context, unsigned db, struct slice key) {
    struct salvage *salvage = context;
    salvage->keys_named++;
    salvage->out_of_memory |= !salvage_note_harm(salvage->out->harmed, db, key);
}

static bool salvage_snapshot(struct salvage *salvage, struct error *error) {
    struct recovery *recovery = salvage->recovery;
    struct inspection *out = salvage->out;
    if (!recovery->has_snapshot) return true;
    struct snapshot_salvage losses = {.left_out = note_left_out, .context = salvage};
    recovery->salvage = &losses;
    bool read = recovery_load_snapshot(recovery, out->keyspace, error);
    recovery->salvage = NULL;
    out->snapshot_keys_lost = losses.count_known ? losses.keys_lost : salvage->keys_named;
    out->unnamed_losses = !losses.count_known || losses.keys_lost > salvage->keys_named;
    return read;
}

/* False if the record was of no use. */
static bool salvage_record(struct salvage *salvage, struct found_log *log, struct record record) {
    struct decoder in = {record.payload, record.size, false};
    if (record.type == RECORD_TYPE_NEXT_LOG) {
        salvage->link.number = decode_uint(&in, 8);
        salvage->link.id = decode_uint(&in, 8);
    } else if (record.type == RECORD_TYPE_ANCHOR) {
        salvage->recovery->databases = (uint32_t)decode_uint(&in, 4);
    } else if (record.type == RECORD_TYPE_BATCH) {
        struct slice batch = {record.payload, record.size};
        enum value_status status =
            salvage_replay(salvage->out->keyspace, salvage->out->harmed, batch);
        salvage->out_of_memory |= status == VALUE_NO_MEMORY;
        log->batches += status == VALUE_OK;
        return status == VALUE_OK;
    }
    return true;
}

static bool salvage_records(struct salvage *salvage, struct found_log *log,
                            struct record_reader *reader, struct error *cause) {
    uint64_t used = reader->offset;
    enum record_status status = RECORD_OK;
    while (status == RECORD_OK && !salvage->out_of_memory) {
        struct record record;
        status = record_read(reader, &record);
        if (status == RECORD_OK && salvage_record(salvage, log, record))
            used += RECORD_HEADER_SIZE + record.size;
        if (status == RECORD_BAD_HEADER || status == RECORD_BAD_PAYLOAD)
            status = record_skip_damage(reader);
    }
    log->lost_bytes = log->used_size > used ? log->used_size - used : 0;
    if (status != RECORD_ERROR) return true;
    return error_set(cause, "cannot be read: %s", strerror(reader->error));
}

static bool salvage_log(struct salvage *salvage, struct found_log *log, struct error *cause) {
    struct recovery *recovery = salvage->recovery;
    bool expected = log->identity.number == salvage->link.number;
    bool id_known = expected && log->identity.number != FIRST_LOG_NUMBER;
    struct record_reader reader;
    recovery->damaged = false;
    bool opened = recovery_begin_log(recovery, log, &reader, cause);
    bool ok = opened || recovery->damaged;
    /* Records carry their log's id in their checksums, so a log from elsewhere yields none. */
    if (id_known) reader.salt = salvage->link.id;
    bool wanted = expected;
    if (ok && !expected) ok = recovery_find_anchor(&reader, &wanted, cause);
    log->role = wanted ? LOG_CHAINED : LOG_STRAY;
    log->lost_bytes = log->used_size > FILE_HEADER_SIZE ? log->used_size - FILE_HEADER_SIZE : 0;
    if (ok && wanted) {
        bool after_gap = !expected && (salvage->link.number != 0 || recovery->last_log);
        recovery->last_log = log;
        salvage->link = (struct log_identity){0};
        ok = salvage_records(salvage, log, &reader, cause);
        salvage->out->unnamed_losses |= after_gap;
    }
    salvage->out->unnamed_losses |= log->lost_bytes > 0 || log->size < FILE_HEADER_SIZE;
    recovery_end_log(&reader);
    return ok;
}

bool salvage_folder(struct recovery *recovery, struct inspection *out, struct error *error) {
    struct salvage salvage = {.recovery = recovery, .out = out};
    if (!salvage_snapshot(&salvage, error)) return false;
    salvage.link = recovery_first_log(recovery);
    size_t count;
    struct found_log *logs = recovery_logs(recovery, &count);
    for (size_t i = 0; i < count && !salvage.out_of_memory; i++) {
        struct found_log *log = &logs[i];
        struct error cause;
        if (log->identity.number < recovery->snapshot.log.number) {
            recovery_note_covered(recovery, log);
        } else if (!salvage_log(&salvage, log, &cause)) {
            struct log_name name = log_name_of(log->identity.number);
            return error_set(error, "%s/%s %s", recovery->path, name.text, cause.text);
        }
    }
    out->unnamed_losses |= recovery->last_log && salvage.link.number != 0;
    return !salvage.out_of_memory || error_set(error, "out of memory");
}
