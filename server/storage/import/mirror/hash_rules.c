/* The commands for hashes. A hash is copied until one of its fields gets an expiry. From then on it
 * is skipped, as it would be in a snapshot. */
#include "server/storage/import/mirror/order.h"
#include "server/values/hash.h"

#define HSETEX_FLAGS "keepttl fnx fxx nx xx "

static bool is_skipped(const struct order *order) {
    struct skipped *skipped = &order->mirror->skipped;
    if (!skipped_is(skipped, order->db, order->argv[1], EXPIRING_HASH_TYPE)) return false;
    skipped->commands++;
    return true;
}

/* *out is NULL if the key is missing. */
static bool find_hash(const struct order *order, struct entry **out) {
    *out = order_find(order, order->db, order->argv[1]);
    return !*out || (*out)->value.type == &hash_type ||
           order_refuse(order, "the key holds another type here");
}

static bool store_fields(const struct order *order, const struct slice *pairs, size_t count) {
    struct entry *entry;
    if (is_skipped(order)) return true;
    if (!find_hash(order, &entry)) return false;
    if (entry)
        return hash_value_set(order->mirror->keyspace, entry, pairs, count) ||
               order_refuse(order, NO_MEMORY);
    struct value value;
    if (!hash_value_create(&value)) return order_refuse(order, NO_MEMORY);
    for (size_t i = 0; i < count; i++) {
        if (hash_value_fill(value.hash, pairs[2 * i], pairs[2 * i + 1])) continue;
        hash_type.release(&value);
        return order_refuse(order, NO_MEMORY);
    }
    return order_put(order, order->argv[1], value, NO_EXPIRY, false) != NULL;
}

static bool set_fields(const struct order *order) {
    return store_fields(order, order->argv + 2, (order->argc - 2) / 2);
}

static bool increment_field(const struct order *order) {
    struct entry *entry;
    if (!find_hash(order, &entry)) return false;
    struct slice field = order->argv[2], content;
    if (!entry || !hash_value_get(entry->value.hash, field, &content)) content = SLICE("0");
    int64_t number, step;
    if (!slice_to_integer(content, &number) || !slice_to_integer(order->argv[3], &step) ||
        __builtin_add_overflow(number, step, &number))
        return order_refuse(order, "the field cannot be incremented here");
    char digits[INTEGER_TEXT_SIZE];
    return store_fields(order, (struct slice[]){field, slice_from_integer(digits, number)}, 1);
}

static bool delete_fields_from(const struct order *order, size_t first) {
    struct entry *entry;
    if (is_skipped(order)) return true;
    if (!find_hash(order, &entry)) return false;
    if (entry)
        hash_value_remove(order->mirror->keyspace, entry, order->argv + first, order->argc - first);
    return true;
}

static bool delete_fields(const struct order *order) {
    return delete_fields_from(order, 2);
}

/* HGETDEL key FIELDS count field... */
static bool delete_counted_fields(const struct order *order) {
    return delete_fields_from(order, 4);
}

static bool expire_fields(const struct order *order) {
    struct skipped *skipped = &order->mirror->skipped;
    struct entry *entry;
    if (!find_hash(order, &entry)) return false;
    skipped->commands++;
    if (entry) return order_give_up(order, entry, EXPIRING_HASH_TYPE);
    return skipped_notice(skipped, order->db, order->argv[1], EXPIRING_HASH_TYPE) ||
           order_refuse(order, NO_MEMORY);
}

/* HSETEX key options FIELDS count field value... It is how HINCRBYFLOAT arrives, too. Any option
 * but the flags gives the fields an expiry. */
static bool set_fields_with_options(const struct order *order) {
    size_t at = 2;
    while (at < order->argc && command_is_among(order->argv[at], HSETEX_FLAGS)) at++;
    int64_t count;
    if (at + 2 >= order->argc || !slice_is(order->argv[at], "fields") ||
        !slice_to_integer(order->argv[at + 1], &count) || count == 0 ||
        (uint64_t)count > (order->argc - at - 2) / 2)
        return expire_fields(order);
    for (size_t i = at + 2 + 2 * (size_t)count; i < order->argc; i++)
        if (!command_is_among(order->argv[i], HSETEX_FLAGS)) return expire_fields(order);
    return store_fields(order, order->argv + at + 2, (size_t)count);
}

const struct rule hash_rules[] = {
    {"hset hmset hsetnx ", 4, set_fields},
    {"hincrby ", 4, increment_field},
    {"hdel ", 3, delete_fields},
    {"hgetdel ", 5, delete_counted_fields},
    {"hsetex ", 2, set_fields_with_options},
    {"hpexpireat hexpireat hpexpire hexpire hpersist ", 2, expire_fields},
    {0},
};
