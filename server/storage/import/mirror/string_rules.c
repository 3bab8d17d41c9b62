/* The commands for strings and bitmaps. */
#include "server/storage/import/mirror/order.h"
#include "server/values/string.h"

/* Of the skipped types, only a HyperLogLog would not have made a string command fail. A name of any
 * other type has outlasted its key. */
static bool check_not_skipped(const struct order *order, struct slice key) {
    struct skipped *skipped = &order->mirror->skipped;
    if (skipped_is(skipped, order->db, key, HYPERLOGLOG_TYPE))
        return order_refuse(order, "it uses the bytes of a HyperLogLog, which was skipped");
    skipped_forget(skipped, order->db, key);
    return true;
}

static bool change_string(const struct order *order) {
    return check_not_skipped(order, order->argv[1]) && order_run(order, order->argv, order->argc);
}

/* BITOP operation destination key... */
static bool combine_bits(const struct order *order) {
    for (size_t i = 3; i < order->argc; i++)
        if (!check_not_skipped(order, order->argv[i])) return false;
    skipped_forget(&order->mirror->skipped, order->db, order->argv[2]);
    return order_run(order, order->argv, order->argc);
}

/* What the options of a SET or an MSETEX say about expiry. */
struct lifetime {
    bool keep;
    int64_t expires_ms;
};

static bool read_lifetime(const struct order *order, size_t index, struct lifetime *out) {
    *out = (struct lifetime){.expires_ms = NO_EXPIRY};
    for (; index < order->argc; index++) {
        struct slice option = order->argv[index];
        out->keep |= slice_is(option, "keepttl");
        if (command_is_among(option, "keepttl nx xx get ")) continue;
        if (++index == order->argc) return order_refuse(order, MALFORMED);
        if (!command_is_among(option, "ifeq ifne ifdeq ifdne ") &&
            !order_deadline(order, option, order->argv[index], &out->expires_ms))
            return false;
    }
    return true;
}

static bool store_string(const struct order *order, struct slice key, struct slice bytes,
                         struct lifetime lifetime) {
    const struct entry *skipped = skipped_find(&order->mirror->skipped, order->db, key);
    /* The skipped key may have lost its last element, and with it the expiry. */
    if (lifetime.keep && skipped && skipped->expires_ms != NO_EXPIRY)
        return order_refuse(order, "it may keep the expiry of a key that was skipped");
    const struct entry *old = lifetime.keep ? order_find(order, order->db, key) : NULL;
    struct value value;
    if (!string_value_create(bytes, &value)) return order_refuse(order, NO_MEMORY);
    /* When Redis rewrites its file as commands, it writes each bitmap as a SET. */
    if (order->mirror->reads_file) string_value_cast(&value, STRING_UNKNOWN);
    return order_put(order, key, value, old ? old->expires_ms : lifetime.expires_ms, false) != NULL;
}

static bool store_strings(const struct order *order, size_t first, size_t end,
                          struct lifetime lifetime) {
    for (size_t i = first; i + 1 < end; i += 2)
        if (!store_string(order, order->argv[i], order->argv[i + 1], lifetime)) return false;
    return true;
}

static bool set_string(const struct order *order) {
    struct lifetime lifetime;
    return read_lifetime(order, 3, &lifetime) && store_strings(order, 1, 3, lifetime);
}

static bool set_lasting_strings(const struct order *order) {
    return store_strings(order, 1, order->argc, (struct lifetime){.expires_ms = NO_EXPIRY});
}

/* SETEX key seconds value, or PSETEX. */
static bool set_expiring_string(const struct order *order) {
    struct slice unit = slice_is(order->argv[0], "setex") ? SLICE("ex") : SLICE("px");
    struct lifetime lifetime = {0};
    return order_deadline(order, unit, order->argv[2], &lifetime.expires_ms) &&
           store_string(order, order->argv[1], order->argv[3], lifetime);
}

/* MSETEX count key value... options */
static bool set_counted_strings(const struct order *order) {
    int64_t count;
    if (!slice_to_integer(order->argv[1], &count) || (uint64_t)count > (order->argc - 2) / 2)
        return order_refuse(order, MALFORMED);
    size_t end = 2 + 2 * (size_t)count;
    struct lifetime lifetime;
    return read_lifetime(order, end, &lifetime) && store_strings(order, 2, end, lifetime);
}

const struct rule string_rules[] = {
    {"setbit bitfield incr decr incrby decrby append setrange ", 2, change_string},
    {"set ", 3, set_string},
    {"mset msetnx setnx getset ", 3, set_lasting_strings},
    {"setex psetex ", 4, set_expiring_string},
    {"msetex ", 4, set_counted_strings},
    {"bitop ", 4, combine_bits},
    {0},
};
