/* server/keyspace/loan.h: lending stored values to another thread, which only reads them.
 *
 * The invariant is that a lent value neither changes nor goes while that thread runs. The keyspace
 * keeps it whatever its callers do:
 *
 *   - If the key is deleted, replaced, expired or flushed, that happens at once, but the value is
 *     released only when its last loan ends.
 *   - If the value is to change in place or be renamed, the keyspace first recalls its loans, which
 *     blocks until their threads are done. That is a pause, so callers that can wait look at
 *     entry.is_lent first.
 *
 * Either way the loan is out of date from then on, which loan_holds tells. Commands that only
 * read a value may go on, so they must write nothing that a borrower reads.
 *
 * All these calls belong to the loop's thread. Loans end before their keyspace is destroyed. */
#pragma once

#include "server/keyspace/keyspace.h"

struct loan;

/* Returns once the borrower has stopped reading, for good. It must not touch the keyspace. */
typedef void loan_recall(void *borrower);

/* Room for `most` values. `recall` is NULL if no other thread will read them.
 * NULL without memory. */
struct loan *loan_begin(struct keyspace *keyspace, size_t most, loan_recall *recall,
                        void *borrower);
/* `entry` may be NULL, which adds a value whose type is NULL. False without memory. */
bool loan_add(struct loan *loan, struct entry *entry);
/* In the order in which they were added. Any thread may read them until the loan is recalled. */
const struct value *loan_values(const struct loan *loan);
/* Whether `entry`, which may be NULL, is the one that was added at `index`, with the same value. */
bool loan_holds(const struct loan *loan, size_t index, const struct entry *entry);
/* The borrower must have stopped reading. Accepts NULL. */
void loan_end(struct loan *loan);
