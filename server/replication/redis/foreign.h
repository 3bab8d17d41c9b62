/* server/replication/redis/foreign.h: what we know of Redis's commands for types that we lack. */
#pragma once

#include "protocol/slice.h"

struct foreign_write {
    const char *type; /* Of the key that it writes, or NULL if it writes none. */
    size_t key;       /* That key's index. */
    bool replaces;    /* The key may have held any type, and is now this type or gone. */
};

/* False if the command is not one of those. */
bool foreign_write_of(const struct slice *argv, size_t argc, struct foreign_write *out);

/* Whether `name` is among `names`, each of which ends in a space. One that ends in a dot stands
 * for every command of a module. */
bool command_is_among(struct slice name, const char *names);
