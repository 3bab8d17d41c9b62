/* The INCR family. */
#include "server/commands/families.h"
#include "server/commands/strings/access.h"
#include "server/commands/strings/arithmetic.h"

/* Keeps the expiry, and works in place unless the text gets shorter. */
static bool store_counter(struct call *call, struct entry *entry, struct slice text) {
    if (!entry || text.len < entry->value.string.size)
        return call_store_string(call, text, entry ? entry->expires_ms : NO_EXPIRY);
    if (string_value_write(call->keyspace, entry, 0, text)) return true;
    call_fail_memory(call);
    return false;
}

/* The variant is the step's sign. */
static void cmd_incr(struct call *call) {
    int64_t step = 1, total = 0;
    if (call->argc == 3 && !call_integer(call, 2, &step)) return;
    if (__builtin_mul_overflow(step, call->command->variant, &step)) {
        reply_error(call->reply, "ERR decrement would overflow");
        return;
    }
    struct entry *entry;
    if (!call_find_string(call, 1, &entry)) return;
    if (entry && !slice_to_integer(string_value_bytes(&entry->value), &total)) {
        reply_error(call->reply, "ERR value is not an integer or out of range");
        return;
    }
    char room[INTEGER_TEXT_SIZE];
    if (counter_add(call, &total, step) &&
        store_counter(call, entry, slice_from_integer(room, total)))
        reply_integer(call->reply, total);
}

static void cmd_incrbyfloat(struct call *call) {
    struct entry *entry;
    long double step, total = 0;
    if (!call_find_string(call, 1, &entry)) return;
    if ((entry && !counter_parse_decimal(string_value_bytes(&entry->value), &total)) ||
        !counter_parse_decimal(call->argv[2], &step)) {
        reply_error(call->reply, "ERR value is not a valid float");
        return;
    }
    char room[DECIMAL_TEXT_SIZE];
    struct slice sum;
    if (counter_add_decimal(call, total, step, room, &sum) && store_counter(call, entry, sum))
        reply_bulk(call->reply, sum);
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "incr", .run = cmd_incr, .min_argc = 2, .max_argc = 2, .variant = 1,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Adds one to an integer."},
    {.name = "decr", .run = cmd_incr, .min_argc = 2, .max_argc = 2, .variant = -1,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Takes one from an integer."},
    {.name = "incrby", .run = cmd_incr, .min_argc = 3, .max_argc = 3, .variant = 1,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key increment",
     .summary = "Adds to an integer."},
    {.name = "decrby", .run = cmd_incr, .min_argc = 3, .max_argc = 3, .variant = -1,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key decrement",
     .summary = "Takes from an integer."},
    {.name = "incrbyfloat", .run = cmd_incrbyfloat, .min_argc = 3, .max_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key increment",
     .summary = "Adds to a decimal number."},
    {0},
};
/* clang-format on */

const struct command_family counter_commands = {"string", commands};
