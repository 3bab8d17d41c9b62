/* SET and its variants, GETEX, which takes the same options for expiry, and DIGEST. */
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "server/commands/families.h"
#include "server/commands/strings/access.h"
#include "server/dispatch/long_calls.h"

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

static void write_digest(struct slice bytes, char out[DIGEST_DIGITS + 1]) {
    snprintf(out, DIGEST_DIGITS + 1, "%016" PRIx64, (uint64_t)XXH3_64bits(bytes.data, bytes.len));
}

static bool has_digest(struct slice bytes, struct slice digest) {
    char own[DIGEST_DIGITS + 1];
    write_digest(bytes, own);
    return slice_is(digest, own);
}

static void read_digest(const struct value *value, const void *options, struct reply *reply) {
    (void)options;
    char digest[DIGEST_DIGITS + 1];
    write_digest(string_value_bytes(value), digest);
    reply_string(reply, digest);
}

static void cmd_digest(struct call *call) {
    struct entry *entry;
    if (!call_find_string(call, 1, &entry)) return;
    if (entry)
        call_read_value(call, entry, entry->value.string.size, read_digest, NULL, 0);
    else
        reply_null(call->reply);
}

static bool meets_condition(const struct entry *entry, struct options options) {
    if (!entry) return !(options.given & (IF_PRESENT | MUST_MATCH));
    if (!(options.given & COMPARISONS)) return !(options.given & IF_ABSENT);
    struct slice old = string_value_bytes(&entry->value);
    bool matches = options.given & DIGESTS ? has_digest(old, options.compared)
                                           : slice_equals(old, options.compared);
    return options.given & MUST_MATCH ? matches : !matches;
}

static bool make_string(struct slice bytes, struct value *out, struct reply *errors) {
    if (string_value_create(bytes, out)) return true;
    reply_out_of_memory(errors);
    return false;
}

static bool put_string(struct call *call, struct slice bytes, int64_t expires_ms) {
    return call_put_made(call, bytes, bytes.len, make_string,
                         (struct place){call->session->db, call->argv[1]}, expires_ms);
}

static void set_with(struct call *call, struct slice bytes, struct options options) {
    int64_t expires_ms = NO_EXPIRY;
    if (options.time_index &&
        !parse_deadline(call, options.time_index, options.time_form, &expires_ms))
        return;
    struct entry *entry = call_find(call, 1);
    bool return_old = options.given & RETURN_OLD;
    if ((options.given & (RETURN_OLD | COMPARISONS)) && entry && !value_is_string(&entry->value)) {
        call_fail_type(call);
        return;
    }
    if (entry && (options.given & DIGESTS) && options.compared.len != DIGEST_DIGITS) {
        reply_error(call->reply, "ERR must be exactly %d hexadecimal characters", DIGEST_DIGITS);
        return;
    }
    if (!meets_condition(entry, options)) {
        call_reply_string(call, return_old ? entry : NULL);
        return;
    }
    if (entry && (options.given & KEEP_TTL)) expires_ms = entry->expires_ms;
    bool is_past = options.time_index && expires_ms <= keyspace_time(call->keyspace);
    /* A long call is offered many times, and would compare the old value each time. */
    if (bytes.len >= LONG_WORK && !is_past && !(options.given & (RETURN_OLD | COMPARISONS))) {
        if (put_string(call, bytes, expires_ms)) reply_ok(call->reply);
        return;
    }

    /* The old value goes with the store, so the reply comes first, and is taken back on failure. */
    size_t reply_start = call->reply->out.len;
    if (return_old)
        call_reply_string(call, entry);
    else
        reply_ok(call->reply);
    struct value value;
    if (is_past) {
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
    else if (put_string(call, call->argv[2], NO_EXPIRY))
        reply_integer(call->reply, 1);
}

static void cmd_getex(struct call *call) {
    struct options options;
    struct entry *entry;
    if (!parse_options(call, 2, PERSIST | TIMES, &options) || !call_find_string(call, 1, &entry))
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
        call_reply_string(call, entry);
        keyspace_delete(call->keyspace, entry);
    } else if (expires_ms == entry->expires_ms ||
               keyspace_set_expiry(call->keyspace, entry, expires_ms)) {
        call_reply_string(call, entry);
    } else {
        call_fail_memory(call);
    }
}

/* clang-format off */
static const struct command commands[] = {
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
    {.name = "getex", .run = cmd_getex, .min_argc = 2,
     .flags = CMD_WRITE | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT "
               "unix-time-milliseconds | PERSIST]",
     .summary = "Returns a string and changes its expiry."},
    {.name = "digest", .run = cmd_digest, .min_argc = 2, .max_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns a string's hash, as IFDEQ and IFDNE of SET take it."},
    {0},
};
/* clang-format on */

const struct command_family string_set_commands = {"string", commands};
