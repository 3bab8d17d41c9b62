#include "server/replication/redis/mirror.h"

#include "server/base/memory.h"
#include "server/replication/redis/filter_words.h"
#include "server/replication/redis/foreign.h"

#define NO_MEMORY "there is not enough memory"
#define MALFORMED "it has a form that is not known here"

/* One streamed command. */
struct order {
    struct mirror *mirror;
    const struct slice *argv;
    size_t argc;
    struct slice *words; /* Room for argc + FILTER_WORDS_GAIN. */
    unsigned db;
    struct error *cause;
};

void mirror_open(struct mirror *mirror, const struct replication_needs *server) {
    *mirror = (struct mirror){.server = server, .words = EMPTY_BUFFER};
    sessions_open(server->sessions, &mirror->session, NULL);
    mirror->session.flags = SESSION_UPSTREAM;
    mirror->session.filter_defaults = &mirror->defaults;
}

void mirror_close(struct mirror *mirror) {
    sessions_close(mirror->server->sessions, &mirror->session);
    skipped_release(&mirror->skipped);
    buffer_release(&mirror->words);
}

static bool refuse(const struct order *order, const char *why) {
    return error_set(order->cause, "%s", why);
}

static struct entry *find_ours(const struct order *order, unsigned db, struct slice key) {
    return keyspace_peek(order->mirror->server->keyspace, db, key);
}

static void delete_ours(const struct order *order, unsigned db, struct slice key) {
    struct entry *entry = find_ours(order, db, key);
    if (entry) keyspace_delete(order->mirror->server->keyspace, entry);
}

/* Redis streams an add that found its filter full, but never one that its table limit refused. */
static bool judge_error(const struct order *order, struct slice text) {
    if (slice_is(text, "ERR non scaling filter is full") || slice_is(text, "Filter is full") ||
        slice_is(text, "ERR problem inserting into filter"))
        return true;
    if (slice_is(text, "Maximum expansions reached"))
        return refuse(order, "the source took it, so its cf-max-expansions is higher than the one "
                             "that this migration began with");
    return error_set(order->cause, "it failed here: %.*s", SLICE_PRINTF(text));
}

/* A reply that has errors holds no strings, so each of its lines is one element. */
static bool judge_errors(const struct order *order, struct slice reply) {
    const char *end = reply.data + reply.len, *stop;
    for (const char *line = reply.data; (stop = memmem(line, end - line, "\r\n", 2));
         line = stop + 2)
        if (*line == '-' && !judge_error(order, (struct slice){line + 1, stop - line - 1}))
            return false;
    return true;
}

static bool run(const struct order *order, const struct slice *argv, size_t argc) {
    struct session *session = &order->mirror->session;
    struct reply *reply = &session->reply;
    reply->out.len = reply->errors = 0;
    dispatcher_run(order->mirror->server->dispatcher, session, &(struct request){argv, argc, 0}, 1);
    if (reply->out.failed) {
        buffer_release(&reply->out);
        return refuse(order, NO_MEMORY);
    }
    return reply->errors == 0 || judge_errors(order, buffer_slice(&reply->out));
}

static struct key_range keys_of(const struct order *order, const struct slice *argv, size_t argc) {
    const struct command_entry *command = registry_find(order->mirror->server->registry, argv[0]);
    return command ? command_key_range(&command->row, argv, argc) : (struct key_range){0, 0, 1};
}

/* For a command that takes no notice of what its keys held. */
static bool run_replacing(const struct order *order, const struct slice *argv, size_t argc) {
    struct key_range keys = keys_of(order, argv, argc);
    for (size_t i = keys.first; i < keys.end; i += keys.step)
        skipped_forget(&order->mirror->skipped, order->db, argv[i]);
    return run(order, argv, argc);
}

/* For one that builds on it. Of the skipped types, only a HyperLogLog would not have failed. */
static bool run_changing(const struct order *order, const struct slice *argv, size_t argc) {
    struct key_range keys = keys_of(order, argv, argc);
    for (size_t i = keys.first; i < keys.end; i += keys.step) {
        const struct entry *skipped = skipped_find(&order->mirror->skipped, order->db, argv[i]);
        if (!skipped) continue;
        if (strcmp(skipped_type(skipped).text, HYPERLOGLOG_TYPE) == 0)
            return refuse(order, "it uses the bytes of a HyperLogLog, which was skipped");
        skipped_forget(&order->mirror->skipped, order->db, argv[i]);
    }
    return run(order, argv, argc);
}

