/* server/commands/strings/access.h: what the string and bitmap commands share. Their key is
 * argv[1]. A call that returns false or NULL has replied with the error. */
#pragma once

#include "server/dispatch/command.h"
#include "server/values/string.h"

/* As call_find_typed, for a string of any role. */
bool call_find_string(struct call *call, size_t index, struct entry **out);

/* Call it before showing bits that may be clear. It fails for a salvaged bitmap, whose clear bits
 * would read as "absent". `entry` may be NULL, or of any type. */
bool call_check_bits_known(struct call *call, const struct entry *entry);

/* Records that a bit command writes the string, so that it is never evicted. */
static inline void call_note_bitmap(struct call *call, struct entry *entry) {
    if (string_value_role(&entry->value) < STRING_BITMAP)
        string_value_set_role(call->keyspace, entry, STRING_BITMAP);
}

/* A missing key reads as the empty string. */
bool call_read_string(struct call *call, size_t index, struct slice *out);

/* Replies with its bytes, or with null if `entry` is NULL or of another type. */
void call_reply_string(struct call *call, const struct entry *entry);

/* Answers the whole call with `size` bytes of a string. False as for call_read_value. */
bool call_answer_bytes(struct call *call, struct entry *entry, size_t offset, size_t size);

/* Replaces whatever the key holds. A failure changes nothing. */
bool call_store_string(struct call *call, struct slice bytes, int64_t expires_ms);

/* Pads `entry` with zeros to at least `size` bytes, or creates the key if `entry` is NULL. */
struct entry *call_extend_string(struct call *call, struct entry *entry, size_t size);

/* The longest string that a command may make. */
static inline size_t call_string_limit(const struct call *call) {
    size_t limit = (size_t)call->settings->proto_max_bulk_len;
    return limit < STRING_MAX_SIZE ? limit : STRING_MAX_SIZE;
}

/* A bit's position, written as a count of `unit` bits. */
bool call_bit_offset(struct call *call, struct slice text, unsigned unit, uint64_t *out);

/* Turns an inclusive range whose negative ends count from `length` into positions below it.
 * False, with no reply, if that leaves nothing. */
bool range_clamp(int64_t *first, int64_t *last, int64_t length);
