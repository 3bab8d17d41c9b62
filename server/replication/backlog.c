#include "server/replication/backlog.h"

#include "server/base/memory.h"

/* Block `first` begins at offset `start`, and all but the last are full. */
enum { BLOCK_SIZE = 64 * 1024 };

static char **blocks_of(const struct backlog *backlog) {
    return (char **)(void *)backlog->blocks.data;
}

static size_t block_count(const struct backlog *backlog) {
    return backlog->blocks.len / sizeof(char *);
}

void backlog_reset(struct backlog *backlog, uint64_t offset) {
    for (size_t i = backlog->first; i < block_count(backlog); i++)
        memory_free(blocks_of(backlog)[i]);
    buffer_release(&backlog->blocks);
    *backlog = (struct backlog){.start = offset, .end = offset};
}

static bool add_block(struct backlog *backlog) {
    backlog->blocks.resize = memory_resize;
    if (!buffer_reserve(&backlog->blocks, sizeof(char *))) return false;
    char *block = memory_resize(NULL, BLOCK_SIZE);
    if (block) buffer_append(&backlog->blocks, &block, sizeof block);
    return block != NULL;
}

bool backlog_append(struct backlog *backlog, struct slice bytes) {
    while (bytes.len > 0) {
        size_t used = (backlog->end - backlog->start) % BLOCK_SIZE;
        if (used == 0 && !add_block(backlog)) {
            backlog_reset(backlog, backlog->end + bytes.len);
            return false;
        }
        size_t share = bytes.len < BLOCK_SIZE - used ? bytes.len : BLOCK_SIZE - used;
        memcpy(blocks_of(backlog)[block_count(backlog) - 1] + used, bytes.data, share);
        backlog->end += share;
        bytes = (struct slice){bytes.data + share, bytes.len - share};
    }
    return true;
}

void backlog_trim(struct backlog *backlog, uint64_t offset) {
    for (; backlog->start + BLOCK_SIZE <= offset; backlog->start += BLOCK_SIZE)
        memory_free(blocks_of(backlog)[backlog->first++]);
    if (backlog->first <= block_count(backlog) / 2) return;
    buffer_consume(&backlog->blocks, backlog->first * sizeof(char *));
    backlog->first = 0;
}

struct slice backlog_read(const struct backlog *backlog, uint64_t offset) {
    if (offset == backlog->end) return SLICE("");
    size_t index = (offset - backlog->start) / BLOCK_SIZE;
    size_t within = (offset - backlog->start) % BLOCK_SIZE;
    size_t left = backlog->end - offset;
    return (struct slice){blocks_of(backlog)[backlog->first + index] + within,
                          left < BLOCK_SIZE - within ? left : BLOCK_SIZE - within};
}
