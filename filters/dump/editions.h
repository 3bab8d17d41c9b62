/* filters/dump/editions.h: dumps in RedisBloom's layout. Private to filters/dump/.
 *
 * Their iterators are only offsets, and a pooled client may send each on another connection, so one
 * dumper cannot be told from another. Instead each key has one edition at a time: the stamp, shape
 * and generation of the filter as all its present dumpers see it. A call is served if the edition
 * still describes the filter, whoever sends it and however often.
 *
 * What remains is that a dumper of a spoiled edition must not be served from the next. So a new
 * edition begins only when those dumpers have been refused or have finished, or after 30 seconds in
 * which none was served. Until then it is the new dump that is turned away, at its first call. */
#pragma once

#include "filters/dump/chunks.h"

/* Both are as chunk_next, for iterator 0 and for those above. */
enum chunk_status edition_open(struct chunk_dumps *dumps, struct filter *filter,
                               const struct chunk_request *request, struct chunk *chunk);
enum chunk_status edition_next(struct chunk_dumps *dumps, struct filter *filter,
                               const struct chunk_request *request, struct chunk *chunk);
