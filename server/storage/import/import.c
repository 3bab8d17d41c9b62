#include "server/storage/import/import.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "persistence/rdb/values.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"

#define HYPERLOGLOG_MAGIC "HYLL"
enum { HYPERLOGLOG_HEADER_SIZE = 16 };

void tally_add(struct tally *tally, const char *type) {
    size_t row = 0;
    while (row < tally->row_count && row + 1 < TALLY_TYPES &&
           strcmp(tally->rows[row].type, type) != 0)
        row++;
    if (row == tally->row_count) {
        snprintf(tally->rows[row].type, TYPE_NAME_SIZE, "%s",
                 row + 1 < TALLY_TYPES ? type : "other");
        tally->row_count++;
    }
    tally->rows[row].keys++;
    tally->keys++;
}

void tally_write(const struct tally *tally, struct buffer *out) {
    for (size_t i = 0; i < tally->row_count; i++)
        buffer_printf(out, "%s%s=%" PRIu64, i > 0 ? "," : "", tally->rows[i].type,
                      tally->rows[i].keys);
}

bool import_begin(struct import *import, struct keyspace *into, FILE *input, uint64_t size,
                  bool following, struct error *error) {
    *import = (struct import){.file.reader = {.file = input, .left = size, .resize = memory_resize},
                              .into = into,
                              .following = following};
    return rdb_file_begin(&import->file) || error_set(error, "%s", import->file.reader.problem);
}

static bool is_hyperloglog(const struct value *value) {
    return value_is_string(value) && value->string.size >= HYPERLOGLOG_HEADER_SIZE &&
           memcmp(value->string.bytes, HYPERLOGLOG_MAGIC, strlen(HYPERLOGLOG_MAGIC)) == 0 &&
           value->string.bytes[strlen(HYPERLOGLOG_MAGIC)] <= 1;
}

/* Takes the value over. */
static void store(struct import *import, const struct rdb_key *key, struct value value) {
    struct rdb_reader *reader = &import->file.reader;
    struct slice name = slice_of_rdb(key->name);
    const struct value_type *type = value.type;
    if (key->db >= keyspace_databases(import->into))
        rdb_fail(reader, "there is no such database here; raise the 'databases' setting");
    else if (name.len > UINT32_MAX)
        rdb_fail(reader, "the key's name is over 4 GiB");
    else if (keyspace_peek(import->into, key->db, name))
        rdb_fail(reader, "the key appears twice");
    if (reader->problem)
        type->release(&value);
    else if (keyspace_put(import->into, key->db, name, value,
                          key->expires ? key->expires_ms : NO_EXPIRY, false))
        tally_add(&import->taken, type->name);
    else
        rdb_fail_memory(reader);
}

static void count_skipped(struct import *import, const struct rdb_key *key, const char *type) {
    tally_add(&import->skipped, type);
    if (import->note_skipped && !import->note_skipped(import->context, key, type))
        rdb_fail_memory(&import->file.reader);
}

static void import_key(struct import *import, const struct rdb_key *key,
                       char type_name[TYPE_NAME_SIZE]) {
    struct rdb_reader *reader = &import->file.reader;
    if (key->expires && !import->following && key->expires_ms < clock_unix_ms()) {
        snprintf(type_name, TYPE_NAME_SIZE, "%s", rdb_type_name(key->type));
        rdb_skip_value(reader, key->type);
        import->expired++;
        return;
    }
    struct value value;
    enum rdb_outcome outcome = rdb_value_read(reader, key->type, &value, type_name);
    if (outcome == RDB_VALUE_FOREIGN) count_skipped(import, key, type_name);
    if (outcome != RDB_VALUE_TAKEN) return;
    if (import->following && is_hyperloglog(&value)) {
        value.type->release(&value);
        count_skipped(import, key, HYPERLOGLOG_TYPE);
    } else {
        store(import, key, value);
    }
}

bool import_step(struct import *import, uint64_t budget, struct error *error) {
    struct rdb_reader *reader = &import->file.reader;
    for (uint64_t start = reader->left; start - reader->left <= budget;) {
        struct rdb_key key;
        char type_name[TYPE_NAME_SIZE];
        if (!rdb_file_next(&import->file, &key)) {
            import->done = !reader->problem;
            return import->done || error_set(error, "%s", reader->problem);
        }
        import_key(import, &key, type_name);
        if (reader->problem)
            return error_set(error,
                             "key '%.*s' in database %" PRIu64 ", of type %s (RDB type %u): %s",
                             SLICE_PRINTF(key.name), key.db, type_name, key.type, reader->problem);
    }
    return true;
}

static void log_tally(const struct tally *tally, enum log_level level, const char *verb) {
    for (size_t i = 0; i < tally->row_count; i++)
        log_write(level, "  %s %" PRIu64 " of type %s", verb, tally->rows[i].keys,
                  tally->rows[i].type);
}

void import_log_report(const struct import *import, const char *source) {
    log_write(LOG_NOTICE,
              "Imported %s: took %" PRIu64 " keys, skipped %" PRIu64
              " of unsupported types and %" PRIu64 " that had expired",
              source, import->taken.keys, import->skipped.keys, import->expired);
    log_tally(&import->taken, LOG_NOTICE, "took");
    log_tally(&import->skipped, LOG_WARNING, "skipped");
    if (import->file.function_libraries > 0)
        log_write(LOG_WARNING, "  skipped %" PRIu64 " function libraries",
                  import->file.function_libraries);
}

void import_end(struct import *import) {
    rdb_file_release(&import->file);
}

static bool import_file(struct keyspace *into, FILE *input, const char *path, struct error *error) {
    struct stat status;
    if (fstat(fileno(input), &status) != 0) return error_set(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return error_set(error, "it is not a regular file");
    struct import import;
    bool ok = import_begin(&import, into, input, status.st_size, false, error) &&
              import_step(&import, UINT64_MAX, error);
    if (ok) import_log_report(&import, path);
    import_end(&import);
    return ok;
}

bool import_rdb(struct keyspace *into, const char *path, struct error *error) {
    struct error cause;
    FILE *input = fopen(path, "rbe");
    bool ok =
        input ? import_file(into, input, path, &cause) : error_set(&cause, "%s", strerror(errno));
    if (input) fclose(input);
    return ok || error_set(error, "cannot import %s: %s", path, cause.text);
}
