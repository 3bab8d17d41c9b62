/* server/storage/import/each_key.h: visits every key of a keyspace that nobody else is using. */
#pragma once

#include "server/keyspace/keyspace.h"

/* `visit` must not change the keyspace. It returns false to be shown no more keys. */
typedef bool key_visitor(void *context, unsigned db, struct entry *entry);

/* Blocks. False if a visit was. */
bool each_key(const struct keyspace *keyspace, key_visitor *visit, void *context);
