/* server/config/state.h: what the files of this folder share. */
#pragma once

#include <limits.h>

#include "server/config/config.h"
#include "server/config/setting.h"
#include "server/config/text.h"

enum { CONFIG_MAX_LISTENERS = 16, PASSED_OVER_LIMIT = 1800 /* Bytes, to fit a line of the log. */ };

#define OBEY_REDIS_DEFAULTS "obey-redis-defaults"

struct config {
    struct settings settings, defaults;
    char path[PATH_MAX];
    /* By setting_index: whether the file or the flags that are being read have given it, and
     * whether an included file has. */
    bool given[SETTINGS_MAX], included[SETTINGS_MAX];
    int64_t asked_maxclients; /* What was asked for, if the system allowed fewer; or 0. */

    struct buffer passed_over;                       /* Names of Redis's settings and modules. */
    bool is_written_for_redis, obeys_redis_defaults; /* See redis_defaults.h. */
    struct buffer overruled;

    struct {
        config_listener *call;
        void *context;
    } listeners[CONFIG_MAX_LISTENERS];
    size_t listener_count;
};

/* Gives a setting the words of a line or a flag at start-up. `place` says where they are. */
bool config_give(struct config *config, const struct setting *setting, const struct slice *words,
                 size_t count, const char *place, struct error *error);

/* False if an add could not create a filter, because RedisBloom's layout allows none so large. */
bool config_check_initial_sizes(const struct settings *settings, struct error *error);

/* These apply every good line, and add the bad ones to `mistakes`. They fail only if a file itself
 * cannot be read. config_include takes the words after `include`. */
bool config_read_file(struct config *config, const char *path, struct mistakes *mistakes,
                      struct error *error);
bool config_include(struct config *config, const struct slice *words, size_t count,
                    struct mistakes *mistakes, struct error *error);
