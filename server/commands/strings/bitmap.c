#include "server/base/memory.h"
#include "server/commands/families.h"
#include "server/commands/strings/access.h"
#include "server/dispatch/forecast.h"
#include "server/dispatch/long_calls.h"
#include "server/keyspace/recipe.h"
#include "server/values/bits.h"

/* A key may be named again and again, so memory alone does not bound BITOP's work. */
#define MOST_COMBINED_BYTES (UINT64_C(16) << 30)

/* Looking at bytes is this many times as quick as copying them to fresh memory. */
enum { SCAN_SPEEDUP = 4 };

static uint8_t mask_of(uint64_t offset) {
    return 0x80 >> offset % 8;
}

static void cmd_getbit(struct call *call) {
    uint64_t offset;
    struct entry *entry;
    if (!call_bit_offset(call, call->argv[2], 1, &offset) || !call_find_string(call, 1, &entry))
        return;
    bool is_set = entry && offset / 8 < entry->value.string.size &&
                  (entry->value.string.bytes[offset / 8] & mask_of(offset));
    if (is_set || call_check_bits_known(call, entry)) reply_integer(call->reply, is_set);
}

static void cmd_setbit(struct call *call) {
    uint64_t offset;
    if (!call_bit_offset(call, call->argv[2], 1, &offset)) return;
    bool bit = slice_equals(call->argv[3], SLICE("1"));
    if (!bit && !slice_equals(call->argv[3], SLICE("0"))) {
        reply_error(call->reply, "ERR bit is not an integer or out of range");
        return;
    }
    struct entry *entry;
    size_t at = offset / 8;
    if (call_foretell(call, 1, at + 1) || !call_find_string(call, 1, &entry)) return;
    if (!entry && !(entry = call_extend_string(call, NULL, at + 1))) return;

    uint8_t before = at < entry->value.string.size ? entry->value.string.bytes[at] : 0;
    char after = (char)(bit ? before | mask_of(offset) : before & ~mask_of(offset));
    if (!string_value_write(call->keyspace, entry, at, (struct slice){&after, 1})) {
        call_fail_memory(call);
        return;
    }
    call_note_bitmap(call, entry);
    reply_integer(call->reply, (before & mask_of(offset)) != 0);
}

struct bit_range {
    int64_t first, last;
    bool in_bits;
};

/* Parses "[start [end [BYTE | BIT]]]" from argv[index] on. As in Redis, BITPOS reports a bad unit
 * before a bad end, and BITCOUNT after it. */
static bool parse_range(struct call *call, size_t index, bool unit_first, struct bit_range *range) {
    size_t given = call->argc - index;
    *range = (struct bit_range){0, -1, given == 3 && slice_is(call->argv[index + 2], "bit")};
    bool has_unit = range->in_bits || (given == 3 && slice_is(call->argv[index + 2], "byte"));
    bool is_sound = given < 3 || has_unit;
    if (given >= 1 && given <= 3 && !call_integer(call, index, &range->first)) return false;
    if (given >= 2 && given <= 3 && (is_sound || !unit_first) &&
        !call_integer(call, index + 1, &range->last))
        return false;
    if (!is_sound) call_fail_syntax(call);
    return is_sound;
}

static size_t work_of(struct bit_range range) {
    return (size_t)(range.last - range.first) / 8 / SCAN_SPEEDUP;
}

/* Leaves the positions of the range's first and last bits. False if it is empty. */
static bool resolve_range(struct bit_range *range, struct slice bitmap) {
    int64_t length = (int64_t)bitmap.len * (range->in_bits ? 8 : 1);
    if (!range_clamp(&range->first, &range->last, length)) return false;
    if (!range->in_bits) *range = (struct bit_range){range->first * 8, range->last * 8 + 7, true};
    return true;
}

static void read_count(const struct value *value, const void *options, struct reply *reply) {
    const struct bit_range *range = options;
    reply_integer(reply, (int64_t)bits_count(string_value_bytes(value), range->first, range->last));
}

