#include "server/base/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "filters/support/prefetch.h"
#include "server/base/memory.h"
#include "server/base/random.h"

/* With n buckets, let `round` be the largest power of two that is at most n. The first n - round
 * buckets have been split, and are told from their twins `round` further on by one
 * more hash bit. */

enum { FIRST_CAPACITY = 4 };

static uint64_t process_seed;

__attribute__((constructor)) static void choose_seed(void) {
    process_seed = random_u64();
}

uint32_t table_hash(struct slice key) {
    return (uint32_t)XXH3_64bits_withSeed(key.data, key.len, process_seed);
}

static size_t round_size(size_t bucket_count) {
    return (size_t)1 << (63 - __builtin_clzll(bucket_count));
}

static struct table_node **bucket_at(const struct table *table, size_t index) {
    return table->buckets ? &table->buckets[index] : (struct table_node **)&table->only_bucket;
}

static struct table_node **bucket_for(const struct table *table, uint32_t hash) {
    size_t round = round_size(table->bucket_count), index = hash & (2 * round - 1);
    return bucket_at(table, index < table->bucket_count ? index : index - round);
}

void table_init(struct table *table, size_t key_offset) {
    *table = (struct table){.bucket_count = 1, .key_offset = key_offset};
}

size_t table_memory(const struct table *table) {
    return table->bucket_capacity * sizeof *table->buckets;
}

void table_release(struct table *table) {
    struct filter_mem *mem = memory_for_work();
    mem->release(mem, table->buckets, table_memory(table));
    table_init(table, table->key_offset);
}

/* Large arrays are remapped, not copied. */
static bool set_capacity(struct table *table, size_t capacity) {
    struct filter_mem *mem = memory_for_work();
    size_t size = capacity * sizeof *table->buckets;
    struct table_node **buckets = table->buckets
                                      ? mem->resize(mem, table->buckets, table_memory(table), size)
                                      : mem->allocate(mem, size);
    if (!buckets) return false;
    if (!table->buckets) buckets[0] = table->only_bucket;
    table->buckets = buckets;
    table->bucket_capacity = capacity;
    return true;
}

static void push(struct table_node **bucket, struct table_node *node) {
    node->next = *bucket;
    *bucket = node;
}

/* Empties a bucket into wherever its nodes belong with the new bucket count. */
static void rehome(struct table *table, size_t index) {
    struct table_node *node = table->buckets[index];
    table->buckets[index] = NULL;
    for (struct table_node *next; node; node = next) {
        next = node->next;
        push(bucket_for(table, node->hash), node);
    }
}

static void split_bucket(struct table *table) {
    if (table->bucket_count >= table->bucket_capacity &&
        !set_capacity(table, table->buckets ? table->bucket_capacity * 2 : FIRST_CAPACITY))
        return;
    size_t index = table->bucket_count - round_size(table->bucket_count);
    table->bucket_count++;
    rehome(table, index);
}

static void merge_bucket(struct table *table) {
    rehome(table, --table->bucket_count);
    if (table->bucket_capacity > FIRST_CAPACITY && table->bucket_count < table->bucket_capacity / 4)
        set_capacity(table, table->bucket_capacity / 2);
}

struct table_node *table_find(const struct table *table, struct slice key) {
    uint32_t hash = table_hash(key);
    struct table_node *node = *bucket_for(table, hash);
    while (node && !(node->hash == hash && slice_equals(table_key(table, node), key)))
        node = node->next;
    return node;
}

static const struct table_node *fetched(const struct table *table, const struct table_node *node) {
    if (!node) return NULL;
    prefetch_line(node);
    prefetch_line((const char *)node + table->key_offset);
    return node;
}

void table_guess(const struct table *table, const struct slice *keys, size_t count,
                 const struct table_node **nodes) {
    uint32_t hashes[TABLE_GUESSES];
    for (size_t i = 0; i < count; i++)
        prefetch_line(bucket_for(table, hashes[i] = table_hash(keys[i])));
    for (size_t i = 0; i < count; i++) nodes[i] = fetched(table, *bucket_for(table, hashes[i]));
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < count; i++) {
            if (!nodes[i] || nodes[i]->hash == hashes[i]) continue;
            nodes[i] = fetched(table, nodes[i]->next);
            moved = true;
        }
    }
}

void table_insert(struct table *table, struct table_node *node, struct slice key) {
    if (key.len > 0) memmove((char *)node + table->key_offset, key.data, key.len);
    node->key_len = (uint32_t)key.len;
    node->hash = table_hash(key);
    push(bucket_for(table, node->hash), node);
    if (++table->count > table->bucket_count) split_bucket(table);
}

void table_remove(struct table *table, struct table_node *node) {
    struct table_node **link = bucket_for(table, node->hash);
    while (*link != node) link = &(*link)->next;
    *link = node->next;
    table->count--;
    while (table->bucket_count > 4 * table->count + 1) merge_bucket(table);
}

static void visit_bucket(const struct table *table, size_t index, table_visitor *visit,
                         void *context) {
    for (struct table_node *node = *bucket_at(table, index), *next; node; node = next) {
        next = node->next;
        visit(context, node);
    }
}

/* The cursor counts with its highest bit changing fastest. Buckets split and merge by that bit, so
 * what has been visited stays behind the cursor at any size. */
uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit,
                    void *context) {
    size_t round = round_size(table->bucket_count), index = cursor & (round - 1);
    visit_bucket(table, index, visit, context);
    if (index + round < table->bucket_count) visit_bucket(table, index + round, visit, context);
    size_t bit = round >> 1;
    for (; index & bit; bit >>= 1) index ^= bit;
    return index | bit;
}

void table_for_each(const struct table *table, table_visitor *visit, void *context) {
    for (size_t i = 0; i < table->bucket_count; i++) visit_bucket(table, i, visit, context);
}
