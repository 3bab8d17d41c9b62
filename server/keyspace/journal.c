#include "server/keyspace/journal.h"

#include "server/base/memory.h"

enum { KEPT_CAPACITY = 4 << 20 };

void journal_init(struct journal *journal) {
    *journal = (struct journal){.batch = EMPTY_BUFFER, .replicated = UINT64_MAX};
    list_init(&journal->subscribers);
}

void journal_release(struct journal *journal) {
    buffer_release(&journal->batch);
}

static void acknowledge(struct journal *journal) {
    uint64_t safe = journal->logged < journal->replicated ? journal->logged : journal->replicated;
    if (safe > journal->acknowledged) journal->acknowledged = safe;
}

void journal_set_logged(struct journal *journal, uint64_t offset) {
    journal->logged = offset;
    acknowledge(journal);
    if (journal->is_flushing) return;
    LIST_FOR_EACH(link, &journal->subscribers) {
        struct journal_subscriber *subscriber = CONTAINER_OF(link, struct journal_subscriber, link);
        if (subscriber->logged) subscriber->logged(subscriber);
    }
}

void journal_set_replicated(struct journal *journal, uint64_t offset) {
    journal->replicated = offset;
    acknowledge(journal);
}

void journal_flush(struct journal *journal) {
    if (journal_offset(journal) == journal->flushed) return;
    bool gap = journal->batch.failed;
    struct slice batch = gap ? SLICE("") : buffer_slice(&journal->batch);
    journal->flushed = journal_offset(journal);
    journal->batch.len = 0;
    journal->batch.failed = false;
    journal->is_flushing = true;
    LIST_FOR_EACH(link, &journal->subscribers) {
        struct journal_subscriber *subscriber = CONTAINER_OF(link, struct journal_subscriber, link);
        subscriber->receive(subscriber, batch, gap);
    }
    journal->is_flushing = false;
    if (journal->batch.capacity > KEPT_CAPACITY) buffer_release(&journal->batch);
}
