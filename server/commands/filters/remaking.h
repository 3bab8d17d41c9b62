/* server/commands/filters/remaking.h: changing a large filter by making a new one on another thread
 * (dispatch/long_calls.h). The filter's key is argv[1]. */
#pragma once

#include "server/dispatch/command.h"
#include "server/values/filter_recipes.h"

/* Compacting RedisBloom's cuckoo layout may move every byte, each with a cache miss. */
enum { COMPACTION_WORK_A_BYTE = 8 };

/* Whether the call should go this way. It must be long, and there must be room for a second filter
 * of `size` bytes. Otherwise the handler changes the filter in place. */
bool filter_call_should_remake(const struct call *call, size_t work, size_t size);

/* Replaces `old`, which may be NULL, keeping its expiry and its counts of lookups. The sources are
 * `old` and then the existing filters at argv[first_source] and on. `item` ends the method. False
 * if the call will be offered again, or an error has been replied. */
bool filter_call_remake(struct call *call, const struct entry *old, enum filter_method method,
                        struct slice item, size_t first_source);
