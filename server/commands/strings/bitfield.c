/* BITFIELD reads its arguments twice: once to check them and size the string, and once to act. So
 * it fails before its first write or not at all. */
#include "server/commands/families.h"
#include "server/commands/strings/access.h"
#include "server/dispatch/forecast.h"

/* Holds any field plus any increment, and the nine bytes that a field can span. */
__extension__ typedef __int128 wide;

enum action { ACTION_GET, ACTION_SET, ACTION_INCRBY, ACTION_OVERFLOW };
enum overflow { OVERFLOW_WRAP, OVERFLOW_SAT, OVERFLOW_FAIL };

struct step {
    enum action action;
    enum overflow overflow; /* Carries over from one step to the next. */
    bool is_signed;
    unsigned width;
    uint64_t offset;
    int64_t operand;
};

static bool parse_overflow(struct call *call, struct slice word, struct step *step) {
    static const char *const names[] = {"wrap", "sat", "fail"};
    step->action = ACTION_OVERFLOW;
    for (step->overflow = OVERFLOW_WRAP; step->overflow <= OVERFLOW_FAIL; step->overflow++)
        if (slice_is(word, names[step->overflow])) return true;
    reply_error(call->reply, "ERR Invalid OVERFLOW type specified");
    return false;
}

static bool parse_field(struct call *call, struct slice type, struct slice offset,
                        struct step *step) {
    int letter = type.len > 0 ? (unsigned char)type.data[0] : 0;
    int64_t width;
    step->is_signed = letter == 'i';
    if ((letter != 'i' && letter != 'u') ||
        !slice_to_integer((struct slice){type.data + 1, type.len - 1}, &width) || width < 1 ||
        width > 63 + step->is_signed) {
        reply_error(call->reply, "ERR Invalid bitfield type. Use something like i16 u8. Note that "
                                 "u64 is not supported but i64 is.");
        return false;
    }
    step->width = (unsigned)width;
    bool in_fields = offset.len > 0 && offset.data[0] == '#';
    if (in_fields) offset = (struct slice){offset.data + 1, offset.len - 1};
    return call_bit_offset(call, offset, in_fields ? step->width : 1, &step->offset);
}

/* Parses the step at argv[*index] and moves past it. */
static bool parse_step(struct call *call, size_t *index, struct step *step) {
    const struct slice *words = call->argv + *index;
    size_t left = call->argc - *index;
    if (left >= 2 && slice_is(words[0], "overflow")) {
        *index += 2;
        return parse_overflow(call, words[1], step);
    }
    if (left >= 3 && slice_is(words[0], "get")) {
        step->action = ACTION_GET;
    } else if (left >= 4 && slice_is(words[0], "set")) {
        step->action = ACTION_SET;
    } else if (left >= 4 && slice_is(words[0], "incrby")) {
        step->action = ACTION_INCRBY;
    } else {
        call_fail_syntax(call);
        return false;
    }
    *index += step->action == ACTION_GET ? 3 : 4;
    return parse_field(call, words[1], words[2], step) &&
           (step->action == ACTION_GET || call_integer(call, *index - 1, &step->operand));
}

/* The bytes that a field touches, as one big-endian number. */
struct window {
    wide bits;
    size_t start, size;
    unsigned shift; /* Bits after the field. */
};

static size_t end_of(const struct step *step) {
    return (step->offset + step->width + 7) / 8;
}

static struct window read_window(struct slice bitmap, const struct step *step) {
    struct window window = {.start = step->offset / 8};
    window.size = end_of(step) - window.start;
    window.shift = (unsigned)(end_of(step) * 8 - step->offset - step->width);
    for (size_t at = window.start; at < end_of(step); at++)
        window.bits = window.bits << 8 | (at < bitmap.len ? (uint8_t)bitmap.data[at] : 0);
    return window;
}

static wide mask_of(const struct step *step) {
    return ((wide)1 << step->width) - 1;
}

static wide lowest_of(const struct step *step) {
    return step->is_signed ? -((wide)1 << (step->width - 1)) : 0;
}

