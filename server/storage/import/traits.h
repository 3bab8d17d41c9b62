/* server/storage/import/traits.h: how a Redis makes filters.
 *
 * Redis logs and streams commands, not bits. What a command makes depends on the filter module, its
 * version and its settings, none of which the commands tell. */
#pragma once

#include "server/base/error.h"
#include "server/config/settings.h"

enum filter_module { MODULE_REDISBLOOM, MODULE_VALKEY_BLOOM, MODULE_NONE };

/* From version 8, RedisBloom treats an error rate above 0.25 as 0.25. */
enum rate_cap { RATE_CAP_UNKNOWN, RATE_CAPPED, RATE_UNCAPPED };

struct redis_traits {
    enum filter_module module;
    enum rate_cap rate_cap;
    struct filter_defaults defaults;
    /* The source has not told these defaults itself, so a filter made from them may have another
     * size there. That costs no member unless the filter runs out of room here. */
    bool guesses_bloom_defaults, guesses_cuckoo_defaults;
    /* It may be RedisBloom 2.2.0 to 2.2.4, whose Bloom filters have a few bits less. They have
     * other false positives, which take no room, and so run out of room at another item. */
    bool guesses_bloom_sizes;
    /* When a client loads a cuckoo filter in chunks, the source passes on only the header. */
    bool drops_cuckoo_chunks;
};

bool redis_traits_equal(const struct redis_traits *a, const struct redis_traits *b);

/* RedisBloom's defaults when it is told nothing. */
extern const struct filter_defaults stock_filter_defaults;

/* RedisBloom before 8 has no others, so there any others are a guess. */
bool has_stock_cuckoo_defaults(const struct filter_defaults *defaults);

enum default_outcome { DEFAULT_SET, DEFAULT_UNKNOWN, DEFAULT_IMPOSSIBLE };

/* By the name of a bf-* or cf-* setting. Any outcome but the first sets the error,
 * and changes nothing. */
enum default_outcome filter_defaults_set(struct filter_defaults *defaults, struct slice name,
                                         struct slice value, struct error *error);
/* Sets those that migration-source-defaults gives. A failure may leave some of them set. */
bool filter_defaults_supply(struct filter_defaults *defaults, const struct settings *settings,
                            struct error *error);
