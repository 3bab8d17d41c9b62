#include "server/commands/strings/access.h"

#include "server/dispatch/long_calls.h"

bool call_find_string(struct call *call, size_t index, struct entry **out) {
    *out = call_find(call, index);
    if (!*out || value_is_string(&(*out)->value)) return true;
    call_fail_type(call);
    return false;
}

bool call_check_bits_known(struct call *call, const struct entry *entry) {
    if (!entry || entry->value.type != &string_types[STRING_INCOMPLETE]) return true;
    reply_error(call->reply, "INCOMPLETE the bitmap was salvaged and may lack bits; refill it, "
                             "then run BITMAP.ACCEPT");
    return false;
}

bool call_read_string(struct call *call, size_t index, struct slice *out) {
    struct entry *entry;
    if (!call_find_string(call, index, &entry)) return false;
    *out = entry ? string_value_bytes(&entry->value) : SLICE("");
    return true;
}

void call_reply_string(struct call *call, const struct entry *entry) {
    if (!call_check_bits_known(call, entry)) return;
    if (entry && value_is_string(&entry->value))
        reply_bulk(call->reply, string_value_bytes(&entry->value));
    else
        reply_null(call->reply);
}

struct span {
    size_t offset, size;
};

static void read_span(const struct value *value, const void *options, struct reply *reply) {
    const struct span *span = options;
    reply_bulk(reply, (struct slice){string_value_bytes(value).data + span->offset, span->size});
}

bool call_answer_bytes(struct call *call, struct entry *entry, size_t offset, size_t size) {
    struct span span = {offset, size};
    if (size >= LONG_WORK) return call_read_value(call, entry, size, read_span, &span, sizeof span);
    read_span(&entry->value, &span, call->reply);
    return true;
}

bool call_store_string(struct call *call, struct slice bytes, int64_t expires_ms) {
    struct value value;
    if (string_value_create(bytes, &value) &&
        keyspace_put(call->keyspace, call->session->db, call->argv[1], value, expires_ms, false))
        return true;
    call_fail_memory(call);
    return false;
}

struct entry *call_extend_string(struct call *call, struct entry *entry, size_t size) {
    struct value zeros;
    if (entry) {
        if (!string_value_write(call->keyspace, entry, size, SLICE(""))) entry = NULL;
    } else if (string_value_create_zeroed(size, &zeros)) {
        entry =
            keyspace_put(call->keyspace, call->session->db, call->argv[1], zeros, NO_EXPIRY, true);
    }
    if (!entry) call_fail_memory(call);
    return entry;
}

bool call_bit_offset(struct call *call, struct slice text, unsigned unit, uint64_t *out) {
    int64_t count;
    if (slice_to_integer(text, &count) && count >= 0 && !__builtin_mul_overflow(count, unit, out) &&
        *out / 8 < call_string_limit(call))
        return true;
    reply_error(call->reply, "ERR bit offset is not an integer or out of range");
    return false;
}

static int64_t position_of(int64_t index, int64_t length) {
    if (index >= 0) return index;
    return index < -length ? 0 : length + index;
}

bool range_clamp(int64_t *first, int64_t *last, int64_t length) {
    *first = position_of(*first, length);
    *last = position_of(*last, length);
    if (*last >= length) *last = length - 1;
    return *first <= *last;
}
