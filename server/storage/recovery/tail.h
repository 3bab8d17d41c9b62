/* server/storage/recovery/tail.h: decides why a write log stops making sense.
 *
 * A log is written over zeros, and a power cut lets any of its unsynced sectors land and not the
 * others. So sound records may follow a hole, and that alone proves no damage. Two facts decide:
 *
 *   - An interrupted write leaves zeros or the end of the file, and never a changed bit.
 *   - A mark that lies anywhere later and says that these bytes were synced proves damage.
 *
 * The calls block, change nothing, and return 0 or an errno. */
#pragma once

#include "persistence/record.h"

/* A write can stop at any byte. Fewer zeros than these after that byte prove nothing. */
enum { TORN_ZEROS = 8 };

enum tail {
    TAIL_TORN,      /* Nothing sound follows. */
    TAIL_SCATTERED, /* Records follow, but a power cut explains the hole before them. */
    TAIL_DAMAGED,
};

/* The size of a file without the zeros at its end. */
int tail_used_size(struct disk *disk, int file, uint64_t size, uint64_t *used);

/* After record_read has refused a record with `status`. A log of version 1 has no marks and was
 * never written over zeros, so without `has_marks` any later record proves damage. The reader is
 * used up. */
int tail_judge(struct record_reader *reader, enum record_status status, bool has_marks,
               enum tail *out);
