/* filters/dump/editions.h: dumps in RedisBloom's layout. Private to filters/dump/.
 *
 * Their iterators are only offsets, and a pooled client may send each on another connection, so one
 * dumper cannot be told from another. Instead each key has one edition at a time: the stamp, shape
 * and generation of the filter as all its present dumpers see it. A call is served if the edition
 * still describes the filter, whoever sends it and however often.
 *
 * What remains is that a dumper of a spoiled edition must not be served from the next. Three
 * rules see to that:
 *
 *   - A connection that sends back the iterator it was last given is judged by its bookmark too.
 *     So a dumper with a connection to itself is safe, whatever others do and however late it is.
 *   - A new edition begins only when the dumpers of the last have been counted out, refused or
 *     finished, or after 30 seconds in which none was served. Until then it is the new dump that
 *     is turned away, at its first call.
 *   - Dumpers that were overtaken in their silence may come back at any time, on any connection. So
 *     from then on that key's iterators are served only to the connection that was given them.
 *
 * The last two are all that protects a dumper who changes connections, and they can be misled: by a
 * repeated call that is counted as its own, by a restart, or by its borrowing a connection that has
 * just been given the same iterator. The format leaves no room to tell those calls apart. */
#pragma once

#include "filters/dump/chunks.h"

/* Both are as chunk_next, for iterator 0 and for those above. */
enum chunk_status edition_open(struct chunk_dumps *dumps, struct filter *filter,
                               const struct chunk_request *request, struct chunk *chunk);
enum chunk_status edition_next(struct chunk_dumps *dumps, struct filter *filter,
                               const struct chunk_request *request, struct chunk *chunk);
