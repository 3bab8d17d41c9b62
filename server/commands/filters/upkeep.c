/* Looking after Bloom filters: merging, excluding and rebuilding. */
#include "server/base/memory.h"
#include "server/commands/filters/calls.h"

/* Says why, where a plain WRONGTYPE would leave the user of another kind of filter guessing. */
static bool refuse_other_kinds(struct call *call, size_t index, const char *ability) {
    const struct entry *entry = call_find(call, index);
    if (!entry || (entry->value.type != &counting_type && entry->value.type != &cuckoo_type))
        return false;
    reply_error(call->reply, "WRONGTYPE only Bloom filters can %s, and this is a %s filter",
                ability, entry->value.type == &cuckoo_type ? "cuckoo" : "counting");
    return true;
}

static void merge_into(struct call *call, struct entry *dest, bool is_new) {
    const char *reason = NULL;
    enum filter_status status =
        filter_value_merge(call->keyspace, dest, call->argv + 2, call->argc - 2, &reason);
    if (status == FILTER_OK) {
        reply_ok(call->reply);
        return;
    }
    if (is_new) keyspace_delete(call->keyspace, dest);
    if (status == FILTER_NO_MEMORY)
        call_fail_memory(call);
    else
        reply_error(call->reply, "ERR cannot merge: %s", reason);
}

static void cmd_merge(struct call *call) {
    for (size_t i = 1; i < call->argc; i++)
        if (refuse_other_kinds(call, i, "be merged")) return;
    struct entry *dest, *source = NULL;
    if (!call_find_typed(call, 1, &bloom_type, &dest) || (dest && !filter_call_ready(call, dest)))
        return;
    for (size_t i = call->argc; i-- > 2;)
        if (!(source = filter_call_existing(call, i))) return;
    if (dest && dest->value.replacement) {
        reply_error(call->reply, "ERR cannot merge: the destination is being rebuilt, and its "
                                 "replacement would lack the merged items");
    } else if (dest) {
        merge_into(call, dest, false);
    } else if (source) {
        struct filter_params params = filter_info(source->value.filter).params;
        if ((dest = filter_call_create(call, &params))) merge_into(call, dest, true);
    }
}

static void cmd_exclude(struct call *call) {
    if (refuse_other_kinds(call, 1, "have exclusions")) return;
    struct entry *entry = filter_call_existing(call, 1);
    if (!entry) return;
    struct filter_change change;
    struct filter_journal *journal = filter_value_change(&change, call->keyspace, entry);
    size_t start = call->reply->out.len;
    reply_array(call->reply, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        bool excluded;
        enum filter_status status =
            filter_exclude(entry->value.filter, *filter_items(&call->argv[i]), &excluded, journal);
        if (status == FILTER_UNSUPPORTED) {
            call->reply->out.len = start;
            reply_error(call->reply, "ERR RedisBloom's layout has no room for exclusions");
            return;
        }
        if (status == FILTER_OK)
            reply_bool(call->reply, excluded);
        else if (status == FILTER_FULL)
            reply_error(call->reply, "ERR the list of exclusions is full: rebuild the filter");
        else
            call_fail_memory(call);
    }
}

/* The live filter's settings at the advised capacity, or else at the one it has grown to. One in
 * RedisBloom's layout takes the layout that new filters get. */
static struct filter_params replacement_params(const struct call *call, const struct filter *live) {
    struct filter_info info = filter_info(live);
    struct filter_params params = info.params, defaults = filter_call_defaults(call);
    uint64_t advised = filter_health(live).rebuild_capacity;
    params.capacity = advised > 0 ? advised : info.capacity;
    if (params.layout == FILTER_REDISBLOOM) {
        params.layout = defaults.layout;
        params.seed = defaults.seed;
    }
    return params;
}

static void start_rebuild(struct call *call, struct entry *entry) {
    struct filter_params params = replacement_params(call, entry->value.filter);
    if (call->argc == 5 && !filter_call_sizing(call, 3, &params)) return;
    struct filter *replacement;
    enum filter_status status = filter_create(&params, memory_for_data(), &replacement);
    if (status != FILTER_OK) {
        filter_call_fail_creation(call, &params, status);
        return;
    }
    struct rebuild_driver driver = {.connection = call->session->id};
    if (rebuild_start(call->keyspace, entry, replacement, driver))
        reply_ok(call->reply);
    else
        call_fail_memory(call);
}

static void fill_replacement(struct call *call, struct entry *entry) {
    size_t added;
    if (rebuild_insert(call->keyspace, entry, call->argv + 3, call->argc - 3, &added))
        reply_integer(call->reply, (int64_t)added);
    else
        reply_error(call->reply, "ERR the replacement is full or cannot grow, so the rebuild was "
                                 "aborted");
}

static void cmd_rebuild(struct call *call) {
    struct slice step = call->argv[2];
    bool start = slice_is(step, "start") && (call->argc == 3 || call->argc == 5);
    bool add = slice_is(step, "add") && call->argc > 3;
    bool commit = slice_is(step, "commit");
    if (!start && !add && !(call->argc == 3 && (commit || slice_is(step, "abort")))) {
        call_fail_syntax(call);
        return;
    }
    if (refuse_other_kinds(call, 1, "be rebuilt")) return;
    struct entry *entry = filter_call_existing(call, 1);
    if (!entry) return;
    if (start && entry->value.replacement) {
        reply_error(call->reply, "ERR a rebuild is already under way");
    } else if (start) {
        start_rebuild(call, entry);
    } else if (!entry->value.replacement) {
        reply_error(call->reply, "ERR no rebuild is under way: it was never started, has ended, or "
                                 "was aborted when the replacement could not take an item");
    } else if (add) {
        fill_replacement(call, entry);
    } else {
        rebuild_end(call->keyspace, entry, commit);
        reply_ok(call->reply);
    }
}

static const struct command commands[] = {
    {"bf.merge", cmd_merge, 3, 0, CMD_WRITE | CMD_GROWS, .keys = {1, -1}, .variant = FILTER_BLOOM,
     .syntax = "destination source [source ...]",
     .summary = "Adds to a filter the items of others with the same shape and seed."},
    {"bf.exclude", cmd_exclude, 3, 0, FILTER_ADDS, .keys = {1, 1}, .variant = FILTER_BLOOM,
     .syntax = "key item [item ...]",
     .summary = "Makes confirmed false positives answer 0 until they are added."},
    {"bf.rebuild", cmd_rebuild, 3, 0, CMD_WRITE | CMD_GROWS, .keys = {1, 1},
     .variant = FILTER_BLOOM,
     .syntax = "key <START [error_rate capacity] | ADD item [item ...] | COMMIT | ABORT>",
     .summary = "Fills a replacement while adds reach both filters, then swaps it in."},
    {0},
};

const struct command_family bloom_upkeep_commands = {"bloom", commands};
