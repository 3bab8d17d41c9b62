/* Looking after Bloom filters: merging and excluding. */
#include "server/commands/filters/calls.h"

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
        if (filter_call_refuse_other_kinds(call, i, "be merged")) return;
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
    if (filter_call_refuse_other_kinds(call, 1, "have exclusions")) return;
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

static const struct command commands[] = {
    {"bf.merge", cmd_merge, 3, 0, CMD_WRITE | CMD_GROWS, .keys = {1, -1}, .variant = FILTER_BLOOM,
     .syntax = "destination source [source ...]",
     .summary = "Adds to a filter the items of others with the same shape and seed."},
    {"bf.exclude", cmd_exclude, 3, 0, FILTER_ADDS, .keys = {1, 1}, .variant = FILTER_BLOOM,
     .syntax = "key item [item ...]",
     .summary = "Makes confirmed false positives answer 0 until they are added."},
    {0},
};

const struct command_family bloom_upkeep_commands = {"bloom", commands};
