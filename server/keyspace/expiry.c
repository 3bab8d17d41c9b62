#include "server/keyspace/expiry.h"

#include "server/base/memory.h"

enum { FIRST_CAPACITY = 16 };

bool expiry_reserve(struct expiry_queue *queue) {
    if (queue->count < queue->capacity) return true;
    size_t capacity = queue->capacity ? queue->capacity * 2 : FIRST_CAPACITY;
    struct entry **entries = memory_resize(queue->entries, capacity * sizeof *entries);
    if (!entries) return false;
    queue->entries = entries;
    queue->capacity = capacity;
    return true;
}

void expiry_release(struct expiry_queue *queue) {
    memory_free(queue->entries);
    *queue = (struct expiry_queue){0};
}

static void place(struct expiry_queue *queue, size_t slot, struct entry *entry) {
    queue->entries[slot] = entry;
    entry->expiry_slot = (uint32_t)slot;
}

/* Puts `entry` where it belongs, starting from the vacant `slot`. */
static void settle(struct expiry_queue *queue, size_t slot, struct entry *entry) {
    struct entry **entries = queue->entries;
    for (; slot > 0 && entries[(slot - 1) / 2]->expires_ms > entry->expires_ms;
         slot = (slot - 1) / 2)
        place(queue, slot, entries[(slot - 1) / 2]);
    for (size_t child; (child = 2 * slot + 1) < queue->count; slot = child) {
        if (child + 1 < queue->count && entries[child + 1]->expires_ms < entries[child]->expires_ms)
            child++;
        if (entries[child]->expires_ms >= entry->expires_ms) break;
        place(queue, slot, entries[child]);
    }
    place(queue, slot, entry);
}

void expiry_set(struct expiry_queue *queue, struct entry *entry, int64_t expires_ms) {
    bool was_queued = entry->expires_ms != NO_EXPIRY;
    entry->expires_ms = expires_ms;
    if (expires_ms != NO_EXPIRY) {
        settle(queue, was_queued ? entry->expiry_slot : queue->count++, entry);
    } else if (was_queued) {
        struct entry *last = queue->entries[--queue->count];
        if (last != entry) settle(queue, entry->expiry_slot, last);
    }
}