static bool change(const struct order *order) {
    return run_changing(order, order->argv, order->argc);
}

static bool replace(const struct order *order) {
    return run_replacing(order, order->argv, order->argc);
}

static bool ignore(const struct order *order) {
    (void)order;
    return true;
}

static bool reserve_bloom(const struct order *order) {
    return run_changing(order, order->words,
                        filter_words_bloom_reserve(order->argv, order->argc, order->words));
}

static bool reserve_cuckoo(const struct order *order) {
    return run_changing(order, order->words,
                        filter_words_cuckoo_reserve(order->argv, order->argc, order->words));
}

static bool insert_bloom(const struct order *order) {
    return run_changing(order, order->words,
                        filter_words_bloom_insert(order->argv, order->argc,
                                                  &order->mirror->defaults, order->words));
}

static bool insert_cuckoo(const struct order *order) {
    return run_changing(order, order->words,
                        filter_words_cuckoo_insert(order->argv, order->argc, order->words));
}

/* What the options of a SET or an MSETEX say about expiry. */
struct lifetime {
    bool keep;
    struct slice command, time; /* `command.data` is NULL without a time. */
};

static bool read_lifetime(const struct order *order, size_t index, struct lifetime *out) {
    static const struct {
        const char *option, *command;
    } times[] = {{"pxat", "pexpireat"}, {"exat", "expireat"}, {"px", "pexpire"}, {"ex", "expire"}};
    *out = (struct lifetime){0};
    for (; index < order->argc; index++) {
        struct slice option = order->argv[index];
        out->keep |= slice_is(option, "keepttl");
        if (command_is_among(option, "keepttl nx xx get ")) continue;
        if (++index == order->argc) return false;
        if (command_is_among(option, "ifeq ifne ifdeq ifdne ")) continue;
        size_t row = 0, rows = sizeof times / sizeof *times;
        while (row < rows && !slice_is(option, times[row].option)) row++;
        if (row == rows) return false;
        out->command = slice_of(times[row].command);
        out->time = order->argv[index];
    }
    return true;
}

/* In two steps, as SET would drop a key whose time has passed here, though the source may have
 * gone on to extend it. */
static bool store_string(const struct order *order, size_t index, const struct lifetime *lifetime) {
    struct slice key = order->argv[index];
    const struct entry *skipped = skipped_find(&order->mirror->skipped, order->db, key);
    if (lifetime->keep && skipped && skipped->expires_ms != NO_EXPIRY)
        return refuse(order, "it may keep the expiry of a key that was skipped");
    const struct slice set[] = {SLICE("set"), key, order->argv[index + 1], SLICE("keepttl")};
    const struct slice expire[] = {lifetime->command, key, lifetime->time};
    return run_replacing(order, set, lifetime->keep ? 4 : 3) &&
           (!lifetime->command.data || run(order, expire, 3));
}

static bool set_string(const struct order *order) {
    struct lifetime lifetime;
    return read_lifetime(order, 3, &lifetime) ? store_string(order, 1, &lifetime)
                                              : refuse(order, MALFORMED);
}

/* MSETEX count key value... options */
static bool set_strings(const struct order *order) {
    struct lifetime lifetime;
    int64_t count;
    if (!slice_to_integer(order->argv[1], &count) || (uint64_t)count > (order->argc - 2) / 2 ||
        !read_lifetime(order, 2 + 2 * (size_t)count, &lifetime))
        return refuse(order, MALFORMED);
    for (size_t i = 0; i < (size_t)count; i++)
        if (!store_string(order, 2 + 2 * i, &lifetime)) return false;
    return true;
}

static bool delete_string(const struct order *order) {
    return run_replacing(order, (struct slice[]){SLICE("del"), order->argv[1]}, 2);
}

static bool expire_fields(const struct order *order) {
    return refuse(order, "hash field expiry is not supported");
}

