#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "server/base/memory.h"
#include "server/commands/string_access.h"
#include "server/commands/value_commands.h"

static void reply_entry(struct call *call, const struct entry *entry) {
    if (entry && entry->value.type == &string_type)
        reply_bulk(call->reply, string_value_bytes(&entry->value));
    else
        reply_null(call->reply);
}

static bool parse_deadline(struct call *call, size_t index, unsigned form, int64_t *out) {
    int64_t amount;
    if (!call_integer(call, index, &amount)) return false;
    if (amount > 0) return call_deadline(call, amount, form, out);
    reply_error(call->reply, "ERR invalid expire time in '%s' command", call->command->name);
    return false;
}

enum option {
    IF_ABSENT = 1 << 0,
    IF_PRESENT = 1 << 1,
    RETURN_OLD = 1 << 2,
    KEEP_TTL = 1 << 3,
    PERSIST = 1 << 4,
    EX = 1 << 5,
    PX = 1 << 6,
    EXAT = 1 << 7,
    PXAT = 1 << 8,
    IF_EQUAL = 1 << 9,
    IF_UNEQUAL = 1 << 10,
    IF_DIGEST_EQUAL = 1 << 11,
    IF_DIGEST_UNEQUAL = 1 << 12,

    DIGESTS = IF_DIGEST_EQUAL | IF_DIGEST_UNEQUAL,
    MUST_MATCH = IF_EQUAL | IF_DIGEST_EQUAL,
    COMPARISONS = IF_EQUAL | IF_UNEQUAL | DIGESTS,
    CONDITIONS = IF_ABSENT | IF_PRESENT | COMPARISONS,
    TIMES = EX | PX | EXAT | PXAT,
    LIFETIMES = KEEP_TTL | PERSIST | TIMES,
};

/* An option may be repeated, but not mixed with another of its group. */
static const struct option_word {
    const char *word;
    unsigned option, group, time_form;
} option_words[] = {
    {"ex", EX, LIFETIMES, TIME_SECONDS},
    {"px", PX, LIFETIMES, TIME_MILLISECONDS},
    {"nx", IF_ABSENT, CONDITIONS, 0},
    {"xx", IF_PRESENT, CONDITIONS, 0},
    {"get", RETURN_OLD, 0, 0},
    {"keepttl", KEEP_TTL, LIFETIMES, 0},
    {"persist", PERSIST, LIFETIMES, 0},
    {"exat", EXAT, LIFETIMES, TIME_ABSOLUTE},
    {"pxat", PXAT, LIFETIMES, TIME_ABSOLUTE | TIME_MILLISECONDS},
    {"ifeq", IF_EQUAL, CONDITIONS, 0},
    {"ifne", IF_UNEQUAL, CONDITIONS, 0},
    {"ifdeq", IF_DIGEST_EQUAL, CONDITIONS, 0},
    {"ifdne", IF_DIGEST_UNEQUAL, CONDITIONS, 0},
    {0},
};

struct options {
    unsigned given, time_form;
    size_t time_index; /* 0 if no time was given. */
    struct slice compared;
};

static bool parse_options(struct call *call, size_t index, unsigned allowed, struct options *out) {
    *out = (struct options){0};
    for (; index < call->argc; index++) {
        const struct option_word *row = option_words;
        while (row->word && !slice_is(call->argv[index], row->word)) row++;
        if (!(row->option & allowed) || (out->given & row->group & ~row->option) ||
            ((row->option & (TIMES | COMPARISONS)) && ++index == call->argc)) {
            call_fail_syntax(call);
            return false;
        }
        out->given |= row->option;
        if (row->option & COMPARISONS) out->compared = call->argv[index];
        if (row->option & TIMES) {
            out->time_form = row->time_form;
            out->time_index = index;
        }
    }
    return true;
}

/* A digest is the value's XXH3 hash in hex. */
enum { DIGEST_DIGITS = 16 };

