/* server/replication/wire.h: what a primary sends to a replica, and how to read it.
 *
 * The handshake is Redis's, with `REPLCONF bloomery VERSION` added, which Redis refuses. PSYNC is
 * answered with "+CONTINUE id", or with "+FULLRESYNC id offset", "$size" and a snapshot file; bare
 * newlines before either line keep the link alive. Then come the records of persistence/record.h,
 * whose checksums tie each one to its offset in the stream. */
#pragma once

#include "protocol/slice.h"

/* The status with which a Bloomery primary accepts the version. */
#define WIRE_GREETING "BLOOMERY"

enum { WIRE_VERSION = 1, STREAM_SALT = 0, HISTORY_ID_DIGITS = 40, WIRE_MARK_SIZE = 40 };

enum stream_record {
    STREAM_BATCH = 1, /* One batch of the journal. */
    STREAM_PING = 2,  /* Takes up no offsets, so an idle replica is never ahead of its sibling. */
};

struct history_id {
    char text[HISTORY_ID_DIGITS + 1];
};

/* The readers below trust nothing. They take what they have dealt with off the front of *input,
 * and their results point into it. */
enum wire_status { WIRE_DONE, WIRE_INCOMPLETE, WIRE_BAD };

enum { WIRE_MOST_ELEMENTS = 64 };

struct wire_reply {
    char kind;         /* '+', '-', or '*' for an array of strings. */
    struct slice text; /* Of the first two. */
    struct slice elements[WIRE_MOST_ELEMENTS];
    size_t count;
};

enum wire_status wire_read_reply(struct slice *input, struct wire_reply *out);

struct wire_sync {
    bool full;
    struct history_id id;
    uint64_t offset; /* With `full`. */
};

/* From the text of PSYNC's answer. */
bool wire_parse_sync(struct slice text, struct wire_sync *out);

/* A snapshot on its way: of a known size, or up to a mark, as Redis may send it. Start it zeroed.
 */
struct wire_transfer {
    bool started, marked;
    uint64_t left;
    char mark[WIRE_MARK_SIZE];
};

/* *bytes is the next part of the snapshot, perhaps empty. WIRE_DONE: it was the last. */
enum wire_status wire_read_transfer(struct wire_transfer *transfer, struct slice *input,
                                    struct slice *bytes);

enum { WIRE_HOST_SIZE = 256 };

/* Whether it can stand in INFO as a host name or an address. */
bool wire_is_host(struct slice text);
