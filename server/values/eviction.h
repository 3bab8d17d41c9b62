/* server/values/eviction.h: making room by dropping cached strings. */
#pragma once

#include "server/config/settings.h"
#include "server/values/types.h"

/* Evicts until `wanted` more bytes, and some headroom, fit under maxmemory. Only strings that
 * expire are taken, the soonest first, and never one that may be a bitmap or has a Redisson config
 * hash beside it. The work grows with `wanted` alone, so it may stop short; the next call goes on.
 *
 * Never call it inside a script or a transaction: that is where Redisson renames and copies a
 * filter, one key at a time, and in between the bitmap has no config hash. */
void eviction_make_room(struct keyspace *keyspace, const struct settings *settings, size_t wanted);
