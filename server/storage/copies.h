/* server/storage/copies.h: what replication needs from storage: snapshots to send, and a way to
 * take a primary's data over. A replica reads the bytes that it is sent with snapshot_loader.h. */
#pragma once

#include "server/keyspace/keyspace.h"

struct storage;

/* Both calls come from the loop, never from inside the call that made the request. */
struct snapshot_request {
    struct list link;
    /* Optional. The snapshot holds exactly the batches up to this journal offset, and subscribers
     * have received all of those and no more. */
    void (*cut)(struct snapshot_request *request, uint64_t offset);
    /* The request is over. `status` is 0, or an errno if the snapshot failed, perhaps before any
     * cut. On success, storage_open_snapshot gives this very snapshot during the call. */
    void (*done)(struct snapshot_request *request, int status);
};

/* Asks for a snapshot whose cut is still to come. Requests that wait together share one. */
void storage_request_snapshot(struct storage *storage, struct snapshot_request *request);
/* Harmless once it is done. */
void storage_cancel_request(struct snapshot_request *request);
/* A descriptor for reading, unaffected by later snapshots. Close it off the loop: that may be what
 * frees the file. Returns 0 or an errno. */
int storage_open_snapshot(struct storage *storage, int *fd, uint64_t *size);

/* Replaces all keys with those of `copy`, which has no journal and the same number of databases,
 * and destroys it. Never call it from inside a command. It cannot fail.
 *
 * The folder keeps the earlier data until a snapshot of the new data replaces it in one step. That
 * starts at once and is retried until it works. Meanwhile, with the write log on,
 * journal.acknowledged stands still. A snapshot that is under way may fail with ECANCELED. */
void storage_adopt(struct storage *storage, struct keyspace *copy);
/* False from storage_adopt until that snapshot is in place. */
bool storage_adoption_is_saved(const struct storage *storage);

/* Whether the data is a complete copy from a primary: true from storage_adopt until
 * storage_forget_copy. The mark is stored with the data, so it is right after a restart too. */
bool storage_holds_copy(const struct storage *storage);
void storage_forget_copy(struct storage *storage);
