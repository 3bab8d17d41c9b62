/* Reading a string, and writing into one. */
#include "server/commands/families.h"
#include "server/commands/strings/access.h"
#include "server/dispatch/forecast.h"

enum { KEEPS_KEY, DELETES_KEY };

static void cmd_get(struct call *call) {
    struct entry *entry;
    if (!call_find_string(call, 1, &entry) || !call_check_bits_known(call, entry)) return;
    if (!entry)
        reply_null(call->reply);
    else if (call_answer_bytes(call, entry, 0, entry->value.string.size) &&
             call->command->variant == DELETES_KEY)
        keyspace_delete(call->keyspace, entry);
}

static void cmd_strlen(struct call *call) {
    struct slice bytes;
    if (call_read_string(call, 1, &bytes)) reply_integer(call->reply, (int64_t)bytes.len);
}

static void cmd_getrange(struct call *call) {
    int64_t first, last;
    struct entry *entry;
    if (!call_integer(call, 2, &first) || !call_integer(call, 3, &last) ||
        !call_find_string(call, 1, &entry) || !call_check_bits_known(call, entry))
        return;
    bool reversed = first < 0 && first > last;
    if (!entry || reversed || !range_clamp(&first, &last, (int64_t)entry->value.string.size))
        reply_bulk(call->reply, SLICE(""));
    else
        call_answer_bytes(call, entry, (size_t)first, (size_t)(last - first + 1));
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
    if (call_find_string(call, 1, &entry))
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
    bool extends = call->argv[3].len > 0 && (uint64_t)offset < call_string_limit(call);
    if (call_foretell(call, 1, extends ? (uint64_t)offset + call->argv[3].len : 1)) return;
    if (!call_find_string(call, 1, &entry)) return;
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
    {.name = "getdel", .run = cmd_get, .min_argc = 2, .max_argc = 2, .variant = DELETES_KEY,
     .flags = CMD_WRITE | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns a string and deletes it."},
    {.name = "strlen", .run = cmd_strlen, .min_argc = 2, .max_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns a string's length in bytes."},
    {.name = "getrange", .run = cmd_getrange, .min_argc = 4, .max_argc = 4,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key start end",
     .summary = "Returns part of a string."},
    {.name = "substr", .run = cmd_getrange, .min_argc = 4, .max_argc = 4,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key start end",
     .summary = "The same as GETRANGE."},
    {.name = "setrange", .run = cmd_setrange, .min_argc = 4, .max_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FORETELLS, .keys = {.first = 1, .last = 1},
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
