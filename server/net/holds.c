#include "server/net/holds.h"

#include <string.h>

static void release(struct holds *holds, uint64_t acknowledged) {
    while (holds->count > 0 && holds->stretches[0].offset <= acknowledged) {
        holds->held -= holds->stretches[0].size;
        holds->count--;
        memmove(holds->stretches, holds->stretches + 1, holds->count * sizeof *holds->stretches);
    }
}

void holds_update(struct holds *holds, size_t unsent, uint64_t write_offset,
                  uint64_t acknowledged) {
    size_t fresh = unsent - holds->sendable - holds->held;
    if (write_offset <= acknowledged) {
        holds->count = holds->held = 0;
        holds->sendable = unsent;
        return;
    }
    release(holds, acknowledged);
    if (holds->count == 0 ||
        (holds->count < MOST_HOLDS && holds->stretches[holds->count - 1].offset < write_offset))
        holds->stretches[holds->count++].size = 0;
    struct hold *last = &holds->stretches[holds->count - 1];
    last->offset = write_offset;
    last->size += fresh;
    holds->held += fresh;
    holds->sendable = unsent - holds->held;
}
