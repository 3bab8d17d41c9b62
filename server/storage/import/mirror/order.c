#include "server/storage/import/mirror/order.h"

#include <strings.h>

#include "server/base/clock.h"
#include "server/dispatch/apply.h"
#include "server/values/string.h"

bool command_is_among(struct slice name, const char *names) {
    for (size_t len; *names; names += len + 1) {
        len = (size_t)(strchr(names, ' ') - names);
        bool fits = names[len - 1] == '.' ? name.len > len : name.len == len;
        if (fits && strncasecmp(name.data, names, len) == 0) return true;
    }
    return false;
}

bool order_refuse(const struct order *order, const char *why) {
    return error_set(order->cause, "%s", why);
}

struct entry *order_find(const struct order *order, unsigned db, struct slice key) {
    return keyspace_peek(order->mirror->keyspace, db, key);
}

static void delete_from(struct keyspace *keyspace, unsigned db, struct slice key) {
    struct entry *entry = keyspace_peek(keyspace, db, key);
    if (entry) keyspace_delete(keyspace, entry);
}

static void forget_notes(struct mirror *mirror, unsigned db, struct slice key) {
    skipped_forget(&mirror->skipped, db, key);
    delete_from(mirror->guessed, db, key);
}

void order_delete(const struct order *order, unsigned db, struct slice key) {
    forget_notes(order->mirror, db, key);
    delete_from(order->mirror->keyspace, db, key);
}

struct entry *order_put(const struct order *order, struct slice key, struct value value,
                        int64_t expires_ms, bool blank) {
    forget_notes(order->mirror, order->db, key);
    struct entry *entry =
        keyspace_put(order->mirror->keyspace, order->db, key, value, expires_ms, blank);
    if (!entry) order_refuse(order, NO_MEMORY);
    return entry;
}

bool order_give_up(const struct order *order, struct entry *entry, const char *type) {
    struct skipped *skipped = &order->mirror->skipped;
    if (!skipped_remember(skipped, order->db, entry_key(entry), type, entry->expires_ms))
        return order_refuse(order, NO_MEMORY);
    tally_add(&skipped->met, type);
    keyspace_delete(order->mirror->keyspace, entry);
    return true;
}

bool order_run(const struct order *order, const struct slice *argv, size_t argc) {
    struct mirror *mirror = order->mirror;
    struct reply *reply = &mirror->reply;
    reply->out.len = reply->errors = 0;
    dispatcher_apply(mirror->dispatcher, mirror->keyspace, order->db,
                     (struct request){argv, argc, 0}, reply);
    if (reply->out.failed) {
        buffer_release(&reply->out);
        return order_refuse(order, NO_MEMORY);
    }
    if (reply->errors == 0) return true;
    const char *text = reply->out.data + reply->last_error + strlen("-");
    const char *end = memchr(text, '\r', (size_t)(reply->out.data + reply->out.len - text));
    return error_set(order->cause, "it failed here: %.*s", end ? (int)(end - text) : 0, text);
}

/* Before version 7, Redis streams some times as the client gave them, counted from now. */
bool order_deadline(const struct order *order, struct slice unit, struct slice amount,
                    int64_t *out) {
    int64_t number, base_ms = command_is_among(unit, "ex px ") ? clock_unix_ms() : 0;
    if (!command_is_among(unit, "ex px exat pxat ") || !slice_to_integer(amount, &number) ||
        __builtin_mul_overflow(number, command_is_among(unit, "ex exat ") ? 1000 : 1, out) ||
        __builtin_add_overflow(*out, base_ms, out))
        return order_refuse(order, MALFORMED);
    if (*out == NO_EXPIRY) --*out;
    return true;
}

bool order_is_guessed(const struct order *order, struct slice key) {
    return keyspace_peek(order->mirror->guessed, order->db, key) != NULL;
}

bool order_note_guessed(const struct order *order, unsigned db, struct slice key) {
    struct value nothing;
    return (string_value_create(SLICE(""), &nothing) &&
            keyspace_put(order->mirror->guessed, db, key, nothing, NO_EXPIRY, false)) ||
           order_refuse(order, NO_MEMORY);
}
