/* server/values/hash.h: hashes. Fields keep the order in which they were first set. A
 * stored hash is never empty. Slices that come out are borrowed until the hash changes. */
#pragma once

#include "server/values/types.h"

/* An empty hash, to fill and then pass to keyspace_put. False without memory. */
bool hash_value_create(struct value *out);
/* For a hash that is not stored yet. Replaces a field of the same name. False without memory. */
bool hash_value_fill(struct hash *hash, struct slice field, struct slice content);

size_t hash_value_count(const struct hash *hash);
/* False if there is no such field. */
bool hash_value_get(const struct hash *hash, struct slice field, struct slice *content);

typedef void field_visitor(void *context, struct slice field, struct slice content);
void hash_value_for_each(const struct hash *hash, field_visitor *visit, void *context);
/* As table_scan, except that a small hash is visited whole and in order. */
uint64_t hash_value_scan(const struct hash *hash, uint64_t cursor, field_visitor *visit,
                         void *context);
/* Visits `count` different fields, which it must have, chosen by *seed, and moves the seed on. */
void hash_value_draw(const struct hash *hash, size_t count, uint64_t *seed, field_visitor *visit,
                     void *context);

/* Sets `count` fields of a stored hash, from names and contents that alternate in `pairs`.
 * False (no memory) changes nothing. */
bool hash_value_set(struct keyspace *keyspace, struct entry *entry, const struct slice *pairs,
                    size_t count);
/* Returns how many of the fields there were. Removing the last deletes the key, and `entry`. */
size_t hash_value_remove(struct keyspace *keyspace, struct entry *entry, const struct slice *fields,
                         size_t count);
