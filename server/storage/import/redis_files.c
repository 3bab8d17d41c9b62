#include "server/storage/import/redis_files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "server/config/text.h"
#include "server/storage/import/manifest.h"

/* Redis gives this to the files that it has not finished. */
#define UNFINISHED_PREFIX "temp-"

struct path {
    char text[2 * PATH_MAX]; /* A longer one is cut, and still too long for the system. */
};

static struct path path_in(const char *folder, const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%.*s/%.*s", PATH_MAX, folder, PATH_MAX - 2, name);
    return path;
}

static const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static struct path folder_of(const char *path) {
    struct path folder;
    snprintf(folder.text, sizeof folder.text, "%.*s.", (int)(name_of(path) - path), path);
    size_t size = strlen(folder.text);
    if (size > strlen("/.")) folder.text[size - strlen("/.")] = '\0';
    return folder;
}

static bool ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text);
    return size >= strlen(suffix) && strcmp(text + size - strlen(suffix), suffix) == 0;
}

/* What cannot be examined counts as present, so that reading it names the cause. */
static bool is_present(const char *folder, const char *name) {
    struct stat status;
    return *name && (lstat(path_in(folder, name).text, &status) == 0 ||
                     (errno != ENOENT && errno != ENOTDIR));
}

bool redis_files_are_present(const struct settings *settings) {
    return is_present(settings->dir, settings->dbfilename) ||
           is_present(settings->dir, settings->appendfilename) ||
           is_present(settings->dir, settings->appenddirname);
}

void redis_files_release(struct redis_files *files) {
    word_list_release(&files->paths);
    *files = (struct redis_files){0};
}

static bool examine(const char *path, struct stat *status, struct error *error) {
    if (stat(path, status) != 0) return error_set(error, "%s: %s", path, strerror(errno));
    return S_ISREG(status->st_mode) || error_set(error, "%s is not a regular file", path);
}

FILE *redis_file_open(const char *path, uint64_t *size, struct error *error) {
    struct stat status;
    if (!examine(path, &status, error)) return NULL;
    *size = (uint64_t)status.st_size;
    FILE *file = fopen(path, "rbe");
    if (!file) error_set(error, "%s: %s", path, strerror(errno));
    return file;
}

/* A file is known by its first bytes, not by its name.
 * Any fault in a snapshot will show when it is loaded. */
static bool read_start(const char *path, struct redis_files *files, struct error *error) {
    uint64_t size;
    FILE *input = redis_file_open(path, &size, error);
    if (!input) return false;
    char start[RDB_SIGNATURE_SIZE] = "";
    files->has_snapshot = fread(start, 1, sizeof start, input) > 0 && rdb_has_signature(start);
    if (files->has_snapshot && fseek(input, 0, SEEK_SET) == 0) {
        struct rdb_file file = {.reader = {.file = input, .left = size, .resize = memory_resize}};
        struct rdb_key key;
        files->snapshot_has_keys =
            (rdb_file_begin(&file) && rdb_file_next(&file, &key)) || file.reader.problem;
        files->notes = file.notes;
        rdb_file_release(&file);
    }
    files->is_log |= start[0] == '*' || start[0] == '#' || files->notes.is_preamble;
    fclose(input);
    return true;
}

static bool add_file(struct redis_files *files, const char *path, struct error *error) {
    struct stat status;
    if (!examine(path, &status, error)) return false;
    files->size += (uint64_t)status.st_size;
    if (status.st_mtime > files->modified_s) files->modified_s = status.st_mtime;
    if (!word_list_add(&files->paths, slice_of(path))) return error_set(error, "out of memory");
    return files->paths.count > 1 || read_start(path, files, error);
}

static bool read_manifest(const char *path, struct word_list *names, struct error *error) {
    struct buffer text = EMPTY_BUFFER;
    bool read = text_read_file(path, &text, error) &&
                manifest_parse(path, buffer_slice(&text), names, error);
    buffer_release(&text);
    return read;
}

static bool add_listed_files(const char *manifest, struct redis_files *out, struct error *error) {
    struct word_list names = {0};
    bool added = read_manifest(manifest, &names, error);
    out->is_log = out->has_manifest = true;
    for (size_t i = 0; added && i < names.count; i++)
        added = add_file(out, path_in(folder_of(manifest).text, names.words[i]).text, error);
    word_list_release(&names);
    return added;
}

static bool is_part_of_a_log(const char *name) {
    return ends_with(name, ".base.rdb") || ends_with(name, ".base.aof") ||
           ends_with(name, ".incr.aof");
}

struct survey {
    struct word_list manifests;   /* Their names. */
    char data_name[NAME_MAX + 1]; /* Of one of the snapshots and logs, or empty. */
    bool has_parts;
};

