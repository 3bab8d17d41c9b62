/* The commands on several strings at once. */
#include "server/base/memory.h"
#include "server/commands/families.h"
#include "server/commands/strings/access.h"

static void cmd_mget(struct call *call) {
    reply_array(call->reply, call->argc - 1);
    for (size_t i = 1; i < call->argc; i++) call_reply_string(call, call_find(call, i));
}

/* One pair of an MSET. */
struct assignment {
    struct value value;    /* Its type is NULL until it is made, and again once it is stored. */
    struct entry *created; /* If storing it made a new key. */
};

static struct entry *assign(struct call *call, struct assignment *pairs, size_t index) {
    struct value value = pairs[index].value;
    pairs[index].value.type = NULL;
    return keyspace_put(call->keyspace, call->session->db, call->argv[1 + 2 * index], value,
                        NO_EXPIRY, false);
}

/* Does all that can fail and can be undone: makes the values, and stores those of new keys. */
static bool prepare_assignments(struct call *call, struct assignment *pairs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct value value;
        if (!string_value_create(call->argv[2 + 2 * i], &value)) return false;
        pairs[i].value = value;
    }
    for (size_t i = 0; i < count; i++)
        if (!call_find(call, 1 + 2 * i) && !(pairs[i].created = assign(call, pairs, i)))
            return false;
    return true;
}

/* Under eviction, a refusal that comes before any change lets the call wait for all of its room. */
static bool may_fit(const struct call *call) {
    if (call->settings->maxmemory_policy == EVICT_NOTHING) return true;
    size_t size = 0;
    for (size_t i = 1; i < call->argc; i++)
        size += sizeof(struct entry) + call->argv[i].len * 5 / 4;
    return memory_has_room(size);
}

/* Stores every pair, or without memory none, with the error replied. */
static bool store_pairs(struct call *call) {
    size_t count = call->argc / 2;
    struct assignment *pairs = memory_allocate(count * sizeof *pairs);
    bool prepared = pairs && may_fit(call) && prepare_assignments(call, pairs, count);
    for (size_t i = 0; pairs && i < count; i++) {
        if (pairs[i].value.type && prepared)
            assign(call, pairs, i); /* Replacing a value needs no memory. */
        else if (pairs[i].value.type)
            pairs[i].value.type->release(&pairs[i].value);
        else if (pairs[i].created && !prepared)
            keyspace_delete(call->keyspace, pairs[i].created);
    }
    memory_free(pairs);
    if (!prepared) call_fail_memory(call);
    return prepared;
}

static void cmd_mset(struct call *call) {
    if (call->argc % 2 == 0)
        call_fail_arity(call);
    else if (store_pairs(call))
        reply_ok(call->reply);
}

static bool any_key_exists(struct call *call) {
    for (size_t i = 1; i < call->argc; i += 2)
        if (call_find(call, i)) return true;
    return false;
}

static void cmd_msetnx(struct call *call) {
    if (call->argc % 2 == 0)
        call_fail_arity(call);
    else if (any_key_exists(call))
        reply_integer(call->reply, 0);
    else if (store_pairs(call))
        reply_integer(call->reply, 1);
}

/* clang-format off */
static const struct command commands[] = {
    {.name = "mget", .run = cmd_mget, .min_argc = 2,
     .flags = CMD_READ | CMD_FAST, .keys = {.first = 1, .last = -1},
     .syntax = "key [key ...]",
     .summary = "Returns several strings, with null for any other key."},
    {.name = "mset", .run = cmd_mset, .min_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = -1, .step = 2},
     .syntax = "key value [key value ...]",
     .summary = "Stores several strings at once."},
    {.name = "msetnx", .run = cmd_msetnx, .min_argc = 3,
     .flags = CMD_WRITE | CMD_GROWS, .keys = {.first = 1, .last = -1, .step = 2},
     .syntax = "key value [key value ...]",
     .summary = "Stores several strings unless one of the keys exists."},
    {0},
};
/* clang-format on */

const struct command_family string_batch_commands = {"string", commands};
