/* server/values/types.h: the types of value that a key can hold. */
#pragma once

#include "server/keyspace/keyspace.h"

/* Stored in files, so a number never changes its meaning. */
enum value_type_id { VALUE_BLOOM = 1, VALUE_COUNTING, VALUE_CUCKOO, VALUE_STRING, VALUE_HASH };

extern const struct value_type bloom_type, counting_type, cuckoo_type, string_type, hash_type;

value_type_finder value_type_by_id;
