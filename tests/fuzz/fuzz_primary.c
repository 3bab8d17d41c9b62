/* What a primary answers, up to the end of its snapshot. However the bytes are cut up, they must
 * mean the same. The snapshot and the stream's batches have fuzzers of their own. */
#undef NDEBUG
#include <assert.h>

#include "persistence/record.h"
#include "server/base/memory.h"
#include "server/replication/charter.h"
#include "server/replication/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct reading {
    struct buffer meaning; /* Everything that was decoded. */
    bool in_transfer;
    struct wire_transfer transfer;
};

static void note(struct reading *reading, struct slice text) {
    buffer_append(&reading->meaning, text.data, text.len);
}

/* A charter that is accepted is stored and passed on, so it must fit and come out the same. */
static void check_charter(struct slice text) {
    struct field_reader reader = {.rest = text};
    struct charter charter;
    struct fields again = {0};
    charter_read(&charter, &reader);
    if (!fields_are_done(&reader)) return;
    charter_write(&charter, &again);
    assert(again.size <= text.len && memcmp(again.text, text.data, again.size) == 0);
}

static enum wire_status read_next(struct reading *reading, struct slice *input) {
    if (reading->in_transfer) {
        struct slice bytes;
        enum wire_status status = wire_read_transfer(&reading->transfer, input, &bytes);
        note(reading, bytes);
        reading->in_transfer = status != WIRE_DONE;
        return status;
    }
    struct wire_reply reply;
    enum wire_status status = wire_read_reply(input, &reply);
    if (status != WIRE_DONE) return status;
    note(reading, reply.text);
    if (wire_is_host(reply.text)) assert(!memchr(reply.text.data, '\0', reply.text.len));
    struct wire_sync sync;
    if (wire_parse_sync(reply.text, &sync)) {
        assert(strlen(sync.id.text) == HISTORY_ID_DIGITS);
        check_charter(sync.charter);
        reading->in_transfer = sync.full;
        reading->transfer = (struct wire_transfer){0};
    }
    return WIRE_DONE;
}

struct verdict {
    enum wire_status status;
    size_t taken;
    uint64_t meaning;
};

static struct verdict read_all(struct slice all, size_t piece) {
    struct reading reading = {.meaning = EMPTY_BUFFER};
    struct verdict verdict = {.status = WIRE_INCOMPLETE};
    note(&reading, SLICE("."));
    for (size_t end = 0; end < all.len && verdict.status != WIRE_BAD;) {
        end = all.len - end > piece ? end + piece : all.len;
        struct slice input = {all.data + verdict.taken, end - verdict.taken};
        while ((verdict.status = read_next(&reading, &input)) == WIRE_DONE) continue;
        assert(input.data + input.len == all.data + end);
        verdict.taken = end - input.len;
    }
    verdict.meaning = record_checksum(reading.meaning.data, reading.meaning.len);
    buffer_release(&reading.meaning);
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice input = {(const char *)data, size};
    struct verdict whole = read_all(input, size), pieces = read_all(input, 1 + size % 7);
    assert(whole.status == pieces.status && whole.taken == pieces.taken &&
           whole.meaning == pieces.meaning);
    return 0;
}