static bool has_digest(struct slice bytes, struct slice digest) {
    char own[DIGEST_DIGITS + 1];
    snprintf(own, sizeof own, "%016" PRIx64, (uint64_t)XXH3_64bits(bytes.data, bytes.len));
    return slice_is(digest, own);
}

static bool meets_condition(const struct entry *entry, struct options options) {
    if (!entry) return !(options.given & (IF_PRESENT | MUST_MATCH));
    if (!(options.given & COMPARISONS)) return !(options.given & IF_ABSENT);
    struct slice old = string_value_bytes(&entry->value);
    bool matches = options.given & DIGESTS ? has_digest(old, options.compared)
                                           : slice_equals(old, options.compared);
    return options.given & MUST_MATCH ? matches : !matches;
}

static void set_with(struct call *call, struct slice bytes, struct options options) {
    int64_t expires_ms = NO_EXPIRY;
    if (options.time_index &&
        !parse_deadline(call, options.time_index, options.time_form, &expires_ms))
        return;
    struct entry *entry = call_find(call, 1);
    bool return_old = options.given & RETURN_OLD;
    if ((options.given & (RETURN_OLD | COMPARISONS)) && entry &&
        entry->value.type != &string_type) {
        call_fail_type(call);
        return;
    }
    if (entry && (options.given & DIGESTS) && options.compared.len != DIGEST_DIGITS) {
        reply_error(call->reply, "ERR must be exactly %d hexadecimal characters", DIGEST_DIGITS);
        return;
    }
    if (!meets_condition(entry, options)) {
        reply_entry(call, return_old ? entry : NULL);
        return;
    }
    if (entry && (options.given & KEEP_TTL)) expires_ms = entry->expires_ms;

    /* The old value goes with the store, so the reply comes first, and is taken back on failure. */
    size_t reply_start = call->reply->out.len;
    if (return_old)
        reply_entry(call, entry);
    else
        reply_ok(call->reply);
    struct value value;
    if (options.time_index && expires_ms <= keyspace_time(call->keyspace)) {
        if (entry) keyspace_delete(call->keyspace, entry);
    } else if (!string_value_create(bytes, &value) ||
               !keyspace_put(call->keyspace, call->session->db, call->argv[1], value, expires_ms,
                             false)) {
        call->reply->out.len = reply_start;
        call_fail_memory(call);
    }
}

static void cmd_set(struct call *call) {
    struct options options;
    if (parse_options(call, 3, CONDITIONS | RETURN_OLD | KEEP_TTL | TIMES, &options))
        set_with(call, call->argv[2], options);
}

static void cmd_setex(struct call *call) {
    set_with(call, call->argv[3],
             (struct options){.time_form = (unsigned)call->command->variant, .time_index = 2});
}

static void cmd_getset(struct call *call) {
    set_with(call, call->argv[2], (struct options){.given = RETURN_OLD});
}

static void cmd_setnx(struct call *call) {
    if (call_find(call, 1))
        reply_integer(call->reply, 0);
    else if (call_store_string(call, call->argv[2], NO_EXPIRY))
        reply_integer(call->reply, 1);
}

static void cmd_get(struct call *call) {
    struct entry *entry;
    if (call_find_typed(call, 1, &string_type, &entry)) reply_entry(call, entry);
}

static void cmd_getdel(struct call *call) {
    struct entry *entry;
    if (!call_find_typed(call, 1, &string_type, &entry)) return;
    reply_entry(call, entry);
    if (entry) keyspace_delete(call->keyspace, entry);
}

static void cmd_getex(struct call *call) {
    struct options options;
    struct entry *entry;
    if (!parse_options(call, 2, PERSIST | TIMES, &options) ||
        !call_find_typed(call, 1, &string_type, &entry))
        return;
    if (!entry) {
        reply_null(call->reply);
        return;
    }
    int64_t expires_ms = options.given & PERSIST ? NO_EXPIRY : entry->expires_ms;
    if (options.time_index &&
        !parse_deadline(call, options.time_index, options.time_form, &expires_ms))
        return;
    if (options.time_index && expires_ms <= keyspace_time(call->keyspace)) {
        reply_entry(call, entry);
        keyspace_delete(call->keyspace, entry);
    } else if (expires_ms == entry->expires_ms ||
               keyspace_set_expiry(call->keyspace, entry, expires_ms)) {
        reply_entry(call, entry);
    } else {
        call_fail_memory(call);
    }
}