static void cmd_bitcount(struct call *call) {
    if (call->argc == 3) {
        call_fail_syntax(call);
        return;
    }
    struct bit_range range;
    struct entry *entry;
    if (!parse_range(call, 2, false, &range) || !call_find_string(call, 1, &entry)) return;
    bool reversed = range.first < 0 && range.first > range.last;
    if (!entry || reversed || !resolve_range(&range, string_value_bytes(&entry->value)))
        reply_integer(call->reply, 0);
    else
        call_read_value(call, entry, work_of(range), read_count, &range, sizeof range);
}

struct bit_search {
    struct bit_range range;
    bool bit;
    int64_t otherwise;
};

static void read_position(const struct value *value, const void *options, struct reply *reply) {
    const struct bit_search *search = options;
    int64_t position =
        bits_find(string_value_bytes(value), search->bit, search->range.first, search->range.last);
    reply_integer(reply, position < 0 ? search->otherwise : position);
}

static void find_bit(struct call *call, struct entry *entry, bool bit, struct bit_range range) {
    enum { NEARBY_BITS = 1 << 20 };
    /* With no end given, zeros are taken to follow the string. */
    struct bit_search search = {range, bit, !bit && call->argc < 5 ? range.last + 1 : -1};
    size_t work = work_of(range);
    /* Most searches end early, and need no thread. */
    if (work >= LONG_WORK && bits_find(string_value_bytes(&entry->value), bit, range.first,
                                       range.first + NEARBY_BITS) >= 0)
        work = 0;
    call_read_value(call, entry, work, read_position, &search, sizeof search);
}

static void cmd_bitpos(struct call *call) {
    int64_t bit;
    if (!call_integer(call, 2, &bit)) return;
    if (bit != 0 && bit != 1) {
        reply_error(call->reply, "ERR The bit argument must be 1 or 0.");
        return;
    }
    struct bit_range range;
    struct entry *entry;
    if (!parse_range(call, 3, true, &range) || !call_find_string(call, 1, &entry)) return;
    if (!entry) {
        reply_integer(call->reply, bit ? -1 : 0);
        return;
    }
    if (!call_check_bits_known(call, entry)) return;
    if (resolve_range(&range, string_value_bytes(&entry->value)))
        find_bit(call, entry, bit, range);
    else
        reply_integer(call->reply, -1);
}

static const char *const operation_names[] = {
    [BITS_AND] = "AND",   [BITS_OR] = "OR",       [BITS_XOR] = "XOR",     [BITS_NOT] = "NOT",
    [BITS_DIFF] = "DIFF", [BITS_DIFF1] = "DIFF1", [BITS_ANDOR] = "ANDOR", [BITS_ONE] = "ONE",
};

static bool parse_operation(struct call *call, size_t sources, enum bits_operation *out) {
    size_t found = 0, known = sizeof operation_names / sizeof *operation_names;
    while (found < known && !slice_is(call->argv[1], operation_names[found])) found++;
    *out = (enum bits_operation)found;
    if (found == known)
        call_fail_syntax(call);
    else if (found == BITS_NOT && sources != 1)
        reply_error(call->reply, "ERR BITOP NOT must be called with a single source key.");
    else if ((found == BITS_DIFF || found == BITS_DIFF1 || found == BITS_ANDOR) && sources < 2)
        reply_error(call->reply, "ERR BITOP %s must be called with at least two source keys.",
                    operation_names[found]);
    else
        return true;
    return false;
}

/* Its sources are strings or missing, and have been looked up already. */
static bool combine_long(struct call *call, struct slice method) {
    struct buffer recipe = EMPTY_BUFFER;
    unsigned db = call->session->db;
    recipe_begin(&recipe, VALUE_STRING, method);
    for (size_t i = 3; i < call->argc; i++)
        recipe_add_source(&recipe, call->keyspace,
                          keyspace_peek(call->keyspace, db, call->argv[i]));
    return call_put_derived(call, &recipe, (struct place){db, call->argv[2]}, NO_EXPIRY, "ERR");
}

