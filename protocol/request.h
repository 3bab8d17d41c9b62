/* protocol/request.h: the RESP request parser. Bytes in, borrowed arguments out. */
#pragma once

#include "protocol/buffer.h"

struct request {
    const struct slice *argv;
    size_t argc; /* 0 for an empty line or array, which gets no reply. */
    size_t size; /* Bytes of input. */
};

struct request_limits {
    size_t arguments, argument_size;
};

enum { REQUEST_INLINE_LIMIT = 64 * 1024, REQUEST_BATCH_SIZE = 128 };

/* How far an incomplete request has been checked, so that no byte is looked at again and again.
 * Starts zeroed. */
struct request_progress {
    size_t checked, arguments_left;
};

/* Parsed requests. They point into the input and the batch, until its next use. One batch can
 * serve any number of connections. Start it zeroed, with `resize` set in both buffers. */
struct request_batch {
    struct request requests[REQUEST_BATCH_SIZE];
    size_t count;
    const char *error;   /* Why what follows these requests can never parse, or NULL. */
    char error_text[24]; /* Holds it, if it is no literal. */
    struct buffer arguments, unquoted;
};

/* Parses up to `most` complete requests from the start of `input`. Pass the same `progress` with
 * each call, and start `input` at the first request that has not been dealt with. */
void request_parse(struct request_batch *batch, struct request_progress *progress,
                   struct slice input, const struct request_limits *limits, size_t most);
void request_batch_release(struct request_batch *batch);

enum word_status { WORD_FOUND, WORD_NONE, WORD_BAD_QUOTES };

/* Takes the next word off *line, with the quoting that inline commands and settings files share.
 * The word is written to `out`, which has room for line->len bytes. */
enum word_status word_next(struct slice *line, char *out, struct slice *word);
