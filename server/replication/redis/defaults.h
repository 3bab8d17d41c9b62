/* server/replication/redis/defaults.h: how the source makes filters when a command does not say.
 * Redis does not replicate these settings, and a copy made with others would differ. */
#pragma once

#include "server/base/error.h"
#include "server/config/settings.h"

/* `told` has names and values in turn, as `supplied` does, and wins over it. Fails, naming the
 * setting, if one is in neither or has an impossible value. */
bool source_defaults_read(const struct slice *told, size_t count, const struct word_list *supplied,
                          struct filter_defaults *out, struct error *error);
bool source_defaults_equal(const struct filter_defaults *a, const struct filter_defaults *b);
