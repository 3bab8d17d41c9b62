#include "server/storage/import/import.h"

#include <errno.h>
#include <sys/stat.h>

#include "server/storage/import/rdb_import.h"

static bool import_file(struct keyspace *into, FILE *input, const char *path, struct error *error) {
    struct stat status;
    if (fstat(fileno(input), &status) != 0) return error_set(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return error_set(error, "it is not a regular file");
    struct rdb_import import;
    bool ok = rdb_import_begin(&import, into, input, status.st_size, NULL, error) &&
              rdb_import_step(&import, UINT64_MAX, error) &&
              (import.file.reader.left == 0 ||
               error_set(error, "more data follows its end, as in an append-only file"));
    struct import_report report = rdb_import_report(&import);
    if (ok) import_report_log(&report, path);
    rdb_import_end(&import);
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
