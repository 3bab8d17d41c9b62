/* server/storage/copies.h: what replication needs from storage: snapshots to send, and a way to
 * take a primary's data over. A replica reads the bytes that it is sent with snapshot/loader.h. */
#pragma once

#include "server/keyspace/keyspace.h"
#include "server/storage/note.h"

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
/* Empties the keyspace without journalling that, to make room for a copy. The folder keeps the
 * earlier data: until storage_adopt nothing is logged, and requests for a snapshot fail with EBUSY.
 * Never call it from inside a command. */
void storage_vacate(struct storage *storage);
/* False from storage_adopt until that snapshot is in place. */
bool storage_adoption_is_saved(const struct storage *storage);

/* Whether the data is a complete copy from a primary: true from storage_adopt until
 * storage_forget_copy. The mark is stored with the data, so it is right after a restart too. */
bool storage_holds_copy(const struct storage *storage);
void storage_forget_copy(struct storage *storage);

/* Replaces the note with a copy of these bytes, at most NOTE_LIMIT of them. It stands after the
 * batches flushed so far, and is as safe as they are once journal.logged reaches the journal_offset
 * that follows the call, which moves it by one if no effects wait. Safe inside a command and
 * from a journal subscriber. storage_adopt and a gap in the journal remove the note; one that is
 * set straight after storage_adopt is saved in the same step as the new data. */
void storage_set_note(struct storage *storage, struct slice note);
/* The latest note, with its counts as of now. After start-up it is the one that was loaded. */
const struct stored_note *storage_note(const struct storage *storage);
/* What start-up could prove of the data that it loaded. */
enum completeness storage_completeness(const struct storage *storage);

/* Whether the disk is so far behind that clients' writes are being made to wait. Whoever else
 * changes the keyspace in bulk should pause too, because what waits for the disk takes memory. */
bool storage_is_behind(const struct storage *storage);
