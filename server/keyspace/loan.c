#include "server/keyspace/loan.h"

#include "server/base/memory.h"
#include "server/keyspace/internal.h"

/* A value that is in one loan or more. While `entry` holds it, it is in keyspace.lent. */
struct lent {
    struct table_node node;
    struct entry *entry; /* The table's key. NULL once the loans are out of date. */
    struct value orphan; /* Its type is NULL unless the key has gone and left the value here. */
    size_t loans;
};

struct loan {
    struct list link;
    struct keyspace *keyspace;
    loan_recall *recall;
    void *borrower;
    size_t count;
    struct lent **lent;
    struct value values[];
};

void loans_init(struct keyspace *keyspace) {
    table_init(&keyspace->lent, offsetof(struct lent, entry));
    list_init(&keyspace->loans);
}

static struct lent *find_lent(const struct keyspace *keyspace, const struct entry *entry) {
    return (struct lent *)table_find(&keyspace->lent, (struct slice){(char *)&entry, sizeof entry});
}

static void detach(struct keyspace *keyspace, struct lent *lent) {
    table_remove(&keyspace->lent, &lent->node);
    lent->entry->is_lent = false;
    lent->entry = NULL;
}

struct loan *loan_begin(struct keyspace *keyspace, size_t most, loan_recall *recall,
                        void *borrower) {
    struct loan *loan =
        memory_allocate(sizeof *loan + most * (sizeof *loan->values + sizeof *loan->lent));
    if (!loan) return NULL;
    *loan = (struct loan){.keyspace = keyspace,
                          .recall = recall,
                          .borrower = borrower,
                          .lent = (struct lent **)(void *)(loan->values + most)};
    list_append(&keyspace->loans, &loan->link);
    return loan;
}

bool loan_add(struct loan *loan, struct entry *entry) {
    if (entry) {
        struct lent *lent = find_lent(loan->keyspace, entry);
        if (!lent) {
            if (!(lent = memory_allocate(sizeof *lent))) return false;
            table_insert(&loan->keyspace->lent, &lent->node,
                         (struct slice){(char *)&entry, sizeof entry});
        }
        lent->loans++;
        entry->is_lent = true;
        loan->lent[loan->count] = lent;
        loan->values[loan->count] = entry->value;
    }
    loan->count++;
    return true;
}

const struct value *loan_values(const struct loan *loan) {
    return loan->values;
}

bool loan_holds(const struct loan *loan, size_t index, const struct entry *entry) {
    const struct lent *lent = loan->lent[index];
    return entry ? lent && lent->entry == entry : !lent;
}

void loan_end(struct loan *loan) {
    if (!loan) return;
    for (size_t i = 0; i < loan->count; i++) {
        struct lent *lent = loan->lent[i];
        if (!lent || --lent->loans > 0) continue;
        if (lent->entry) detach(loan->keyspace, lent);
        if (lent->orphan.type) lent->orphan.type->release(&lent->orphan);
        memory_free(lent);
    }
    list_remove(&loan->link);
    memory_free(loan);
}

void loans_revoke(struct keyspace *keyspace, const struct entry *entry) {
    LIST_FOR_EACH(link, &keyspace->loans) {
        struct loan *loan = CONTAINER_OF(link, struct loan, link);
        for (size_t i = 0; loan->recall && i < loan->count; i++) {
            if (!loan_holds(loan, i, entry)) continue;
            loan->recall(loan->borrower);
            loan->recall = NULL;
        }
    }
    detach(keyspace, find_lent(keyspace, entry));
}

void entry_drop_value(struct keyspace *keyspace, struct entry *entry) {
    struct value *value = &entry->value;
    if (!entry->is_lent) {
        if (value->type) value->type->release(value);
        return;
    }
    struct lent *lent = find_lent(keyspace, entry);
    if (value->type->displaced) value->type->displaced(value);
    lent->orphan = *value;
    detach(keyspace, lent);
}

void entry_free(struct keyspace *keyspace, struct entry *entry) {
    struct filter_mem *mem = memory_for_data();
    entry_drop_value(keyspace, entry);
    mem->release(mem, entry, entry_size(entry->node.key_len));
}
