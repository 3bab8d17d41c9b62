/* server/storage/import/mirror/blueprint.h: the filter that one of RedisBloom's commands asks for.
 *
 * RedisBloom reads options more loosely than we do. The command has been accepted there, so these
 * take it to mean what it meant there. They return false for words that it would have refused. */
#pragma once

#include "server/storage/import/mirror/order.h"

struct blueprint {
    struct filter_params params;
    bool uses_defaults; /* For something that decides how many items fit. */
    bool is_guess;      /* Part of it rests on something that the source has not told. */
    bool may_create;    /* False after NOCREATE. */
    size_t first_item;  /* An index into the command's words. */
};

/* The name says whether it is of a Bloom or a cuckoo filter. */
enum filter_kind order_filter_kind(const struct order *order);

bool blueprint_of_add(const struct order *order, struct blueprint *out);
bool blueprint_of_insert(const struct order *order, struct blueprint *out);
bool blueprint_of_reserve(const struct order *order, struct blueprint *out);