static void cmd_mget(struct call *call) {
    reply_array(call->reply, call->argc - 1);
    for (size_t i = 1; i < call->argc; i++) reply_entry(call, call_find(call, i));
}

/* One pair of an MSET. */
struct assignment {
    struct value value;    /* Its type is NULL until it is made, and again once it is stored. */
    struct entry *created; /* If storing it made a new key. */
};

static struct entry *assign(struct call *call, struct assignment *pairs, size_t index) {
    struct value value = pairs[index].value;
    pairs[index].value.type = NULL;
    return keyspace_put(call->keyspace, call->session->db, call->argv[1 + 2 * index], value,
                        NO_EXPIRY, false);
}

/* Does all that can fail and can be undone: makes the values, and stores those of new keys. */
static bool prepare_assignments(struct call *call, struct assignment *pairs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct value value;
        if (!string_value_create(call->argv[2 + 2 * i], &value)) return false;
        pairs[i].value = value;
    }
    for (size_t i = 0; i < count; i++)
        if (!call_find(call, 1 + 2 * i) && !(pairs[i].created = assign(call, pairs, i)))
            return false;
    return true;
}

/* Stores every pair, or without memory none, with the error replied. */
static bool store_pairs(struct call *call) {
    size_t count = call->argc / 2;
    struct assignment *pairs = memory_allocate(count * sizeof *pairs);
    bool prepared = pairs && prepare_assignments(call, pairs, count);
    for (size_t i = 0; pairs && i < count; i++) {
        if (pairs[i].value.type && prepared)
            assign(call, pairs, i); /* Replacing a value needs no memory. */
        else if (pairs[i].value.type)
            string_type.release(&pairs[i].value);
        else if (pairs[i].created && !prepared)
            keyspace_delete(call->keyspace, pairs[i].created);
    }
    memory_free(pairs);
    if (!prepared) call_fail_memory(call);
    return prepared;
}

static void cmd_mset(struct call *call) {
    if (call->argc % 2 == 0)
        call_fail_arity(call);
    else if (store_pairs(call))
        reply_ok(call->reply);
}

static bool any_key_exists(struct call *call) {
    for (size_t i = 1; i < call->argc; i += 2)
        if (call_find(call, i)) return true;
    return false;
}

static void cmd_msetnx(struct call *call) {
    if (call->argc % 2 == 0)
        call_fail_arity(call);
    else if (any_key_exists(call))
        reply_integer(call->reply, 0);
    else if (store_pairs(call))
        reply_integer(call->reply, 1);
}

static void cmd_strlen(struct call *call) {
    struct slice bytes;
    if (call_read_string(call, 1, &bytes)) reply_integer(call->reply, (int64_t)bytes.len);
}

static void cmd_getrange(struct call *call) {
    int64_t first, last;
    struct slice bytes;
    if (!call_integer(call, 2, &first) || !call_integer(call, 3, &last) ||
        !call_read_string(call, 1, &bytes))
        return;
    bool reversed = first < 0 && first > last;
    if (reversed || !range_clamp(&first, &last, (int64_t)bytes.len))
        reply_bulk(call->reply, SLICE(""));
    else
        reply_bulk(call->reply, (struct slice){bytes.data + first, (size_t)(last - first + 1)});
}

