/* filters/redisbloom/limit.h: RedisBloom's cf-max-expansions. */
#pragma once

#include "filters/filter.h"

/* From now on a RedisBloom-layout cuckoo filter gives FILTER_ITEM_FULL rather than grow past `most`
 * tables; 0 lifts the limit. It is not stored, and other filters ignore it. */
void filter_limit_layers(struct filter *filter, uint64_t most);
