#include "server/storage/recovery/recovery.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/storage/format.h"
#include "server/storage/recovery/tail.h"

enum { DEFAULT_DATABASES = 16 };
enum { TIDY_INTERVAL = 256 << 10 }; /* Bytes of log. */

static bool complain(const struct recovery *recovery, const char *name, const struct error *cause,
                     struct error *error) {
    return error_set(error, "%s/%s %s", recovery->path, name, cause->text);
}

static bool complain_of_log(const struct recovery *recovery, uint64_t number,
                            const struct error *cause, struct error *error) {
    struct log_name name = log_name_of(number);
    return complain(recovery, name.text, cause, error);
}

static bool unreadable(int status, struct error *cause) {
    return error_set(cause, "cannot be read: %s", strerror(status));
}

static bool damaged_at(struct recovery *recovery, uint64_t offset, const char *why,
                       struct error *cause) {
    recovery->damaged = true;
    return error_set(cause, "is damaged at offset %" PRIu64 ": %s", offset, why);
}

struct found_log *recovery_logs(const struct recovery *recovery, size_t *count) {
    *count = recovery->logs.len / sizeof(struct found_log);
    return (struct found_log *)(void *)recovery->logs.data;
}

static void note_file(void *context, const char *name) {
    struct recovery *recovery = context;
    struct found_log log = {.identity.number = log_number_of(name)};
    if (log.identity.number > 0) buffer_append(&recovery->logs, &log, sizeof log);
    if (strcmp(name, SNAPSHOT_NAME) == 0) recovery->has_snapshot = true;
}

static int compare_logs(const void *left, const void *right) {
    const struct found_log *a = left, *b = right;
    return (a->identity.number > b->identity.number) - (a->identity.number < b->identity.number);
}

bool recovery_list(struct recovery *recovery, struct error *error) {
    recovery->logs = EMPTY_BUFFER;
    int status = recovery->disk->list(recovery->disk, note_file, recovery);
    if (status == 0 && recovery->logs.failed) status = ENOMEM;
    if (status != 0)
        return error_set(error, "cannot list the data folder %s: %s", recovery->path,
                         strerror(status));
    size_t count;
    struct found_log *logs = recovery_logs(recovery, &count);
    if (count > 0) qsort(logs, count, sizeof *logs, compare_logs);
    return true;
}

static int open_to_read(struct disk *disk, const char *name, int *file, uint64_t *size) {
    int status = disk->open(disk, name, DISK_READ, file);
    return status == 0 ? disk->size(disk, *file, size) : status;
}

struct header_bytes {
    uint8_t data[FILE_HEADER_SIZE];
    size_t size;
};

static int open_with_header(struct disk *disk, const char *name, int *file, uint64_t *size,
                            struct header_bytes *header) {
    int status = open_to_read(disk, name, file, size);
    if (status != 0) return status;
    return disk_read_all(disk, *file, 0, header->data, sizeof header->data, &header->size);
}

bool recovery_load_snapshot(struct recovery *recovery, struct keyspace *keyspace,
                            struct error *error) {
    if (!recovery->has_snapshot) return true;
    struct error cause;
    int file = DISK_NO_FILE;
    struct snapshot_loader *loader = snapshot_loader_create(keyspace);
    int status = ENOMEM;
    if (loader) {
        snapshot_loader_salvage(loader, recovery->salvage);
        status = open_to_read(recovery->disk, SNAPSHOT_NAME, &file, &recovery->snapshot_size);
    }
    bool loaded = status == 0 ? snapshot_loader_read_file(loader, recovery->disk, file, &cause)
                              : unreadable(status, &cause);
    if (loader && snapshot_loader_header(loader)) {
        recovery->snapshot = *snapshot_loader_header(loader);
        recovery->databases = recovery->snapshot.databases;
        recovery->holds_copy = recovery->snapshot.flags & SNAPSHOT_COPY;
        recovery->note = *snapshot_loader_note(loader);
    }
    recovery->damaged = loader && snapshot_loader_met_damage(loader);
    snapshot_loader_destroy(loader);
    disk_close(recovery->disk, &file);
    return loaded || complain(recovery, SNAPSHOT_NAME, &cause, error);
}

