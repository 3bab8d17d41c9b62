/* The EXPIRE, TTL and PERSIST family. A row's variant is its time_form. */
#include "server/commands/families.h"

enum condition { IF_NONE = 1, IF_SOME = 2, IF_LATER = 4, IF_SOONER = 8 };

static bool parse_conditions(struct call *call, unsigned *out) {
    static const char *const words[] = {"nx", "xx", "gt", "lt"};
    *out = 0;
    for (size_t i = 3; i < call->argc; i++) {
        unsigned word = 0;
        while (word < 4 && !slice_is(call->argv[i], words[word])) word++;
        if (word == 4) {
            reply_error(call->reply, "ERR Unsupported option %.*s", SLICE_PRINTF(call->argv[i]));
            return false;
        }
        *out |= 1U << word;
    }
    if ((*out & IF_NONE) && *out != IF_NONE)
        reply_error(call->reply,
                    "ERR NX and XX, GT or LT options at the same time are not compatible");
    else if ((*out & IF_LATER) && (*out & IF_SOONER))
        reply_error(call->reply, "ERR GT and LT options at the same time are not compatible");
    else
        return true;
    return false;
}

static bool conditions_hold(unsigned conditions, int64_t current_ms, int64_t wanted_ms) {
    unsigned holding = (current_ms == NO_EXPIRY ? IF_NONE : IF_SOME) |
                       (wanted_ms > current_ms ? IF_LATER : 0) |
                       (wanted_ms < current_ms ? IF_SOONER : 0);
    return (conditions & ~holding) == 0;
}

static void cmd_expire(struct call *call) {
    unsigned conditions;
    int64_t amount, deadline_ms;
    if (!parse_conditions(call, &conditions) || !call_integer(call, 2, &amount) ||
        !call_deadline(call, amount, (unsigned)call->command->variant, &deadline_ms))
        return;
    struct entry *entry = call_find(call, 1);
    if (!entry || !conditions_hold(conditions, entry->expires_ms, deadline_ms)) {
        reply_integer(call->reply, 0);
        return;
    }
    /* A deadline of this very millisecond, as in EXPIRE key 0, has passed too. */
    if (keyspace_is_due(call->keyspace, deadline_ms > 0 ? deadline_ms - 1 : 0)) {
        keyspace_delete(call->keyspace, entry);
    } else if (!keyspace_set_expiry(call->keyspace, entry, deadline_ms)) {
        call_fail_memory(call);
        return;
    }
    reply_integer(call->reply, 1);
}

static void cmd_ttl(struct call *call) {
    const struct entry *entry = call_find(call, 1);
    if (!entry || entry->expires_ms == NO_EXPIRY) {
        reply_integer(call->reply, entry ? -1 : -2);
        return;
    }
    int form = call->command->variant;
    int64_t from_ms = form & TIME_ABSOLUTE ? 0 : keyspace_time(call->keyspace);
    int64_t ms = entry->expires_ms > from_ms ? entry->expires_ms - from_ms : 0;
    reply_integer(call->reply, form & TIME_MILLISECONDS ? ms : ms / 1000 + (ms % 1000 >= 500));
}

static void cmd_persist(struct call *call) {
    struct entry *entry = call_find(call, 1);
    reply_integer(call->reply, entry && entry->expires_ms != NO_EXPIRY &&
                                   keyspace_set_expiry(call->keyspace, entry, NO_EXPIRY));
}

enum { SETS = CMD_WRITE | CMD_FAST, TELLS = CMD_READ | CMD_FAST | CMD_NO_TOUCH };
enum { UNIX_MS = TIME_ABSOLUTE | TIME_MILLISECONDS };

static const struct command commands[] = {
    {"expire", cmd_expire, 3, 0, SETS, .keys = {1, 1}, .variant = TIME_SECONDS,
     .syntax = "key seconds [NX | XX | GT | LT]", .summary = "Deletes a key after some seconds."},
    {"pexpire", cmd_expire, 3, 0, SETS, .keys = {1, 1}, .variant = TIME_MILLISECONDS,
     .syntax = "key milliseconds [NX | XX | GT | LT]",
     .summary = "Deletes a key after some milliseconds."},
    {"expireat", cmd_expire, 3, 0, SETS, .keys = {1, 1}, .variant = TIME_ABSOLUTE,
     .syntax = "key unix-time-seconds [NX | XX | GT | LT]",
     .summary = "Deletes a key at a time, in seconds."},
    {"pexpireat", cmd_expire, 3, 0, SETS, .keys = {1, 1}, .variant = UNIX_MS,
     .syntax = "key unix-time-milliseconds [NX | XX | GT | LT]",
     .summary = "Deletes a key at a time, in milliseconds."},
    {"ttl", cmd_ttl, 2, 2, TELLS, .keys = {1, 1}, .variant = TIME_SECONDS, .syntax = "key",
     .summary = "Gives the seconds that a key has left."},
    {"pttl", cmd_ttl, 2, 2, TELLS, .keys = {1, 1}, .variant = TIME_MILLISECONDS, .syntax = "key",
     .summary = "Gives the milliseconds that a key has left."},
    {"expiretime", cmd_ttl, 2, 2, TELLS, .keys = {1, 1}, .variant = TIME_ABSOLUTE, .syntax = "key",
     .summary = "Gives the time when a key expires, in seconds."},
    {"pexpiretime", cmd_ttl, 2, 2, TELLS, .keys = {1, 1}, .variant = UNIX_MS, .syntax = "key",
     .summary = "Gives the time when a key expires, in milliseconds."},
    {"persist", cmd_persist, 2, 2, SETS, .keys = {1, 1}, .syntax = "key",
     .summary = "Removes a key's expiry."},
    {0},
};

const struct command_family expiry_commands = {"keyspace", commands};
