#include "server/commands/filters/remaking.h"

#include "server/base/memory.h"
#include "server/dispatch/long_calls.h"
#include "server/keyspace/recipe.h"

bool filter_call_should_remake(const struct call *call, size_t work, size_t size) {
    if (!call_is_long(call, work)) return false;
    if (call_has_begun(call) || memory_has_room(size)) return true;
    memory_take_refusal(); /* The change needs no room, so nothing is to be evicted for it. */
    return false;
}

bool filter_call_remake(struct call *call, const struct entry *old, enum filter_method method,
                        struct slice item, size_t first_source) {
    struct keyspace *keyspace = call->keyspace;
    unsigned db = call->session->db;
    struct buffer how = EMPTY_BUFFER, recipe = EMPTY_BUFFER;
    buffer_append_varint(&how, method);
    buffer_append(&how, item.data, item.len);
    recipe_begin(&recipe, old ? old->value.type->id : VALUE_BLOOM, buffer_slice(&how));
    recipe.failed |= how.failed;
    buffer_release(&how);
    if (old) recipe_add_source(&recipe, keyspace, old);
    for (size_t i = first_source; i < call->argc; i++)
        recipe_add_source(&recipe, keyspace, keyspace_peek(keyspace, db, call->argv[i]));

    struct filter_info before = old ? filter_info(old->value.filter) : (struct filter_info){0};
    /* Only a merge can be refused. */
    struct entry *entry = call_put_derived(call, &recipe, (struct place){db, call->argv[1]},
                                           old ? old->expires_ms : NO_EXPIRY, "ERR cannot merge");
    if (entry) filter_count_lookups(entry->value.filter, before.lookups, before.hits);
    return entry != NULL;
}
