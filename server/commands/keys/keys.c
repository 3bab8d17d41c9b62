/* Commands on keys of any type. */
#include "server/base/clock.h"
#include "server/base/glob.h"
#include "server/base/memory.h"
#include "server/base/random.h"
#include "server/commands/families.h"
#include "server/dispatch/deferred.h"
#include "server/dispatch/forecast.h"

static void cmd_del(struct call *call) {
    int64_t deleted = 0;
    for (size_t i = 1; i < call->argc; i++) {
        if (call_foretell(call, i, 0)) continue;
        struct entry *entry = call_find(call, i);
        if (entry) keyspace_delete(call->keyspace, entry);
        deleted += entry != NULL;
    }
    reply_integer(call->reply, deleted);
}

static void cmd_exists(struct call *call) {
    int64_t found = 0;
    for (size_t i = 1; i < call->argc; i++) found += call_find(call, i) != NULL;
    reply_integer(call->reply, found);
}

static void cmd_type(struct call *call) {
    const struct entry *entry = call_find(call, 1);
    reply_status(call->reply, entry ? entry->value.type->name : "none");
}

static void cmd_dbsize(struct call *call) {
    reply_integer(call->reply, (int64_t)keyspace_counts(call->keyspace, call->session->db).keys);
}

struct draw {
    const struct entry *entry;
    uint64_t seen;
};

static void draw_entry(void *context, struct entry *entry) {
    struct draw *draw = context;
    if (random_u64() % ++draw->seen == 0) draw->entry = entry;
}

static void cmd_randomkey(struct call *call) {
    enum { MOST_EXPIRED = 1000 }; /* Bounds the work while many keys are expiring at once. */
    unsigned db = call->session->db;
    for (int expired = 0; keyspace_counts(call->keyspace, db).keys > 0; expired++) {
        struct draw draw = {0};
        while (!draw.entry) keyspace_scan(call->keyspace, db, random_u64(), draw_entry, &draw);
        if (expired == MOST_EXPIRED || keyspace_find(call->keyspace, db, entry_key(draw.entry))) {
            reply_bulk(call->reply, entry_key(draw.entry));
            return;
        }
    }
    reply_null(call->reply);
}

static void cmd_object_encoding(struct call *call) {
    const struct entry *entry = call_find(call, 2);
    if (entry)
        reply_string(call->reply, entry->value.type == &hash_type ? "hashtable" : "raw");
    else
        reply_null(call->reply);
}

static void cmd_object_refcount(struct call *call) {
    if (call_find(call, 2))
        reply_integer(call->reply, 1);
    else
        reply_null(call->reply);
}

struct listing {
    struct call *call;
    struct scan_options options;
    size_t start, seen, listed;
    bool too_costly;
};

static void list_entry(void *context, struct entry *entry) {
    struct listing *listing = context;
    const struct scan_options *options = &listing->options;
    listing->seen++;
    if (keyspace_is_due(listing->call->keyspace, entry->expires_ms)) return;
    if (options->type.data && !slice_is(options->type, entry->value.type->name)) return;
    enum glob_result match =
        options->pattern.data ? glob_try(options->pattern, entry_key(entry), false) : GLOB_YES;
    listing->too_costly |= match == GLOB_TOO_COSTLY;
    if (match != GLOB_YES) return;
    reply_bulk(listing->call->reply, entry_key(entry));
    listing->listed++;
}

/* Writes the matching keys among about options.count, and moves options.cursor. False with an
 * error replied instead. */
static bool list_keys(struct listing *listing) {
    struct call *call = listing->call;
    struct scan_options *options = &listing->options;
    listing->start = call->reply->out.len;
    do {
        options->cursor =
            keyspace_scan(call->keyspace, call->session->db, options->cursor, list_entry, listing);
    } while (options->cursor != 0 && listing->seen < options->count && !listing->too_costly);
    if (!listing->too_costly) return true;
    call->reply->out.len = listing->start;
    reply_error(call->reply, "ERR pattern takes too many steps to match");
    return false;
}

static void cmd_keys(struct call *call) {
    struct listing listing = {.call = call,
                              .options = {.count = SIZE_MAX, .pattern = call->argv[1]}};
    if (call_pattern(call, 1) && list_keys(&listing))
        reply_array_at(call->reply, listing.start, listing.listed);
}

