/* filters/dump/bookmark.h: where one connection stands in a dump in RedisBloom's layout.
 *
 * Whoever owns the connection keeps one, zeroed at first, and passes it with each of its calls.
 * Only editions.c reads or writes it. It holds no memory. */
#pragma once

#include <stdint.h>

struct chunk_bookmark {
    uint64_t name;
    int64_t iterator; /* The last that it was given. */
    /* What its chunks came from, and the size of the body that its header describes. */
    uint64_t stamp, shape, end;
    uint32_t generation;
};
