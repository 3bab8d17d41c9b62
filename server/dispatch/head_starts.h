/* server/dispatch/head_starts.h: applying a primary's batches without holding up the replica.
 *
 * A primary announces a recipe (keyspace/recipe.h) when it starts to compute a large value. The
 * replica then starts on it too, on a thread, and goes on applying other batches meanwhile. Both
 * finish at about the same time, so the batch that stores the value has little to wait for.
 *
 * This only saves time. A head start is used if its sources are still as it borrowed them, and
 * otherwise the value is computed when its effect is applied. */
#pragma once

#include "server/base/jobs.h"
#include "server/dispatch/dispatcher.h"

/* Whether the batch needs a value that a thread is still making, or would change one that a thread
 * is reading. If so, `resume` is started when it is worth asking again. */
bool head_starts_delay(struct dispatcher *dispatcher, struct slice batch, struct job *resume);
/* As keyspace_replay. */
enum value_status head_starts_replay(struct dispatcher *dispatcher, struct slice batch);
/* Call it when the stream ends. It drops the head starts and forgets `resume`. */
void head_starts_drop(struct dispatcher *dispatcher);
