/* rig_run_mixed. Many commands meet a missing key or the wrong type, and that is meant. */
#include <stdio.h>

#include "tests/unit/support/storage_rig.h"

/* Each character of these stands for something drawn at random:
 * '#' an item, '@' a key's digit, '$' a number below 200,000, '*' any key. */
static const char *const commands[] = {
    "BF.RESERVE b@ 0.01 20000",
    "BF.RESERVE b@ 0.000000001 5",
    "BF.RESERVE w@ 0.01 20 WINDOW 3600 SLICES 2",
    "BF.INSERT b@ CAPACITY 10 ITEMS # # # # # # # # # # # #",
    "BF.MADD b@ # # # # # # # #",
    "BF.MADD w@ # # # # # # # #",
    "BF.MERGE b@ b@ b@",
    "BF.REBUILD b@ START 0.01 50",
    "BF.REBUILD b@ ADD # # # #",
    "BF.REBUILD b@ COMMIT FORCE",
    "BF.CLEAR b@",
    "CF.RESERVE c@ 10000",
    "CF.INSERT c@ CAPACITY 8 ITEMS # # # # # # # # # # # # # # # #",
    "CF.INSERT c@ CAPACITY 8 ITEMS # # # # # # # # # # # # # # # #",
    "CF.DEL c@ #",
    "CF.DEL c@ #",
    "CF.COMPACT c@",
    "CBF.RESERVE n@ 0.01 5000",
    "CBF.RESERVE n@ 0.01 10",
    "CBF.MADD n@ # # # # # # # # # # # #",
    "CBF.DEL n@ #",
    "CBF.DEL n@ #",
    "SET s@ #",
    "APPEND s@ #",
    "SETBIT s@ $ 1",
    "SETRANGE s@ 17000 #",
    "INCR i@",
    "HSET h@ # # # #",
    "HDEL h@ # # # #",
    "PEXPIREAT * 5000000000000",
    "PERSIST *",
    "RENAME * *",
    "COPY * * REPLACE",
    "MOVE * 3",
    "DEL *",
};

static int expand(char symbol, struct dice *dice, char *out, size_t room) {
    switch (symbol) {
    case '#': return snprintf(out, room, "item%d", (int)dice_below(dice, 60));
    case '@': return snprintf(out, room, "%d", (int)dice_below(dice, 2));
    case '$': return snprintf(out, room, "%d", (int)dice_below(dice, 200000));
    case '*': {
        uint64_t key = dice_below(dice, 12);
        return snprintf(out, room, "%c%d", "bwcnsh"[key / 2], (int)(key % 2));
    }
    default: return snprintf(out, room, "%c", symbol);
    }
}

void rig_run_mixed(struct rig *rig, struct dice *dice) {
    rig_set(rig, "filter-layout", dice_below(dice, 4) == 0 ? "redisbloom" : "native");
    if (dice_below(dice, 200) == 0) rig_run(rig, "FLUSHALL");
    for (int i = 0; i < 4; i++) {
        char line[512];
        size_t size = 0;
        const char *symbols = commands[dice_below(dice, sizeof commands / sizeof *commands)];
        for (; *symbols; symbols++)
            size += (size_t)expand(*symbols, dice, line + size, sizeof line - size);
        rig_run(rig, "%s", line);
    }
}
