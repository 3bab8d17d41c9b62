/* server/base/table.h: an intrusive hash table with byte-string keys. It grows and shrinks one
 * bucket at a time (linear hashing), so it never pauses. The caller owns the nodes. */
#pragma once

#include "protocol/slice.h"

/* The key's bytes lie `key_offset` bytes after the start of the node. */
struct table_node {
    struct table_node *next;
    uint32_t hash, key_len;
};

/* Allocates nothing while it is small. Do not copy one that is in use, except to move it. */
struct table {
    struct table_node **buckets; /* NULL while `only_bucket` serves. */
    struct table_node *only_bucket;
    size_t count, bucket_count, bucket_capacity, key_offset;
};

void table_init(struct table *table, size_t key_offset);
/* Leaves it empty and usable. Free the nodes first, by table_scan. */
void table_release(struct table *table);

/* Seeded at random for each process. */
uint32_t table_hash(struct slice key);
struct table_node *table_find(const struct table *table, struct slice key);
enum { TABLE_GUESSES = 32 };
/* For prefetching: the node that each of up to TABLE_GUESSES keys most likely has, or NULL. It
 * compares hashes only, and overlaps the keys' cache misses. */
void table_guess(const struct table *table, const struct slice *keys, size_t count,
                 const struct table_node **nodes);
/* Copies `key`, which must be new, to its place after the node. Cannot fail: without memory the
 * table only gets slower. */
void table_insert(struct table *table, struct table_node *node, struct slice key);
void table_remove(struct table *table, struct table_node *node);

static inline struct slice table_key(const struct table *table, const struct table_node *node) {
    return (struct slice){(const char *)node + table->key_offset, node->key_len};
}

/* Visits a bucket or two and returns the next cursor; start at 0 and stop when 0 comes back. A
 * node that is present throughout is visited at least once, and exactly once if nothing was
 * removed. `visit` must not change the table, but may free its node ahead of table_release. */
typedef void table_visitor(void *context, struct table_node *node);
uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit,
                    void *context);
void table_for_each(const struct table *table, table_visitor *visit, void *context);

size_t table_memory(const struct table *table);