static bool survey_folder(const char *folder, struct survey *out, struct error *error) {
    DIR *listing = opendir(folder);
    if (!listing) return error_set(error, "%s: %s", folder, strerror(errno));
    bool kept = true;
    for (const struct dirent *item; kept && (item = readdir(listing));) {
        const char *name = item->d_name;
        if (*name == '.' || strncmp(name, UNFINISHED_PREFIX, strlen(UNFINISHED_PREFIX)) == 0)
            continue;
        out->has_parts |= is_part_of_a_log(name);
        if (ends_with(name, ".rdb") || ends_with(name, ".aof"))
            snprintf(out->data_name, sizeof out->data_name, "%s", name);
        if (ends_with(name, MANIFEST_SUFFIX)) kept = word_list_add(&out->manifests, slice_of(name));
    }
    closedir(listing);
    return kept || error_set(error, "out of memory");
}

bool redis_files_check_for_strays(const struct settings *settings, struct error *error) {
    struct survey survey = {0};
    bool surveyed = survey_folder(settings->dir, &survey, error);
    word_list_release(&survey.manifests);
    if (!surveyed || !*survey.data_name) return surveyed;
    return error_set(error,
                     "%s looks like Redis's data, and this server has none of its own. To take it, "
                     "name it with --dbfilename, --appendfilename or --import. To start empty, "
                     "move it or give another --dir",
                     path_in(settings->dir, survey.data_name).text);
}

static bool lists(const char *manifest, const char *name) {
    struct word_list names = {0};
    struct error unused;
    bool found = false, read = read_manifest(manifest, &names, &unused);
    for (size_t i = 0; read && i < names.count; i++) found |= strcmp(names.words[i], name) == 0;
    word_list_release(&names);
    return found;
}

/* A folder that cannot be listed, or a manifest that cannot be read, may have nothing to do with
 * the file. If it has, the file's name or notes will give that away. */
static bool find_manifest_of(const char *path, struct path *out) {
    struct survey survey = {0};
    struct error unused;
    bool found = false;
    survey_folder(folder_of(path).text, &survey, &unused);
    for (size_t i = 0; !found && i < survey.manifests.count; i++) {
        *out = path_in(folder_of(path).text, survey.manifests.words[i]);
        found = lists(out->text, name_of(path));
    }
    word_list_release(&survey.manifests);
    return found;
}

static bool add_lone_file(const char *path, struct redis_files *out, struct error *error) {
    if (!add_file(out, path, error)) return false;
    return (!out->notes.is_base && !is_part_of_a_log(name_of(path))) ||
           error_set(error,
                     "%s is only one part of an append-only log, and no manifest beside it lists "
                     "it. Give the whole folder of the log, or a snapshot from SAVE",
                     path);
}

bool redis_files_at(const char *path, struct redis_files *out, struct error *error) {
    struct path manifest;
    if (ends_with(path, MANIFEST_SUFFIX)) return add_listed_files(path, out, error);
    if (find_manifest_of(path, &manifest)) return add_listed_files(manifest.text, out, error);
    return add_lone_file(path, out, error);
}

/* The settings need not name a manifest that is the only one in its folder. */
static bool add_log_folder(const char *folder, const struct settings *settings,
                           struct redis_files *out, struct error *error) {
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s" MANIFEST_SUFFIX, settings->appendfilename);
    if (is_present(folder, name)) return add_listed_files(path_in(folder, name).text, out, error);
    struct survey survey = {0};
    bool added = survey_folder(folder, &survey, error);
    if (added && survey.manifests.count == 1)
        added = add_listed_files(path_in(folder, survey.manifests.words[0]).text, out, error);
    else if (added && (survey.has_parts || survey.manifests.count > 1))
        added =
            error_set(error, "%s holds append-only files, but not their manifest %s", folder, name);
    word_list_release(&survey.manifests);
    return added;
}

static bool find_log(const char *folder, const struct settings *settings, struct redis_files *out,
                     struct error *error) {
    if (is_present(folder, settings->appenddirname) &&
        !add_log_folder(path_in(folder, settings->appenddirname).text, settings, out, error))
        return false;
    if (out->paths.count > 0 || !is_present(folder, settings->appendfilename)) return true;
    out->is_log = true;
    return redis_files_at(path_in(folder, settings->appendfilename).text, out, error);
}

bool redis_files_in(const char *folder, const struct settings *settings,
                    struct redis_files *snapshot, struct redis_files *log, struct error *error) {
    if (!find_log(folder, settings, log, error)) return false;
    if (is_present(folder, settings->dbfilename))
        return add_lone_file(path_in(folder, settings->dbfilename).text, snapshot, error);
    return log->paths.count > 0 || add_log_folder(folder, settings, log, error);
}