bool recovery_read_snapshot_header(struct recovery *recovery, struct error *error) {
    if (!recovery->has_snapshot) return true;
    struct header_bytes bytes;
    struct file_header header;
    struct error cause;
    int file;
    int status =
        open_with_header(recovery->disk, SNAPSHOT_NAME, &file, &recovery->snapshot_size, &bytes);
    disk_close(recovery->disk, &file);
    if (status != 0)
        return unreadable(status, &cause) || complain(recovery, SNAPSHOT_NAME, &cause, error);
    if (file_header_decode(bytes.data, bytes.size, FILE_SNAPSHOT, &header) == HEADER_OK)
        recovery->snapshot = header;
    return true;
}

bool recovery_begin_log(struct recovery *recovery, struct found_log *log,
                        struct record_reader *reader, struct error *cause) {
    *reader = (struct record_reader){
        .resize = memory_resize, .disk = recovery->disk, .offset = FILE_HEADER_SIZE};
    struct log_name name = log_name_of(log->identity.number);
    struct header_bytes bytes;
    int status = open_with_header(recovery->disk, name.text, &reader->file, &log->size, &bytes);
    if (status == 0)
        status = tail_used_size(recovery->disk, reader->file, log->size, &log->used_size);
    if (status != 0) return unreadable(status, cause);
    struct file_header header;
    enum header_status decoded = file_header_decode(bytes.data, bytes.size, FILE_LOG, &header);
    reader->salt = log->identity.id = header.log.id;
    if (decoded != HEADER_OK) {
        recovery->damaged = decoded != HEADER_NEWER;
        return header_complaint(decoded, &header, cause);
    }
    if (header.log.number != log->identity.number)
        return damaged_at(recovery, 0, "its header has another log's number", cause);
    recovery->databases = header.databases;
    log->version = header.version;
    log->flags = header.flags;
    return true;
}

void recovery_end_log(struct record_reader *reader) {
    record_reader_release(reader);
    disk_close(reader->disk, &reader->file);
}

static bool replay_batch(struct recovery *recovery, struct keyspace *keyspace,
                         struct found_log *log, struct record record, struct error *cause) {
    enum value_status status =
        keyspace_replay(keyspace, (struct slice){record.payload, record.size});
    if (status == VALUE_OK) {
        log->batches++;
        recovery->batches++;
        note_count_batch(&recovery->note, record.size);
        /* Flushed keys would otherwise pile up until the loop runs. */
        if (log->sound_size % TIDY_INTERVAL + RECORD_HEADER_SIZE + record.size >= TIDY_INTERVAL)
            keyspace_tidy(keyspace, SIZE_MAX);
        return true;
    }
    if (status == VALUE_NO_MEMORY) return error_set(cause, "cannot be loaded: out of memory");
    if (recovery->databases > keyspace_databases(keyspace))
        return error_set(cause,
                         "was written with `databases %" PRIu32 "`, and cannot be replayed with "
                         "`databases %u`",
                         recovery->databases, keyspace_databases(keyspace));
    return damaged_at(recovery, log->sound_size, "a change does not fit the data before it", cause);
}

/* Sets *next if the record names the following log. */
static bool replay_record(struct recovery *recovery, struct keyspace *keyspace,
                          struct found_log *log, struct record record, struct log_identity *next,
                          struct error *cause) {
    if (next->number != 0)
        return damaged_at(recovery, log->sound_size, "a record follows its end", cause);
    struct decoder in = {record.payload, record.size, false};
    if (recovery->terms == TERMS_STOPPED && record.type == RECORD_TYPE_BATCH)
        recovery->terms = TERMS_UNSTATED;
    switch (record.type) {
    case RECORD_TYPE_MARK: decode_uint(&in, 8); break;
    case RECORD_TYPE_TERMS:
        if (terms_decode(record.payload, record.size, &recovery->terms)) return true;
        in.failed = true;
        break;
    case RECORD_TYPE_NOTE:
        if (note_decode(record.payload, record.size, &recovery->note)) return true;
        in.failed = true;
        break;
    case RECORD_TYPE_BATCH: return replay_batch(recovery, keyspace, log, record, cause);
    case RECORD_TYPE_ANCHOR: recovery->databases = (uint32_t)decode_uint(&in, 4); break;
    case RECORD_TYPE_PROMOTED: recovery->holds_copy = false; break;
    case RECORD_TYPE_NEXT_LOG:
        next->number = decode_uint(&in, 8);
        next->id = decode_uint(&in, 8);
        in.failed |= next->number <= log->identity.number;
        break;
    default: in.failed = true;
    }
    if (!in.failed && in.left == 0) return true;
    return damaged_at(recovery, log->sound_size, "a record is not valid", cause);
}

