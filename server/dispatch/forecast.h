/* server/dispatch/forecast.h: whether a transaction's writes will fit in memory, judged before any
 * of them runs.
 *
 * A transaction that has been let in takes its memory on credit (base/memory.h), which covers
 * ordinary growth. But a few words can ask for gigabytes, as BF.RESERVE does. Such commands have
 * CMD_FORETELLS, and are rehearsed first: the handler parses its arguments as usual, and then
 * reports through call_foretell in place of doing its work. Only the loop's thread may use it. */
#pragma once

#include "server/dispatch/registry.h"
#include "server/dispatch/transaction.h"

/* `exec` is the call that would run the transaction. Nothing is changed or replied. A no counts as
 * a refusal for memory_take_refusal. */
bool forecast_fits(const struct call *exec, struct registry *registry,
                   const struct transaction *transaction);

void forecast_note(struct call *call, size_t index, uint64_t size);

/* True if this is a rehearsal, and the handler must return without changing anything. `size` is the
 * least memory that the key at argv[index] will take afterwards, or 0 if it will be deleted. */
static inline bool call_foretell(struct call *call, size_t index, uint64_t size) {
    if (call->forecast) forecast_note(call, index, size);
    return call->forecast != NULL;
}
