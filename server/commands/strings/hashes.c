#include <math.h>

#include "server/commands/families.h"
#include "server/commands/strings/arithmetic.h"
#include "server/values/hash.h"
#include "server/values/redisson.h"

static bool find_hash(struct call *call, struct entry **entry) {
    return call_find_typed(call, 1, &hash_type, entry);
}

/* Here and below, `entry` is NULL for a missing key. */
static size_t count_fields(const struct entry *entry) {
    return entry ? hash_value_count(entry->value.hash) : 0;
}

static bool get_field(const struct entry *entry, struct slice field, struct slice *content) {
    return entry && hash_value_get(entry->value.hash, field, content);
}

static struct entry *create_hash(struct call *call, const struct slice *pairs, size_t count) {
    struct value value;
    if (!hash_value_create(&value)) return NULL;
    for (size_t i = 0; i < count; i++) {
        if (hash_value_fill(value.hash, pairs[2 * i], pairs[2 * i + 1])) continue;
        hash_type.release(&value);
        return NULL;
    }
    return keyspace_put(call->keyspace, call->session->db, call->argv[1], value, NO_EXPIRY, false);
}

/* False, with the error replied, unless the field may be set, or removed if `content` is NULL. */
static bool may_change(struct call *call, const struct entry *entry, struct slice field,
                       const struct slice *content) {
    if (!entry) return true;
    const char *error = redisson_objection(call->keyspace, entry, field, content);
    if (error) reply_error(call->reply, "%s", error);
    return !error;
}

/* Returns the hash; or NULL, with the error replied and nothing changed. */
static struct entry *set_fields(struct call *call, struct entry *entry, const struct slice *pairs,
                                size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!may_change(call, entry, pairs[2 * i], &pairs[2 * i + 1])) return NULL;
    if (!entry)
        entry = create_hash(call, pairs, count);
    else if (!hash_value_set(call->keyspace, entry, pairs, count))
        entry = NULL;
    if (!entry) call_fail_memory(call);
    return entry;
}

static bool set_named_field(struct call *call, struct entry *entry, struct slice content) {
    return set_fields(call, entry, (struct slice[]){call->argv[2], content}, 1) != NULL;
}

enum { ANSWER_COUNT, ANSWER_OK };

static void cmd_hset(struct call *call) {
    if (call->argc % 2 != 0) {
        call_fail_arity(call);
        return;
    }
    struct entry *entry;
    if (!find_hash(call, &entry)) return;
    size_t before = count_fields(entry);
    if (!(entry = set_fields(call, entry, call->argv + 2, call->argc / 2 - 1))) return;
    if (call->command->variant == ANSWER_OK)
        reply_ok(call->reply);
    else
        reply_integer(call->reply, (int64_t)(count_fields(entry) - before));
}

static void cmd_hsetnx(struct call *call) {
    struct entry *entry;
    struct slice content;
    if (!find_hash(call, &entry)) return;
    if (get_field(entry, call->argv[2], &content))
        reply_integer(call->reply, 0);
    else if (set_named_field(call, entry, call->argv[3]))
        reply_integer(call->reply, 1);
}

static void reply_field(struct call *call, const struct entry *entry, struct slice field) {
    struct slice content;
    if (get_field(entry, field, &content))
        reply_bulk(call->reply, content);
    else
        reply_null(call->reply);
}

static void cmd_hget(struct call *call) {
    struct entry *entry;
    if (find_hash(call, &entry)) reply_field(call, entry, call->argv[2]);
}

static void cmd_hmget(struct call *call) {
    struct entry *entry;
    if (!find_hash(call, &entry)) return;
    reply_array(call->reply, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) reply_field(call, entry, call->argv[i]);
}

static void cmd_hexists(struct call *call) {
    struct entry *entry;
    struct slice content;
    if (find_hash(call, &entry))
        reply_integer(call->reply, get_field(entry, call->argv[2], &content));
}