/* The number in the field's range that has the same low bits. */
static wide wrap(const struct step *step, wide number) {
    return ((number - lowest_of(step)) & mask_of(step)) + lowest_of(step);
}

/* False if the number is out of range and the step is to fail. */
static bool fit(const struct step *step, wide *number) {
    wide lowest = lowest_of(step), highest = lowest + mask_of(step);
    if (*number >= lowest && *number <= highest) return true;
    if (step->overflow == OVERFLOW_SAT)
        *number = *number < lowest ? lowest : highest;
    else
        *number = wrap(step, *number);
    return step->overflow != OVERFLOW_FAIL;
}

static void write_field(struct call *call, struct entry *entry, const struct step *step,
                        struct window window, wide number) {
    window.bits &= ~(mask_of(step) << window.shift);
    window.bits |= (number & mask_of(step)) << window.shift;
    char bytes[sizeof(uint64_t) + 1];
    for (size_t i = window.size; i-- > 0; window.bits >>= 8) bytes[i] = (char)window.bits;
    string_value_write(call->keyspace, entry, window.start, (struct slice){bytes, window.size});
}

static void run_step(struct call *call, struct entry *entry, const struct step *step) {
    struct window window = read_window(entry ? string_value_bytes(&entry->value) : SLICE(""), step);
    wide before = wrap(step, window.bits >> window.shift), after = before + step->operand;
    /* To an unsigned field, a negative number is a very large one, as in Redis. */
    if (step->action == ACTION_SET)
        after = step->is_signed ? (wide)step->operand : (wide)(uint64_t)step->operand;
    if (step->action != ACTION_GET) {
        if (!fit(step, &after)) {
            reply_null(call->reply);
            return;
        }
        write_field(call, entry, step, window, after);
    }
    reply_integer(call->reply, (int64_t)(step->action == ACTION_INCRBY ? after : before));
}

static void cmd_bitfield(struct call *call) {
    struct step step = {0};
    size_t answers = 0, written_size = 0;
    bool reads = false;
    for (size_t index = 2; index < call->argc;) {
        if (!parse_step(call, &index, &step)) return;
        answers += step.action != ACTION_OVERFLOW;
        reads |= step.action == ACTION_GET;
        bool writes = step.action == ACTION_SET || step.action == ACTION_INCRBY;
        if (writes && end_of(&step) > written_size) written_size = end_of(&step);
    }
    if (written_size > 0 && !(call->command->flags & CMD_WRITE)) {
        reply_error(call->reply, "ERR BITFIELD_RO only supports the GET subcommand");
        return;
    }
    if (call_foretell(call, 1, written_size + 1)) return;
    struct entry *entry;
    if (!call_find_string(call, 1, &entry)) return;
    if (reads && !call_check_bits_known(call, entry)) return;
    if (written_size > 0) {
        if (!(entry = call_extend_string(call, entry, written_size))) return;
        call_note_bitmap(call, entry);
    }

    reply_array(call->reply, answers);
    step.overflow = OVERFLOW_WRAP;
    for (size_t index = 2; index < call->argc && parse_step(call, &index, &step);)
        if (step.action != ACTION_OVERFLOW) run_step(call, entry, &step);
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "bitfield", .run = cmd_bitfield, .min_argc = 2,
     .flags = CMD_WRITE | CMD_GROWS | CMD_FORETELLS, .keys = {.first = 1, .last = 1},
     .syntax = "key [GET encoding offset | SET encoding offset value | INCRBY encoding offset "
               "increment | OVERFLOW <WRAP | SAT | FAIL> ...]",
     .summary = "Reads and changes integers of any width inside a string."},
    {.name = "bitfield_ro", .run = cmd_bitfield, .min_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = 1},
     .syntax = "key [GET encoding offset ...]",
     .summary = "Reads integers of any width inside a string."},
    {0},
};
/* clang-format on */

const struct command_family bitfield_commands = {"bitmap", commands};
