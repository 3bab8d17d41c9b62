/* server/values/hash_packing.h: storing a large hash a step at a time, while it changes.
 *
 * The packed form has, for each field, its rank as a varint, its sized name and its sized content.
 * A packer goes through the fields in order and passes over those that are newer than itself. A
 * field that is replaced or removed before the packer reaches it is packed at that moment, out of
 * turn, and the ranks put it back in its place when the hash is unpacked. */
#pragma once

#include "server/values/hash_fields.h"

extern const struct value_packing hash_packing;

size_t field_packed_size(const struct field *field);
/* Call it before a field leaves a hash that has packers. */
void packers_will_lose(struct hash *hash, const struct field *field);

/* Passes the untrusted fields of hash->packed to `fill`, in order. That is false without memory. */
enum value_status hash_unpack(struct hash *hash,
                              bool (*fill)(struct hash *, struct slice name, struct slice content));
