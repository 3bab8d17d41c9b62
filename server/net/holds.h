/* server/net/holds.h: which of a connection's replies still wait for the journal.
 *
 * A reply to a write may be sent once the journal has acknowledged the write, and replies go out in
 * order. The connection runs later requests meanwhile, so its output ends in a few stretches that
 * each wait for a higher offset than the one before:
 *
 *     | may be sent | waits for offset 900 | waits for offset 1400 |
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MOST_HOLDS = 4 }; /* Further replies join the last stretch, and raise its offset. */

/* It starts zeroed. */
struct holds {
    struct hold {
        uint64_t offset;
        size_t size;
    } stretches[MOST_HOLDS];
    size_t count;
    size_t held;     /* The sum of their sizes. */
    size_t sendable; /* The bytes before them. The owner takes off what it sends. */
};

/* Takes in the replies that have been written since the last call, which wait for `write_offset`,
 * and lets go of all that `acknowledged` has reached. `unsent` counts all of the output. */
void holds_update(struct holds *holds, size_t unsent, uint64_t write_offset, uint64_t acknowledged);