static bool replay_records(struct recovery *recovery, struct keyspace *keyspace,
                           struct found_log *log, struct record_reader *reader,
                           struct log_identity *next, struct error *cause) {
    struct record record;
    enum record_status status;
    log->sound_size = reader->offset;
    while ((status = record_read(reader, &record)) == RECORD_OK) {
        if (!replay_record(recovery, keyspace, log, record, next, cause)) return false;
        log->sound_size = reader->offset;
    }
    if (status != RECORD_ERROR && log->used_size <= log->sound_size) return true;
    enum tail tail;
    int error = tail_judge(reader, status, log->version > 1, &tail);
    if (error != 0) return unreadable(error, cause);
    if (tail == TAIL_DAMAGED) return damaged_at(recovery, log->sound_size, "wrong checksum", cause);
    /* The kernel has lost bytes that it had accepted, though it has not restarted. */
    if (tail == TAIL_SCATTERED && recovery->terms == TERMS_WRITTEN)
        recovery->terms = TERMS_UNSTATED;
    log->lost_bytes = (status == RECORD_SHORT ? log->size : log->used_size) - log->sound_size;
    return true;
}

static enum log_terms opening_terms(const struct recovery *recovery, const struct found_log *log) {
    /* A log that was prepared and then not wanted may outlast a crash, but never held anything. */
    bool was_begun = recovery->last_log || (recovery->snapshot.flags & SNAPSHOT_LOGGED);
    return was_begun && (log->flags & LOG_STARTS_SYNCED) ? TERMS_SYNCED : TERMS_UNSTATED;
}

/* Replays the log that *link names, and replaces that with the next one's identity, or zeros. */
static bool replay_log(struct recovery *recovery, struct keyspace *keyspace, struct found_log *log,
                       struct log_identity *link, struct error *cause) {
    struct record_reader reader;
    bool ok = recovery_begin_log(recovery, log, &reader, cause);
    if (ok && log->identity.number != FIRST_LOG_NUMBER && log->identity.id != link->id) {
        recovery->damaged = true;
        ok = error_set(cause, "does not continue the file before it; they are from different "
                              "data folders, or from different times");
    }
    if (ok) {
        log->role = LOG_CHAINED;
        recovery->terms = opening_terms(recovery, log);
        recovery->last_log = log;
        *link = (struct log_identity){0};
        ok = replay_records(recovery, keyspace, log, &reader, link, cause);
        recovery->log_bytes += log->sound_size - FILE_HEADER_SIZE;
    }
    recovery_end_log(&reader);
    return ok;
}

bool recovery_find_anchor(const struct record_reader *from, bool *anchored, struct error *cause) {
    struct record_reader reader = {.resize = from->resize,
                                   .disk = from->disk,
                                   .file = from->file,
                                   .salt = from->salt,
                                   .offset = from->offset};
    enum record_status status = RECORD_OK;
    for (*anchored = false; !*anchored && status == RECORD_OK;) {
        struct record record = {0};
        status = record_read(&reader, &record);
        *anchored = record.type == RECORD_TYPE_ANCHOR;
        if (status == RECORD_BAD_HEADER || status == RECORD_BAD_PAYLOAD)
            status = record_skip_damage(&reader);
    }
    record_reader_release(&reader);
    return status != RECORD_ERROR || unreadable(reader.error, cause);
}