static void cmd_scan(struct call *call) {
    struct listing listing = {.call = call};
    if (call_scan_options(call, 1, true, &listing.options) && list_keys(&listing))
        call_finish_scan(call, listing.start, listing.listed, listing.options.cursor);
}

enum { REPLACING, ONLY_IF_NEW };

static void cmd_rename(struct call *call) {
    bool only_if_new = call->command->variant == ONLY_IF_NEW;
    struct entry *entry = call_find(call, 1), *target = call_find(call, 2);
    if (!entry)
        reply_error(call->reply, "ERR no such key");
    else if (only_if_new && target)
        reply_integer(call->reply, 0);
    else if (target != entry &&
             !keyspace_move(call->keyspace, entry, call->session->db, call->argv[2]))
        call_fail_memory(call);
    else if (only_if_new)
        reply_integer(call->reply, 1);
    else
        reply_ok(call->reply);
}

/* Moves or copies argv[1] by `transfer`, and replies whether it did. */
static void transfer_key(struct call *call, unsigned db, struct slice key, bool replace,
                         bool (*transfer)(struct keyspace *, struct entry *, unsigned,
                                          struct slice)) {
    if (db == call->session->db && slice_equals(key, call->argv[1])) {
        reply_error(call->reply, "ERR source and destination objects are the same");
        return;
    }
    struct entry *entry = call_find(call, 1);
    bool taken = keyspace_find(call->keyspace, db, key) != NULL;
    if (!entry || (taken && !replace))
        reply_integer(call->reply, 0);
    else if (transfer(call->keyspace, entry, db, key))
        reply_integer(call->reply, 1);
    else
        call_fail_memory(call);
}

static void cmd_move(struct call *call) {
    unsigned db;
    if (call_database(call, 2, &db)) transfer_key(call, db, call->argv[1], false, keyspace_move);
}

static void cmd_copy(struct call *call) {
    unsigned db = call->session->db;
    bool replace = false;
    for (size_t i = 3; i < call->argc; i++) {
        if (slice_is(call->argv[i], "replace")) {
            replace = true;
        } else if (slice_is(call->argv[i], "db") && i + 1 < call->argc) {
            if (!call_database(call, ++i, &db)) return;
        } else {
            call_fail_syntax(call);
            return;
        }
    }
    transfer_key(call, db, call->argv[2], replace, keyspace_copy);
}

static void free_flushed_keys(struct deferred_call *deferred, int64_t deadline_us) {
    enum { KEYS_A_ROUND = 256 };
    while (keyspace_free_flushed(deferred->call.keyspace, KEYS_A_ROUND)) {
        if (clock_steady_us() < deadline_us) continue;
        deferred_resume(deferred);
        return;
    }
    reply_ok(deferred->call.reply);
    deferred_finish(deferred);
}

enum { THIS_DATABASE, ALL_DATABASES };

static void cmd_flush(struct call *call) {
    if (call->argc > 2 || (call->argc == 2 && !slice_is(call->argv[1], "sync") &&
                           !slice_is(call->argv[1], "async"))) {
        call_fail_syntax(call);
        return;
    }
    for (unsigned db = 0; db < keyspace_databases(call->keyspace); db++)
        if (call->command->variant == ALL_DATABASES || db == call->session->db)
            keyspace_flush(call->keyspace, db);
    /* Whoever has seen the reply may count on the memory, unless they asked for ASYNC. */
    bool waits = call->session->host && (call->argc == 1 || slice_is(call->argv[1], "sync"));
    if (waits && call_may_defer(call) && keyspace_is_freeing(call->keyspace)) {
        static const struct deferral kind = {sizeof(struct deferred_call), free_flushed_keys};
        struct deferred_call *deferred = call_defer(call, &kind);
        if (deferred) deferred_resume(deferred);
        return;
    }
    if (waits) keyspace_free_flushed(call->keyspace, SIZE_MAX);
    reply_ok(call->reply);
}

