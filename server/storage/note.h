/* server/storage/note.h: a few bytes of replication's own that are stored with the data.
 *
 * Storage never looks inside a note. It keeps the latest one, and counts the journal's batches that
 * have followed it, so a note that names an offset need not be written again for each batch. */
#pragma once

#include "protocol/slice.h"

enum { NOTE_LIMIT = 1536 };

struct stored_note {
    uint64_t batches, bytes; /* That follow the note. `bytes` is the sum of their lengths. */
    size_t size;             /* 0 if there is no note. */
    char data[NOTE_LIMIT];
};

/* How much of its last run a data folder is known to hold. */
enum completeness {
    /* It may lack acknowledged writes: after a power cut under a weaker `appendfsync`, after a
     * crash with the log off, or because it is new, a backup, a salvage or of version 1. */
    COMPLETE_UNKNOWN,
    /* It holds every batch that the log had made safe, because all of those were synced or the
     * kernel has not restarted since. Later batches, which replicas may have, can be missing. */
    COMPLETE_ACKNOWLEDGED,
    COMPLETE_ALL, /* The server stopped cleanly, so it holds every batch. */
};

/* The payload of a note's record, as docs/formats.md gives it. */
struct encoded_note {
    uint8_t bytes[2 * sizeof(uint64_t) + NOTE_LIMIT];
    size_t size;
};

struct encoded_note note_encode(const struct stored_note *note);
/* False if the bytes are not a note, and then *out is unchanged. */
bool note_decode(const void *payload, size_t size, struct stored_note *out);

static inline void note_count_batch(struct stored_note *note, size_t size) {
    note->batches++;
    note->bytes += size;
}