/* HSETEX key options FIELDS count field value... It is how HINCRBYFLOAT arrives, too. */
static bool set_fields(const struct order *order) {
    size_t at = 2;
    while (at < order->argc && command_is_among(order->argv[at], "keepttl fnx fxx ")) at++;
    int64_t count;
    if (at + 2 >= order->argc || !slice_is(order->argv[at], "fields") ||
        !slice_to_integer(order->argv[at + 1], &count) ||
        (uint64_t)count > (order->argc - at - 2) / 2)
        return expire_fields(order);
    size_t end = at + 2 + 2 * (size_t)count;
    for (size_t i = end; i < order->argc; i++)
        if (!command_is_among(order->argv[i], "keepttl fnx fxx ")) return expire_fields(order);
    order->words[0] = SLICE("hset");
    order->words[1] = order->argv[1];
    memcpy(order->words + 2, order->argv + at + 2, 2 * (size_t)count * sizeof *order->words);
    return run_changing(order, order->words, 2 + 2 * (size_t)count);
}

static bool set_skipped_expiry(const struct order *order, bool expires) {
    struct skipped *skipped = &order->mirror->skipped;
    struct entry *known = skipped_find(skipped, order->db, order->argv[1]);
    skipped->commands++;
    return skipped_remember(skipped, order->db, order->argv[1], skipped_type(known).text,
                            expires) ||
           refuse(order, NO_MEMORY);
}

static bool expire(const struct order *order) {
    return find_ours(order, order->db, order->argv[1]) ? run(order, order->argv, 3)
                                                       : set_skipped_expiry(order, true);
}

static bool persist(const struct order *order) {
    return find_ours(order, order->db, order->argv[1]) ? run(order, order->argv, 2)
                                                       : set_skipped_expiry(order, false);
}

static bool parse_database(const struct order *order, size_t index, unsigned *out) {
    int64_t db;
    if (index >= order->argc || !slice_to_integer(order->argv[index], &db) || db < 0)
        return refuse(order, MALFORMED);
    *out = (unsigned)db;
    return db < keyspace_databases(order->mirror->server->keyspace) ||
           refuse(order, "there is no such database here; raise the 'databases' setting");
}

static bool select_database(const struct order *order) {
    return parse_database(order, 1, &order->mirror->session.db);
}

/* The key at argv[1] goes to `target` in `db`. */
static bool transfer(const struct order *order, unsigned db, struct slice target, bool stays) {
    struct skipped *skipped = &order->mirror->skipped;
    if (find_ours(order, order->db, order->argv[1])) {
        skipped_forget(skipped, db, target);
        return run(order, order->argv, order->argc);
    }
    const struct entry *known = skipped_find(skipped, order->db, order->argv[1]);
    struct type_name type = skipped_type(known);
    bool expires = known && known->expires_ms != NO_EXPIRY;
    skipped->commands++;
    if (!stays) skipped_forget(skipped, order->db, order->argv[1]);
    delete_ours(order, db, target);
    return skipped_remember(skipped, db, target, type.text, expires) || refuse(order, NO_MEMORY);
}

static bool rename_key(const struct order *order) {
    return transfer(order, order->db, order->argv[2], false);
}

static bool move_key(const struct order *order) {
    unsigned db = 0;
    return parse_database(order, 2, &db) && transfer(order, db, order->argv[1], false);
}

static bool copy_key(const struct order *order) {
    unsigned db = order->db;
    for (size_t i = 3; i < order->argc; i++)
        if (slice_is(order->argv[i], "db") && !parse_database(order, ++i, &db)) return false;
    return transfer(order, db, order->argv[2], true);
}

static bool restore(const struct order *order) {
    struct skipped *skipped = &order->mirror->skipped;
    char type[TYPE_NAME_SIZE];
    if (!rdb_payload_is_foreign(order->argv[3], type)) {
        memcpy(order->words, order->argv, order->argc * sizeof *order->words);
        order->words[0] = SLICE("restore");
        return run_replacing(order, order->words, order->argc);
    }
    skipped->commands++;
    tally_add(&skipped->tally, type);
    delete_ours(order, order->db, order->argv[1]);
    return skipped_remember(skipped, order->db, order->argv[1], type,
                            !slice_is(order->argv[2], "0")) ||
           refuse(order, NO_MEMORY);
}