static void cmd_hstrlen(struct call *call) {
    struct entry *entry;
    struct slice content;
    if (!find_hash(call, &entry)) return;
    reply_integer(call->reply,
                  get_field(entry, call->argv[2], &content) ? (int64_t)content.len : 0);
}

static void cmd_hlen(struct call *call) {
    struct entry *entry;
    if (find_hash(call, &entry)) reply_integer(call->reply, (int64_t)count_fields(entry));
}

static void cmd_hdel(struct call *call) {
    struct entry *entry;
    if (!find_hash(call, &entry)) return;
    for (size_t i = 2; i < call->argc; i++)
        if (!may_change(call, entry, call->argv[i], NULL)) return;
    size_t removed =
        entry ? hash_value_remove(call->keyspace, entry, call->argv + 2, call->argc - 2) : 0;
    reply_integer(call->reply, (int64_t)removed);
}

static void cmd_hincrby(struct call *call) {
    int64_t step, total = 0;
    struct entry *entry;
    struct slice content;
    if (!call_integer(call, 3, &step) || !find_hash(call, &entry)) return;
    if (get_field(entry, call->argv[2], &content) && !slice_to_integer(content, &total)) {
        reply_error(call->reply, "ERR hash value is not an integer");
        return;
    }
    char room[INTEGER_TEXT_SIZE];
    if (counter_add(call, &total, step) &&
        set_named_field(call, entry, slice_from_integer(room, total)))
        reply_integer(call->reply, total);
}

static void cmd_hincrbyfloat(struct call *call) {
    long double step, total = 0;
    bool parsed = counter_parse_decimal(call->argv[3], &step);
    if (!parsed || isinf(step)) {
        reply_error(call->reply, "ERR value is %s",
                    parsed ? "NaN or Infinity" : "not a valid float");
        return;
    }
    struct entry *entry;
    struct slice content, sum;
    if (!find_hash(call, &entry)) return;
    if (get_field(entry, call->argv[2], &content) && !counter_parse_decimal(content, &total)) {
        reply_error(call->reply, "ERR hash value is not a float");
        return;
    }
    char room[DECIMAL_TEXT_SIZE];
    if (counter_add_decimal(call, total, step, room, &sum) && set_named_field(call, entry, sum))
        reply_bulk(call->reply, sum);
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "hset", .run = cmd_hset, .min_argc = 4, .variant = ANSWER_COUNT,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field value [field value ...]",
     .summary = "Sets fields and returns how many are new."},
    {.name = "hmset", .run = cmd_hset, .min_argc = 4, .variant = ANSWER_OK,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field value [field value ...]",
     .summary = "Sets fields."},
    {.name = "hsetnx", .run = cmd_hsetnx, .min_argc = 4, .max_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field value",
     .summary = "Sets a field unless it exists."},
    {.name = "hget", .run = cmd_hget, .min_argc = 3, .max_argc = 3,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field",
     .summary = "Returns a field's value."},
    {.name = "hmget", .run = cmd_hmget, .min_argc = 3,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field [field ...]",
     .summary = "Returns the values of several fields."},
    {.name = "hexists", .run = cmd_hexists, .min_argc = 3, .max_argc = 3,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field",
     .summary = "Says whether a field exists."},
    {.name = "hstrlen", .run = cmd_hstrlen, .min_argc = 3, .max_argc = 3,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field",
     .summary = "Returns the length of a field's value."},
    {.name = "hlen", .run = cmd_hlen, .min_argc = 2, .max_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Counts the fields of a hash."},
    {.name = "hdel", .run = cmd_hdel, .min_argc = 3,
     .flags = CMD_WRITE | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field [field ...]",
     .summary = "Deletes fields, and the key with the last of them."},
    {.name = "hincrby", .run = cmd_hincrby, .min_argc = 4, .max_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field increment",
     .summary = "Adds to the integer in a field."},
    {.name = "hincrbyfloat", .run = cmd_hincrbyfloat, .min_argc = 4, .max_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key field increment",
     .summary = "Adds to the decimal number in a field."},
    {0},
};
/* clang-format on */

const struct command_family hash_commands = {"hash", commands};
