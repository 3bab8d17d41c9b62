#include "server/storage/recovery/salvage.h"

#include "server/storage/format.h"
#include "server/storage/recovery/partial_replay.h"
#include "server/values/string.h"

struct salvage {
    struct recovery *recovery;
    struct inspection *out;
    struct log_identity link; /* The log that comes next, or zeros if that is not known. */
    struct harm harm;
    uint64_t keys_named; /* Of those that the snapshot has lost, and with certainty. */
};

static void note_left_out(void *context, struct place place, const struct value *value,
                          bool is_certain) {
    struct salvage *salvage = context;
    salvage->keys_named += is_certain;
    /* A string's contents are not there to show whether it is text. */
    enum loss loss = value ? loss_of(value) : LOSS_UNKNOWN;
    if (loss == LOSS_TEXT && string_value_role(value) != STRING_PLAIN) loss = LOSS_BITMAP;
    /* A key is in a snapshot once, so one that was read whole is not the one that is lost. */
    if (!keyspace_peek(salvage->harm.data, place.db, place.key))
        harm_note(&salvage->harm, place, loss);
}

/* Changes are missing from here, and nothing says which keys they were for. */
static void note_gap(struct salvage *salvage) {
    salvage->out->unnamed_losses = true;
    harm_note_gap(&salvage->harm);
}

static void note_remnant(void *context, const void *bytes, size_t size) {
    struct salvage *salvage = context;
    partial_replay_remnant(&salvage->harm, (struct slice){bytes, size});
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
        if (!partial_replay(&salvage->harm, (struct slice){record.payload, record.size}))
            return false;
        log->batches++;
    }
    return true;
}

static bool salvage_records(struct salvage *salvage, struct found_log *log,
                            struct record_reader *reader, struct error *cause) {
    uint64_t used = reader->offset;
    enum record_status status = RECORD_OK;
    while (status == RECORD_OK && reader->offset < log->used_size && !salvage->harm.out_of_memory) {
        struct record record;
        status = record_read(reader, &record);
        if (status == RECORD_OK && salvage_record(salvage, log, record)) {
            used += RECORD_HEADER_SIZE + record.size;
            continue;
        }
        note_gap(salvage);
        if (status != RECORD_OK && status != RECORD_ERROR)
            status = record_skip_and_show(reader, note_remnant, salvage);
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
        if (!expected && (salvage->link.number != 0 || recovery->last_log)) note_gap(salvage);
        recovery->last_log = log;
        salvage->link = (struct log_identity){0};
        ok = salvage_records(salvage, log, &reader, cause);
    }
    if ((!wanted && log->lost_bytes > 0) || log->size < FILE_HEADER_SIZE) note_gap(salvage);
    recovery_end_log(&reader);
    return ok;
}

static bool salvage_logs(struct salvage *salvage, struct error *error) {
    struct recovery *recovery = salvage->recovery;
    salvage->link = recovery_first_log(recovery);
    size_t count;
    struct found_log *logs = recovery_logs(recovery, &count);
    for (size_t i = 0; i < count && !salvage->harm.out_of_memory; i++) {
        struct found_log *log = &logs[i];
        struct error cause;
        if (log->identity.number < recovery->snapshot.log.number) {
            recovery_note_covered(recovery, log);
        } else if (!salvage_log(salvage, log, &cause)) {
            struct log_name name = log_name_of(log->identity.number);
            return error_set(error, "%s/%s %s", recovery->path, name.text, cause.text);
        }
    }
    if (recovery->last_log && salvage->link.number != 0) note_gap(salvage);
    return true;
}

bool salvage_folder(struct recovery *recovery, struct inspection *out, struct error *error) {
    struct keyspace *renewed =
        keyspace_create(keyspace_databases(out->keyspace), NULL, value_type_by_id);
    if (!renewed) return error_set(error, "out of memory");
    struct salvage salvage = {
        .recovery = recovery,
        .out = out,
        .harm = {.data = out->keyspace, .named = out->harmed, .renewed = renewed}};
    bool read = salvage_snapshot(&salvage, error) && salvage_logs(&salvage, error);
    if (read && !salvage.harm.out_of_memory)
        harm_seal(&salvage.harm, recovery_databases(recovery), out->unnamed_losses);
    keyspace_destroy(renewed);
    return read && (!salvage.harm.out_of_memory || error_set(error, "out of memory"));
}