static const struct command commands[] = {
    {"del", cmd_del, 2, 0, CMD_FORETELLS | CMD_WRITE, .keys = {1, -1}, .syntax = "key [key ...]",
     .summary = "Deletes keys."},
    {"unlink", cmd_del, 2, 0, CMD_FORETELLS | CMD_WRITE | CMD_FAST, .keys = {1, -1},
     .syntax = "key [key ...]",
     .summary = "The same as DEL, which frees large values in the background too."},
    {"exists", cmd_exists, 2, 0, CMD_READ | CMD_FAST, .keys = {1, -1}, .syntax = "key [key ...]",
     .summary = "Counts the keys that exist."},
    {"touch", cmd_exists, 2, 0, CMD_READ | CMD_FAST, .keys = {1, -1}, .syntax = "key [key ...]",
     .summary = "The same as EXISTS, since keys have no access time."},
    {"type", cmd_type, 2, 2, CMD_READ | CMD_FAST, .keys = {1, 1}, .syntax = "key",
     .summary = "Names the type of a key."},
    {"dbsize", cmd_dbsize, 1, 1, CMD_READ | CMD_FAST, .summary = "Counts the database's keys."},
    {"randomkey", cmd_randomkey, 1, 1, CMD_READ, .summary = "Names a key at random."},
    {"object|encoding", cmd_object_encoding, 3, 3, CMD_READ, .keys = {2, 2}, .syntax = "key",
     .summary = "Answers hashtable for a hash, and raw for any other key."},
    {"object|refcount", cmd_object_refcount, 3, 3, CMD_READ, .keys = {2, 2}, .syntax = "key",
     .summary = "Answers 1 for a key that exists, since values are never shared."},
    {"keys", cmd_keys, 2, 2, CMD_READ | CMD_DANGEROUS, .syntax = "pattern",
     .summary = "Lists the keys that match, in one pass while other clients wait."},
    {"scan", cmd_scan, 2, 0, CMD_READ, .syntax = "cursor [MATCH pattern] [COUNT count] [TYPE type]",
     .summary = "Lists keys a few at a time."},
    {"rename", cmd_rename, 3, 3, CMD_WRITE, .keys = {1, 2}, .variant = REPLACING,
     .syntax = "key newkey", .summary = "Renames a key, replacing the target."},
    {"renamenx", cmd_rename, 3, 3, CMD_WRITE | CMD_FAST, .keys = {1, 2}, .variant = ONLY_IF_NEW,
     .syntax = "key newkey", .summary = "Renames a key unless the target exists."},
    {"move", cmd_move, 3, 3, CMD_WRITE | CMD_FAST, .keys = {1, 1}, .syntax = "key db",
     .summary = "Moves a key to another database."},
    {"copy", cmd_copy, 3, 0, CMD_WRITE | CMD_GROWS, .keys = {1, 2},
     .syntax = "source destination [DB destination-db] [REPLACE]",
     .summary = "Copies a key of any type, with its expiry."},
    {"flushdb", cmd_flush, 1, 0, CMD_WRITE | CMD_DANGEROUS, .variant = THIS_DATABASE,
     .syntax = "[ASYNC | SYNC]",
     .summary = "Deletes every key of the database. Without ASYNC, answers once they are freed."},
    {"flushall", cmd_flush, 1, 0, CMD_WRITE | CMD_DANGEROUS, .variant = ALL_DATABASES,
     .syntax = "[ASYNC | SYNC]", .summary = "The same as FLUSHDB, for every database."},
    {0},
};

const struct command_family key_commands = {"keyspace", commands};

static void cmd_memory_usage(struct call *call) {
    int64_t samples;
    if (call->argc == 4 || (call->argc == 5 && !slice_is(call->argv[3], "samples"))) {
        call_fail_syntax(call);
        return;
    }
    if (call->argc == 5 && !call_integer(call, 4, &samples)) return;
    const struct entry *entry = call_find(call, 2);
    if (entry)
        reply_integer(call->reply, (int64_t)keyspace_entry_memory(entry));
    else
        reply_null(call->reply);
}

static void cmd_memory_purge(struct call *call) {
    memory_trim();
    reply_ok(call->reply);
}

static const struct command memory_rows[] = {
    {"memory|purge", cmd_memory_purge, 2, 2, CMD_DANGEROUS,
     .summary = "Gives freed memory back to the operating system."},
    {"memory|usage", cmd_memory_usage, 3, 5, CMD_READ, .keys = {2, 2},
     .syntax = "key [SAMPLES count]", .summary = "Gives the bytes that a key and its value take."},
    {0},
};

const struct command_family memory_commands = {"server", memory_rows};
