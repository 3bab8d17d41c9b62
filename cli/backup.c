/* bloomery-tool backup. The snapshot passes through a piece at a time,
 * so it needs little memory. */
#include <unistd.h>

#include "cli/connection.h"
#include "cli/json.h"
#include "cli/outcome.h"
#include "cli/output_file.h"
#include "cli/subcommands.h"
#include "cli/text.h"
#include "server/storage/snapshot/verifier.h"

struct backup {
    const char *path;
    struct connection connection;
    struct snapshot_verifier verifier;
    uint64_t size, received;
};

static bool reject(const struct error *error) {
    return fail(EXIT_FAILED, "the snapshot that the server sent %s", error->text);
}

static bool pass_piece(struct backup *backup, struct slice piece, FILE *stream) {
    struct error error;
    if (piece.len == 0 || piece.len > backup->size - backup->received)
        return fail(EXIT_FAILED, "the server's snapshot is not of the size that it announced");
    if (!snapshot_verifier_feed(&backup->verifier, piece, &error)) return reject(&error);
    if (fwrite(piece.data, 1, piece.len, stream) != piece.len)
        return output_file_fail(backup->path);
    backup->received += piece.len;
    return true;
}

static bool download(void *context, FILE *stream) {
    struct backup *backup = context;
    redisReply *reply =
        connection_call(&backup->connection, REDIS_REPLY_INTEGER, WORDS(SLICE("BACKUP.START")));
    bool going = reply != NULL;
    if (going) backup->size = (uint64_t)reply->integer;
    freeReplyObject(reply);
    while (going && backup->received < backup->size) {
        reply =
            connection_call(&backup->connection, REDIS_REPLY_STRING, WORDS(SLICE("BACKUP.READ")));
        going = reply && outcome_may_continue() && pass_piece(backup, reply_slice(reply), stream);
        freeReplyObject(reply);
    }
    struct error error;
    return going && (snapshot_verifier_finish(&backup->verifier, &error) || reject(&error));
}

static void report(const struct backup *backup, const struct options *options) {
    uint64_t keys = backup->verifier.keys;
    if (!options->values[OPTION_JSON]) {
        printf("Backed up %s key%s: %s\n", text_count(keys).text, keys == 1 ? "" : "s",
               text_bytes(backup->size).text);
        return;
    }
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_text(&json, "file", backup->path);
    json_integer(&json, "keys", keys);
    json_integer(&json, "bytes", backup->size);
    json_close(&json, '}');
}

void run_backup(const struct options *options) {
    struct backup backup = {.path = options->operands[0]};
    bool piped = output_file_is_piped(backup.path);
    if (piped && (isatty(STDOUT_FILENO) || options->values[OPTION_JSON])) {
        fail(EXIT_USAGE, "a backup is binary, so it cannot go to a terminal or along with --json");
        return;
    }
    snapshot_verifier_init(&backup.verifier);
    if (connection_open(&backup.connection, options)) {
        outcome_catch_signals();
        if (output_file_write(backup.path, download, &backup) && !piped) report(&backup, options);
    }
    snapshot_verifier_release(&backup.verifier);
    connection_close(&backup.connection);
}
