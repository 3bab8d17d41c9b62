/* server/keyspace/capture.h: reading a large value out as it stood at one instant, a step at a
 * time, while commands go on changing it or delete it.
 *
 * Together with the header that the value's type encodes at the same instant, what a capture
 * delivers is the whole value. Any number of captures may overlap.
 * Only the loop's thread may use them. */
#pragma once

#include "server/keyspace/value.h"

/* Receives each byte of each region exactly once, in no particular order: from a step, or from
 * inside a command that is about to change those bytes. `bytes` is borrowed for the call. */
typedef void value_sink(void *context, size_t region, size_t offset, const uint8_t *bytes,
                        size_t size);

struct value_capture;

/* The size of the regions that a capture would deliver. */
size_t value_stored_size(struct value *value);
/* NULL without memory. */
struct value_capture *value_capture_begin(struct value *value, value_sink *sink, void *context);
/* Moves on by about `budget` bytes. True once everything has been delivered. */
bool value_capture_step(struct value_capture *capture, size_t budget);
/* Finished or not. Accepts NULL. */
void value_capture_end(struct value_capture *capture);