/* Writes into the string, creating it if `entry` is NULL, and replies with its length. */
static void write_at(struct call *call, struct entry *entry, size_t offset, struct slice bytes) {
    if (offset + bytes.len > call_string_limit(call)) {
        reply_error(call->reply, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
        return;
    }
    if (!entry && !(entry = call_extend_string(call, NULL, offset + bytes.len))) return;
    if (string_value_write(call->keyspace, entry, offset, bytes))
        reply_integer(call->reply, (int64_t)entry->value.string.size);
    else
        call_fail_memory(call);
}

static void cmd_append(struct call *call) {
    struct entry *entry;
    if (call_find_typed(call, 1, &string_type, &entry))
        write_at(call, entry, entry ? entry->value.string.size : 0, call->argv[2]);
}

static void cmd_setrange(struct call *call) {
    int64_t offset;
    struct entry *entry;
    if (!call_integer(call, 2, &offset)) return;
    if (offset < 0) {
        reply_error(call->reply, "ERR offset is out of range");
        return;
    }
    if (!call_find_typed(call, 1, &string_type, &entry)) return;
    if (call->argv[3].len == 0)
        reply_integer(call->reply, entry ? (int64_t)entry->value.string.size : 0);
    else
        write_at(call, entry, (size_t)offset, call->argv[3]);
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "get", .run = cmd_get, .min_argc = 2, .max_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns a string."},
    {.name = "set", .run = cmd_set, .min_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = 1},
     .syntax = "key value [NX | XX | IFEQ old | IFNE old | IFDEQ digest | IFDNE digest] [GET]"
               " [EX seconds | PX milliseconds | EXAT unix-time-seconds"
               " | PXAT unix-time-milliseconds | KEEPTTL]",
     .summary = "Stores a string, replacing whatever the key held."},
    {.name = "setex", .run = cmd_setex, .min_argc = 4, .max_argc = 4, .variant = TIME_SECONDS,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = 1},
     .syntax = "key seconds value",
     .summary = "Stores a string that expires after some seconds."},
    {.name = "psetex", .run = cmd_setex, .min_argc = 4, .max_argc = 4, .variant = TIME_MILLISECONDS,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = 1},
     .syntax = "key milliseconds value",
     .summary = "Stores a string that expires after some milliseconds."},
    {.name = "setnx", .run = cmd_setnx, .min_argc = 3, .max_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key value",
     .summary = "Stores a string unless the key exists."},
    {.name = "getset", .run = cmd_getset, .min_argc = 3, .max_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key value",
     .summary = "Stores a string and returns the one before it."},
    {.name = "getdel", .run = cmd_getdel, .min_argc = 2, .max_argc = 2,
     .flags = CMD_WRITE | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns a string and deletes it."},
    {.name = "getex", .run = cmd_getex, .min_argc = 2,
     .flags = CMD_WRITE | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT "
               "unix-time-milliseconds | PERSIST]",
     .summary = "Returns a string and changes its expiry."},
    {.name = "mget", .run = cmd_mget, .min_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = -1},
     .syntax = "key [key ...]",
     .summary = "Returns several strings, with null for any other key."},
    {.name = "mset", .run = cmd_mset, .min_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = -1, .step = 2},
     .syntax = "key value [key value ...]",
     .summary = "Stores several strings at once."},
    {.name = "msetnx", .run = cmd_msetnx, .min_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = -1, .step = 2},
     .syntax = "key value [key value ...]",
     .summary = "Stores several strings unless one of the keys exists."},
    {.name = "strlen", .run = cmd_strlen, .min_argc = 2, .max_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns a string's length in bytes."},
    {.name = "getrange", .run = cmd_getrange, .min_argc = 4, .max_argc = 4,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key start end",
     .summary = "Returns part of a string."},
    {.name = "setrange", .run = cmd_setrange, .min_argc = 4, .max_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = 1},
     .syntax = "key offset value",
     .summary = "Overwrites part of a string, padding it with zeros if needed."},
    {.name = "append", .run = cmd_append, .min_argc = 3, .max_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key value",
     .summary = "Adds bytes to the end of a string."},
    {0},
};
/* clang-format on */

const struct command_family string_commands = {"string", commands};
