#include "tests/unit/filters/support/tape.h"

#include <stdlib.h>
#include <string.h>

#include "tests/unit/filters/support/unit.h"

enum { PREFIX = sizeof(uint32_t) };

static uint8_t *reserve(struct filter_journal *journal, size_t most) {
    struct tape *tape = (struct tape *)journal;
    if (tape->size + PREFIX + most > tape->room) {
        tape->room = 2 * (tape->size + PREFIX + most);
        uint8_t *bytes = realloc(tape->bytes, tape->room);
        assert_non_null(bytes);
        tape->bytes = bytes;
    }
    return tape->bytes + tape->size + PREFIX;
}

static void commit(struct filter_journal *journal, size_t size, size_t changes) {
    struct tape *tape = (struct tape *)journal;
    uint32_t prefix = size;
    memcpy(tape->bytes + tape->size, &prefix, PREFIX);
    tape->size += PREFIX + size;
    tape->effects++;
    tape->changes += changes;
}

struct tape tape_make(void) {
    return (struct tape){.journal = {reserve, commit}};
}

void tape_play(struct tape *tape, struct filter *filter) {
    uint32_t size;
    for (size_t at = 0; at < tape->size; at += PREFIX + size) {
        memcpy(&size, tape->bytes + at, PREFIX);
        assert_int_equal(filter_replay(filter, tape->bytes + at + PREFIX, size), FILTER_OK);
    }
    tape->size = tape->effects = tape->changes = 0;
}

void tape_release(struct tape *tape) {
    free(tape->bytes);
    *tape = tape_make();
}
