/* server/storage/format.h: the records of snapshots and logs. docs/formats.md describes them. */
#pragma once

enum record_type {
    /* In a snapshot. */
    RECORD_TYPE_ITEMS = 1,
    RECORD_TYPE_FINISH = 2,
    /* In a log. */
    RECORD_TYPE_BATCH = 3,
    RECORD_TYPE_ANCHOR = 4,   /* The files before this one are on the disk, and lead to it. */
    RECORD_TYPE_NEXT_LOG = 5, /* The last record; it names the log that follows. */
    RECORD_TYPE_PROMOTED = 6, /* From here on the data is no longer a primary's copy. */
    /* Since version 2. */
    RECORD_TYPE_MARK = 7,  /* In a log: how much of it had been synced. */
    RECORD_TYPE_TERMS = 8, /* In a log: see log/terms.h. */
    RECORD_TYPE_NOTE = 9,  /* In either: see note.h. */
    LAST_RECORD_TYPE = RECORD_TYPE_NOTE,
};

enum snapshot_item {
    ITEM_WHOLE = 1, /* A key with all of its value. */
    ITEM_OPEN = 2,  /* A key and its value's header; pieces follow, among other items. */
    ITEM_PIECE = 3,
    ITEM_CLOSE = 4,
    ITEM_EXPIRES = 0x80, /* Added to the first two. */
};

enum { SNAPSHOT_SALT = 0 };
