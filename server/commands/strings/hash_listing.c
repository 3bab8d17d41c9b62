/* Commands that list a hash's fields. */
#include "server/base/glob.h"
#include "server/base/random.h"
#include "server/commands/families.h"
#include "server/dispatch/long_calls.h"
#include "server/values/hash.h"

enum { LIST_NAMES = 1, LIST_CONTENTS = 2, LIST_BOTH = LIST_NAMES | LIST_CONTENTS };

struct listing {
    struct reply *reply;
    int parts;
    struct slice pattern; /* `data` is NULL for every field. */
    size_t seen, written;
    bool too_costly;
};

static void list_field(void *context, struct slice field, struct slice content) {
    struct listing *listing = context;
    listing->seen++;
    enum glob_result match =
        listing->pattern.data ? glob_try(listing->pattern, field, false) : GLOB_YES;
    listing->too_costly |= match == GLOB_TOO_COSTLY;
    if (match != GLOB_YES) return;
    if (listing->parts & LIST_NAMES) reply_bulk(listing->reply, field);
    if (listing->parts & LIST_CONTENTS) reply_bulk(listing->reply, content);
    listing->written += listing->parts == LIST_BOTH ? 2 : 1;
}

static bool find_hash(struct call *call, struct entry **entry) {
    return call_find_typed(call, 1, &hash_type, entry);
}

static void begin_list(struct reply *reply, int parts, size_t fields) {
    if (parts == LIST_BOTH)
        reply_map(reply, fields);
    else
        reply_array(reply, fields);
}

static void read_list(const struct value *value, const void *parts, struct reply *reply) {
    struct listing listing = {.reply = reply, .parts = *(const int *)parts};
    begin_list(reply, listing.parts, hash_value_count(value->hash));
    hash_value_for_each(value->hash, list_field, &listing);
}

static void cmd_list(struct call *call) {
    struct entry *entry;
    int parts = call->command->variant;
    if (!find_hash(call, &entry)) return;
    if (entry)
        call_read_value(call, entry, value_work(&entry->value), read_list, &parts, sizeof parts);
    else
        begin_list(call->reply, parts, 0);
}

static void cmd_hscan(struct call *call) {
    struct scan_options options;
    struct entry *entry;
    if (!call_scan_options(call, 2, false, &options) || !find_hash(call, &entry)) return;
    struct listing listing = {.reply = call->reply,
                              .parts = options.no_values ? LIST_NAMES : LIST_BOTH,
                              .pattern = options.pattern};
    size_t start = call->reply->out.len;
    uint64_t cursor = 0;
    if (entry) {
        cursor = options.cursor;
        do cursor = hash_value_scan(entry->value.hash, cursor, list_field, &listing);
        while (cursor != 0 && listing.seen < options.count && !listing.too_costly);
    }
    if (listing.too_costly) {
        call->reply->out.len = start;
        reply_error(call->reply, "ERR pattern is too costly to match");
        return;
    }
    call_finish_scan(call, start, listing.written, cursor);
}

struct draw {
    uint64_t seed, count;
    bool may_repeat, with_contents;
};

struct drawn {
    struct reply *reply;
    bool with_contents;
};

static void write_drawn(void *context, struct slice field, struct slice content) {
    const struct drawn *drawn = context;
    if (drawn->with_contents && drawn->reply->version == 3) reply_array(drawn->reply, 2);
    reply_bulk(drawn->reply, field);
    if (drawn->with_contents) reply_bulk(drawn->reply, content);
}

static void read_draw(const struct value *value, const void *options, struct reply *reply) {
    struct draw draw = *(const struct draw *)options;
    struct drawn drawn = {reply, draw.with_contents};
    reply_array(reply, draw.with_contents && reply->version == 2 ? 2 * draw.count : draw.count);
    if (!draw.may_repeat) hash_value_draw(value->hash, draw.count, &draw.seed, write_drawn, &drawn);
    for (uint64_t i = 0; draw.may_repeat && i < draw.count && !reply->out.failed; i++)
        hash_value_draw(value->hash, 1, &draw.seed, write_drawn, &drawn);
}

static bool parse_draw(struct call *call, struct draw *draw) {
    int64_t count;
    if (!call_integer(call, 2, &count)) return false;
    draw->with_contents = call->argc > 3;
    draw->may_repeat = count < 0;
    draw->count = count < 0 ? -(uint64_t)count : (uint64_t)count;
    if (count == INT64_MIN)
        reply_error(call->reply, "ERR value is out of range, value must between "
                                 "-9223372036854775807 and 9223372036854775807");
    else if (call->argc > 4 || (draw->with_contents && !slice_is(call->argv[3], "withvalues")))
        call_fail_syntax(call);
    else if (draw->with_contents && draw->count > INT64_MAX / 2)
        reply_error(call->reply, "ERR value is out of range");
    else
        return true;
    return false;
}

static void cmd_hrandfield(struct call *call) {
    struct draw draw = {.seed = random_u64()};
    struct entry *entry;
    if ((call->argc > 2 && !parse_draw(call, &draw)) || !find_hash(call, &entry)) return;
    if (!entry && call->argc > 2) {
        reply_array(call->reply, 0);
    } else if (!entry) {
        reply_null(call->reply);
    } else if (call->argc == 2) {
        hash_value_draw(entry->value.hash, 1, &draw.seed, write_drawn,
                        &(struct drawn){call->reply, false});
    } else {
        size_t fields = hash_value_count(entry->value.hash);
        if (!draw.may_repeat && draw.count > fields) draw.count = fields;
        size_t work =
            draw.count < LONG_WORK ? draw.count * (value_work(&entry->value) / fields) : LONG_WORK;
        call_read_value(call, entry, work, read_draw, &draw, sizeof draw);
    }
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "hgetall", .run = cmd_list, .min_argc = 2, .max_argc = 2, .variant = LIST_BOTH,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns every field with its value."},
    {.name = "hkeys", .run = cmd_list, .min_argc = 2, .max_argc = 2, .variant = LIST_NAMES,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns the name of every field."},
    {.name = "hvals", .run = cmd_list, .min_argc = 2, .max_argc = 2, .variant = LIST_CONTENTS,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Returns the value of every field."},
    {.name = "hscan", .run = cmd_hscan, .min_argc = 3,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
     .summary = "Lists fields a few at a time."},
    {.name = "hrandfield", .run = cmd_hrandfield, .min_argc = 2,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key [count [WITHVALUES]]",
     .summary = "Picks fields at random. With a negative count they may repeat."},
    {0},
};
/* clang-format on */

const struct command_family hash_listing_commands = {"hash", commands};