static bool flush(const struct order *order) {
    for (unsigned db = 0; db < keyspace_databases(order->mirror->server->keyspace); db++)
        if (db == order->db || slice_is(order->argv[0], "flushall"))
            skipped_flush(&order->mirror->skipped, db);
    return run(order, order->argv, 1);
}

static const struct rule {
    const char *names;
    size_t least_argc;
    bool (*apply)(const struct order *order);
} rules[] = {
    {"bf.add bf.madd cf.add cf.addnx cf.del setbit hset ", 2, change},
    {"set ", 3, set_string},
    {"bf.insert ", 4, insert_bloom},
    {"cf.insert cf.insertnx ", 4, insert_cuckoo},
    {"pexpireat expireat pexpire expire ", 3, expire},
    {"del unlink mset msetnx setnx setex psetex getset ", 2, replace},
    {"select ", 2, select_database},
    {"ping replconf multi exec publish spublish script ", 1, ignore},
    {"incr decr incrby decrby append setrange bitfield bitop hmset hsetnx hincrby hdel "
     "cf.compact bf.loadchunk cf.loadchunk ",
     2, change},
    {"bf.reserve ", 4, reserve_bloom},
    {"cf.reserve ", 3, reserve_cuckoo},
    {"msetex ", 4, set_strings},
    {"delex getdel ", 2, delete_string},
    {"hsetex ", 2, set_fields},
    {"hpexpireat hexpireat hpexpire hexpire ", 2, expire_fields},
    {"persist ", 2, persist},
    {"rename renamenx ", 3, rename_key},
    {"move ", 3, move_key},
    {"copy ", 3, copy_key},
    {"restore restore-asking ", 4, restore},
    {"flushdb flushall ", 1, flush},
    {0},
};

static bool skip_foreign(const struct order *order, const struct foreign_write *write) {
    struct skipped *skipped = &order->mirror->skipped;
    skipped->commands++;
    if (!write->type) return true;
    struct slice key = order->argv[write->key];
    if (write->replaces)
        delete_ours(order, order->db, key);
    else if (find_ours(order, order->db, key))
        return refuse(order, "it is not supported, and changes a key that was copied");
    return skipped_notice(skipped, order->db, key, write->type) || refuse(order, NO_MEMORY);
}

/* Another module is taken to keep to its own types, unless it names one of our keys. */
static bool skip_unknown(const struct order *order) {
    struct slice name = order->argv[0];
    if (!memchr(name.data, '.', name.len) || command_is_among(name, "bf. cf. "))
        return refuse(order, "it is not supported, and may change keys that are copied");
    for (size_t i = 1; i < order->argc; i++)
        if (find_ours(order, order->db, order->argv[i]))
            return error_set(order->cause, "it is not supported, and names the copied key '%.*s'",
                             SLICE_PRINTF(order->argv[i]));
    order->mirror->skipped.commands++;
    return true;
}

static bool obey(const struct order *order) {
    for (const struct rule *rule = rules; rule->names; rule++)
        if (command_is_among(order->argv[0], rule->names))
            return order->argc >= rule->least_argc ? rule->apply(order) : refuse(order, MALFORMED);
    struct foreign_write write;
    return foreign_write_of(order->argv, order->argc, &write) ? skip_foreign(order, &write)
                                                              : skip_unknown(order);
}

bool mirror_apply(struct mirror *mirror, const struct slice *argv, size_t argc,
                  struct error *error) {
    struct error cause;
    void *words = buffer_reserve(&mirror->words, (argc + FILTER_WORDS_GAIN) * sizeof *argv);
    struct order order = {mirror, argv, argc, words, mirror->session.db, &cause};
    if (words ? obey(&order) : refuse(&order, NO_MEMORY)) return true;
    struct slice first = argc > 1 ? argv[1] : SLICE("");
    return error_set(error, "cannot follow %.*s '%.*s' in database %u: %s", SLICE_PRINTF(argv[0]),
                     SLICE_PRINTF(first), order.db, cause.text);
}
