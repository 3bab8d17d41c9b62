#include "server/storage/import/skipped.h"

#include "server/storage/import/each_key.h"
#include "server/values/string.h"
#include "server/values/types.h"

/* Past this many in a database, a name is kept only if the copy's exactness may depend on it. */
enum { MOST_KEPT_FOR_COUNTING = 1 << 20 };

#define HYPERLOGLOG_MAGIC "HYLL"
enum { HYPERLOGLOG_HEADER_SIZE = 16 };

bool value_is_hyperloglog(const struct value *value) {
    if (!value_is_string(value)) return false;
    struct slice bytes = string_value_bytes(value);
    return bytes.len >= HYPERLOGLOG_HEADER_SIZE &&
           memcmp(bytes.data, HYPERLOGLOG_MAGIC, strlen(HYPERLOGLOG_MAGIC)) == 0 &&
           (uint8_t)bytes.data[strlen(HYPERLOGLOG_MAGIC)] <= 1;
}

bool skipped_init(struct skipped *skipped, unsigned databases) {
    *skipped = (struct skipped){.names = keyspace_create(databases, NULL, value_type_by_id)};
    return skipped->names != NULL;
}

void skipped_release(struct skipped *skipped) {
    keyspace_destroy(skipped->names);
    *skipped = (struct skipped){0};
}

struct entry *skipped_find(const struct skipped *skipped, unsigned db, struct slice key) {
    if (keyspace_counts(skipped->names, db).keys == 0) return NULL;
    return keyspace_peek(skipped->names, db, key);
}

bool skipped_is(const struct skipped *skipped, unsigned db, struct slice key, const char *type) {
    const struct entry *known = skipped_find(skipped, db, key);
    return known && strcmp(skipped_type(known).text, type) == 0;
}

void skipped_forget(struct skipped *skipped, unsigned db, struct slice key) {
    struct entry *entry = skipped_find(skipped, db, key);
    if (entry) keyspace_delete(skipped->names, entry);
}

void skipped_flush(struct skipped *skipped, unsigned db) {
    keyspace_flush(skipped->names, db);
    keyspace_tidy(skipped->names, SIZE_MAX);
}

bool skipped_remember(struct skipped *skipped, unsigned db, struct slice key, const char *type,
                      int64_t expires_ms) {
    bool is_needed = expires_ms != NO_EXPIRY || strcmp(type, HYPERLOGLOG_TYPE) == 0 ||
                     strcmp(type, EXPIRING_HASH_TYPE) == 0;
    if (!is_needed && keyspace_counts(skipped->names, db).keys >= MOST_KEPT_FOR_COUNTING) {
        skipped_forget(skipped, db, key);
        return true;
    }
    struct value value;
    return string_value_create(slice_of(type), &value) &&
           keyspace_put(skipped->names, db, key, value, expires_ms, false);
}

bool skipped_notice(struct skipped *skipped, unsigned db, struct slice key, const char *type) {
    const struct entry *known = skipped_find(skipped, db, key);
    if (known && strcmp(skipped_type(known).text, type) == 0) return true;
    if (!skipped_remember(skipped, db, key, type, known ? known->expires_ms : NO_EXPIRY))
        return false;
    if (skipped_find(skipped, db, key)) tally_add(&skipped->met, type);
    return true;
}

struct type_name skipped_type(const struct entry *entry) {
    struct slice stored = entry ? string_value_bytes(&entry->value) : SLICE("unknown");
    struct type_name type;
    snprintf(type.text, sizeof type.text, "%.*s", SLICE_PRINTF(stored));
    return type;
}

struct census {
    struct tally tally;
    int64_t now_ms;
};

static bool count_name(void *context, unsigned db, struct entry *entry) {
    (void)db;
    struct census *census = context;
    if (entry->expires_ms >= census->now_ms) tally_add(&census->tally, skipped_type(entry).text);
    return true;
}

struct tally skipped_remaining(const struct skipped *skipped, int64_t now_ms) {
    struct census census = {.now_ms = now_ms};
    each_key(skipped->names, count_name, &census);
    return census.tally;
}