/* A log outside the chain is harmless unless it has an anchor. */
static bool examine_stray(struct recovery *recovery, struct found_log *log, bool *anchored,
                          struct error *cause) {
    struct record_reader reader;
    bool ok = recovery_begin_log(recovery, log, &reader, cause) &&
              recovery_find_anchor(&reader, anchored, cause);
    recovery_end_log(&reader);
    log->role = LOG_STRAY;
    log->sound_size = FILE_HEADER_SIZE;
    if (ok && log->used_size > FILE_HEADER_SIZE)
        log->lost_bytes = log->used_size - FILE_HEADER_SIZE;
    return ok;
}

/* Its size is only for show, so a failure does not matter. */
void recovery_note_covered(struct recovery *recovery, struct found_log *log) {
    struct log_name name = log_name_of(log->identity.number);
    int file;
    open_to_read(recovery->disk, name.text, &file, &log->size);
    disk_close(recovery->disk, &file);
    log->role = LOG_COVERED;
}

/* `wanted` is the log that should have come next, or 0 if the last one names none. */
static bool complain_of_gap(struct recovery *recovery, uint64_t wanted, struct error *error) {
    struct error cause;
    recovery->damaged = true;
    if (wanted == 0) {
        damaged_at(recovery, recovery->last_log->sound_size,
                   "it is cut short, though a later log follows it", &cause);
        return complain_of_log(recovery, recovery->last_log->identity.number, &cause, error);
    }
    if (!recovery->has_snapshot && !recovery->last_log) {
        error_set(&cause, "is missing, and the write logs do not start from the beginning");
        return complain(recovery, SNAPSHOT_NAME, &cause, error);
    }
    error_set(&cause, "is missing from the sequence of write logs");
    return complain_of_log(recovery, wanted, &cause, error);
}

struct log_identity recovery_first_log(const struct recovery *recovery) {
    return recovery->has_snapshot ? recovery->snapshot.log
                                  : (struct log_identity){.number = FIRST_LOG_NUMBER};
}

bool recovery_replay(struct recovery *recovery, struct keyspace *keyspace, struct error *error) {
    struct log_identity link = recovery_first_log(recovery);
    size_t count;
    struct found_log *logs = recovery_logs(recovery, &count);
    for (size_t i = 0; i < count; i++) {
        struct found_log *log = &logs[i];
        uint64_t number = log->identity.number;
        struct error cause;
        bool anchored = false;
        if (number < recovery_first_log(recovery).number) {
            recovery_note_covered(recovery, log);
        } else if (number == link.number) {
            if (!replay_log(recovery, keyspace, log, &link, &cause))
                return complain_of_log(recovery, number, &cause, error);
        } else {
            if (!examine_stray(recovery, log, &anchored, &cause))
                return complain_of_log(recovery, number, &cause, error);
            if (anchored) return complain_of_gap(recovery, link.number, error);
        }
    }
    /* A snapshot may stand alone, as a backup does. A log that names its successor may not. */
    return link.number == 0 || !recovery->last_log || complain_of_gap(recovery, link.number, error);
}

unsigned recovery_databases(const struct recovery *recovery) {
    return recovery->databases ? recovery->databases : DEFAULT_DATABASES;
}

uint64_t recovery_highest_number(const struct recovery *recovery) {
    size_t count;
    const struct found_log *logs = recovery_logs(recovery, &count);
    uint64_t highest = count > 0 ? logs[count - 1].identity.number : FIRST_LOG_NUMBER;
    return highest > recovery->snapshot.log.number ? highest : recovery->snapshot.log.number;
}

uint64_t recovery_torn_bytes(const struct recovery *recovery) {
    size_t count;
    const struct found_log *logs = recovery_logs(recovery, &count);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += logs[i].lost_bytes;
    return bytes;
}

bool recovery_may_lack_writes(const struct recovery *recovery) {
    if (recovery->last_log && recovery->last_log->version == 1)
        return recovery_torn_bytes(recovery) > 0;
    return terms_completeness(recovery->terms) == COMPLETE_UNKNOWN;
}

bool recovery_lacks_log(const struct recovery *recovery) {
    return (recovery->snapshot.flags & SNAPSHOT_LOGGED) && !recovery->last_log;
}

void recovery_release(struct recovery *recovery) {
    if (recovery->logs.resize) buffer_release(&recovery->logs);
}
