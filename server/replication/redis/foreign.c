#include "server/replication/redis/foreign.h"

#include <strings.h>

#include "server/storage/import/import.h"

/* The key follows a STORE option. */
enum { AFTER_STORE = 0 };

static const struct {
    const char *names;
    struct foreign_write write;
} families[] = {
    {"lpush rpush lpushx rpushx lpop rpop linsert lset lrem ltrim ", {"list", 1, false}},
    {"lmove rpoplpush ", {"list", 2, false}},
    {"sadd srem spop ", {"set", 1, false}},
    {"smove ", {"set", 2, false}},
    {"sinterstore sunionstore sdiffstore ", {"set", 1, true}},
    {"zadd zincrby zrem zpopmin zpopmax zremrangebylex zremrangebyrank zremrangebyscore geoadd ",
     {"zset", 1, false}},
    {"zinterstore zunionstore zdiffstore zrangestore geosearchstore ", {"zset", 1, true}},
    {"georadius georadiusbymember ", {"zset", AFTER_STORE, true}},
    {"sort ", {"list", AFTER_STORE, true}},
    {"xadd xdel xdelex xtrim xack xackdel xnack xclaim xautoclaim xsetid xcfgset xidmprecord ",
     {"stream", 1, false}},
    {"xgroup ", {"stream", 2, false}},
    {"arset armset arinsert arring arseek ardel ardelrange ", {"array", 1, false}},
    {"pfadd pfmerge pfcount ", {HYPERLOGLOG_TYPE, 1, false}},
    {"pfdebug ", {HYPERLOGLOG_TYPE, 2, false}},
    {"vadd vrem vsetattr ", {"vectorset", 1, false}},
    {"cms. ", {"CMSk-TYPE", 1, false}},
    {"topk. ", {"TopK-TYPE", 1, false}},
    {"tdigest. ", {"TDIS-TYPE", 1, false}},
    {"json. ", {"ReJSON-RL", 1, false}},
    {"ts. ", {"TSDB-TYPE", 1, false}},
    {"function xreadgroup ", {NULL, 1, false}},
};

bool command_is_among(struct slice name, const char *names) {
    for (size_t len; *names; names += len + 1) {
        len = (size_t)(strchr(names, ' ') - names);
        bool fits = names[len - 1] == '.' ? name.len > len : name.len == len;
        if (fits && strncasecmp(name.data, names, len) == 0) return true;
    }
    return false;
}

/* The last STORE wins. The values of other options are passed over, since a pattern may spell
 * "store" too. Returns argc if there is none. */
static size_t stored_key(const struct slice *argv, size_t argc) {
    size_t key = argc;
    for (size_t i = slice_is(argv[0], "sort") ? 2 : 5; i + 1 < argc; i++) {
        if (command_is_among(argv[i], "store storedist "))
            key = ++i;
        else if (command_is_among(argv[i], "by get "))
            i++;
    }
    return key;
}

bool foreign_write_of(const struct slice *argv, size_t argc, struct foreign_write *out) {
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (!command_is_among(argv[0], families[i].names)) continue;
        *out = families[i].write;
        if (out->key == AFTER_STORE) out->key = stored_key(argv, argc);
        if (out->key >= argc) out->type = NULL;
        return true;
    }
    return false;
}