static bool combine_at_once(struct call *call, const struct ingredients *from) {
    struct value result;
    const char *reason;
    if (string_types[STRING_BITMAP].derive(from, &result, &reason) == VALUE_OK &&
        keyspace_put(call->keyspace, call->session->db, call->argv[2], result, NO_EXPIRY, false))
        return true;
    call_fail_memory(call);
    return false;
}

static void combine(struct call *call, enum bits_operation operation, struct value *sources,
                    size_t count) {
    size_t size = 0, work = 0;
    bool is_incomplete = false;
    for (size_t i = 0; i < count; i++) {
        struct entry *source;
        if (!call_find_string(call, 3 + i, &source)) return;
        if (!source) continue;
        sources[i] = source->value;
        is_incomplete |= string_value_role(&sources[i]) == STRING_INCOMPLETE;
        if (sources[i].string.size > size) size = sources[i].string.size;
        work += sources[i].string.size;
    }
    struct slice method = {&(char){(char)operation}, 1};
    if (size == 0 && !is_incomplete) {
        struct entry *target = call_find(call, 2);
        if (target) keyspace_delete(call->keyspace, target);
        reply_integer(call->reply, 0);
    } else if (size > MOST_COMBINED_BYTES / count) {
        reply_error(call->reply, "ERR BITOP's sources times the longest one's size exceed 16 GiB");
    } else if (call_is_long(call, work)
                   ? combine_long(call, method)
                   : combine_at_once(call, &(struct ingredients){method, sources, count, false})) {
        reply_integer(call->reply, (int64_t)size);
    }
}

static void cmd_bitop(struct call *call) {
    size_t count = call->argc - 3;
    enum bits_operation operation;
    if (!parse_operation(call, count, &operation)) return;
    struct value *sources = memory_allocate(count * sizeof *sources);
    if (sources)
        combine(call, operation, sources, count);
    else
        call_fail_memory(call);
    memory_free(sources);
}

static void cmd_bitmap_accept(struct call *call) {
    struct entry *entry;
    if (!call_find_string(call, 1, &entry)) return;
    bool marked = entry && string_value_role(&entry->value) == STRING_INCOMPLETE;
    if (marked) string_value_set_role(call->keyspace, entry, STRING_BITMAP);
    reply_integer(call->reply, marked);
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "getbit", .run = cmd_getbit, .min_argc = 3, .max_argc = 3,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key offset",
     .summary = "Returns one bit of a string."},
    {.name = "setbit", .run = cmd_setbit, .min_argc = 4, .max_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FORETELLS, .keys = {.first = 1, .last = 1},
     .syntax = "key offset value",
     .summary = "Sets or clears one bit of a string, and returns what it was."},
    {.name = "bitcount", .run = cmd_bitcount, .min_argc = 2,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key [start end [BYTE | BIT]]",
     .summary = "Counts the set bits of a string."},
    {.name = "bitpos", .run = cmd_bitpos, .min_argc = 3,
     .flags = CMD_READ, .keys = {.first = 1, .last = 1},
     .syntax = "key bit [start [end [BYTE | BIT]]]",
     .summary = "Finds the first set or clear bit of a string."},
    {.name = "bitop", .run = cmd_bitop, .min_argc = 4,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 2, .last = -1},
     .syntax = "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]",
     .summary = "Combines strings bit by bit and stores the result."},
    {.name = "bitmap.accept", .run = cmd_bitmap_accept, .min_argc = 2, .max_argc = 2,
     .flags = CMD_WRITE | CMD_FAST | CMD_DANGEROUS, .keys = {.first = 1, .last = 1},
     .syntax = "key",
     .summary = "Lets a salvaged bitmap answer 0 again."},
    {0},
};
/* clang-format on */

const struct command_family bitmap_commands = {"bitmap", commands};
